// Package usagefile reads containers' CPU and memory usage from CSV files and saved Prometheus
// responses, and passes each series to a [Sink] in order of time.
//
// A [Format] holds the flags that name columns and units, and makes a [ReadFunc] for each kind of
// file. [Load] reads the files. In CSV, the long layout has a row for each series and time, and the
// wide layout has a column for each series.
package usagefile
