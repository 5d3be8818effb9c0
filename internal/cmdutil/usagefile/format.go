package usagefile

import (
	"errors"
	"flag"
	"io"

	"github.com/autoscale/autoscale/internal/cmdutil/csvfile"
	"github.com/autoscale/autoscale/vpa"
)

// A Value is one number of a file. Amount is in millicores or bytes, and is NaN if it is missing.
type Value struct {
	Key      SeriesKey
	Resource vpa.Resource
	Seconds  float64
	Amount   float64
}

// A ReadFunc calls handle for each value in text, in the file's order.
type ReadFunc func(text io.Reader, handle func(Value) error) error

// A Grouping says whether the pods of a workload form one series.
type Grouping int

// The groupings.
const (
	// GroupByDefault groups by workload, except in a file that names its series itself: CSV with a
	// series column, or a Prometheus response.
	GroupByDefault Grouping = iota
	GroupByWorkload
	GroupByPod
)

// A Format says how to read files. Its zero value takes columns and units from the header.
type Format struct {
	Grouping Grouping
	// Note, if set, receives each assumption that a reader makes.
	Note func(message string)

	timeColumn   string
	timeUnit     csvfile.TimeUnit
	labelColumns labels
	// valueColumns and scales are by resource. A scale is millicores or bytes per unit, or 0 if unset.
	valueColumns [2]string
	scales       [2]float64
}

// RegisterFlags adds the flags that set f.
func (f *Format) RegisterFlags(flags *flag.FlagSet) {
	flags.Func("group-by", "`level` of a series: workload or pod (default workload, but pod for a series column or a saved response)", func(text string) error {
		f.Grouping = map[string]Grouping{"workload": GroupByWorkload, "pod": GroupByPod}[text]
		if f.Grouping == GroupByDefault {
			return errors.New("expected workload or pod")
		}
		return nil
	})
	flags.StringVar(&f.timeColumn, "time-column", "", "`heading` of the time column")
	flags.Func("time-unit", "`unit` of numeric times: s or ms", func(text string) error {
		f.timeUnit = map[string]csvfile.TimeUnit{"s": csvfile.Seconds, "ms": csvfile.Milliseconds}[text]
		if f.timeUnit == csvfile.UnknownUnit {
			return errors.New("expected s or ms")
		}
		return nil
	})
	for label, names := range labelNames {
		flags.StringVar(&f.labelColumns[label], names[0]+"-column", "", "`heading` of the "+names[0]+" column")
	}
	for _, resource := range allResources {
		flags.StringVar(&f.valueColumns[resource], resource.String()+"-column", "", "`heading` of the "+resource.String()+" column")
		flags.Func(resource.String()+"-unit", "`unit` of "+resource.String()+" values: "+unitHelp[resource], func(text string) (err error) {
			f.scales[resource], err = parseUnitFlag(resource, text)
			return err
		})
	}
}

func (f *Format) note(message string) {
	if f.Note != nil {
		f.Note(message)
	}
}
