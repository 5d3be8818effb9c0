package usagefile

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/autoscale/autoscale/internal/cmdutil/csvfile"
	"github.com/autoscale/autoscale/vpa"
)

// unnamedSeries names the only series of a file without label columns.
const unnamedSeries = "usage"

// NewCSVReader returns a reader of CSV with one or both of the resources.
func (f *Format) NewCSVReader(resources ...vpa.Resource) ReadFunc {
	return func(text io.Reader, handle func(Value) error) error {
		reader := &csvReader{format: f, resources: resources, handle: handle, keys: map[labels]SeriesKey{}}
		err := csvfile.ReadSelected(text, reader.selectColumns, reader.readRow)
		switch {
		case errors.Is(err, csvfile.ErrJSON):
			return fmt.Errorf("%w: pass a Prometheus response to -prometheus-cpu or -prometheus-memory", err)
		case errors.Is(err, csvfile.ErrTimeUnit):
			return fmt.Errorf("%w, or set -time-unit", err)
		}
		return err
	}
}

type csvReader struct {
	format    *Format
	resources []vpa.Resource
	handle    func(Value) error
	plan      *columnPlan

	// keys caches the long layout's keys, and columnKeys holds those of the wide layout's columns.
	keys       map[labels]SeriesKey
	columnKeys []SeriesKey
	// textErrors holds, for a wide layout's column that has had only text, the error of its first.
	// hasNumber marks the columns that have had a number.
	textErrors []error
	hasNumber  []bool
	// seenTimes is set if the file has no label column, but has others that could identify a series.
	seenTimes map[float64]bool
}

func (r *csvReader) selectColumns(header *csvfile.Header) (csvfile.Selection, error) {
	plan, err := r.format.planColumns(header, r.resources)
	if err != nil {
		return plan.Selection, err
	}
	r.plan = plan
	if plan.legends != nil {
		return plan.Selection, nil
	}
	for _, resource := range r.resources {
		if !slices.ContainsFunc(plan.values, func(column valueColumn) bool { return column.resource == resource }) {
			r.format.note(fmt.Sprintf("found no %s column; -%[1]s-column names one", resource))
		}
	}
	if !plan.hasLabelColumns() && len(header.Names) > len(plan.Indexes) {
		r.format.note("found no series or pod column, so all rows are one series; -series-column names one")
		r.seenTimes = map[float64]bool{}
	}
	return plan.Selection, nil
}

func (r *csvReader) readRow(row *csvfile.Row) error {
	if r.plan.legends != nil {
		return r.readWideRow(row)
	}
	key := r.findKey(row)
	seconds, err := row.Seconds(timeColumn)
	if err != nil {
		return fmt.Errorf("series %q: %w", key.Series, err)
	}
	if r.seenTimes != nil {
		if r.seenTimes[seconds] {
			return row.Refuse(timeColumn, errors.New("an earlier row has this time: name the column that identifies the series with -series-column"))
		}
		r.seenTimes[seconds] = true
	}
	var amounts [2]float64
	for i, column := range r.plan.values {
		amounts[i], err = r.format.readAmount(row, column)
		if err != nil {
			return fmt.Errorf("series %q: %w", key.Series, err)
		}
	}
	for i, column := range slices.Backward(r.plan.values) {
		if err := r.handle(Value{key, column.resource, seconds, amounts[i]}); err != nil {
			return err
		}
	}
	return nil
}

func (r *csvReader) findKey(row *csvfile.Row) SeriesKey {
	columns := &r.plan.labelColumns
	if !r.plan.hasLabelColumns() {
		return SeriesKey{Series: unnamedSeries}
	}
	if !r.plan.byWorkload && *columns == [labelCount]int{labelSeries: columns[labelSeries]} {
		return SeriesKey{Series: row.Text(columns[labelSeries])}
	}
	var rowLabels labels
	for label, column := range columns {
		if column != timeColumn {
			rowLabels[label] = row.Text(column)
		}
	}
	key, found := r.keys[rowLabels]
	if !found {
		key = rowLabels.makeKey(r.plan.byWorkload)
		r.keys[rowLabels] = key
	}
	return key
}

func (r *csvReader) readWideRow(row *csvfile.Row) error {
	seconds, err := row.Seconds(timeColumn)
	if err != nil && r.columnKeys == nil && r.readLabelRow(row) {
		return nil
	}
	if err != nil {
		return err
	}
	if r.columnKeys == nil {
		r.initWideColumns()
	}
	for i, column := range r.plan.values {
		amount, err := r.format.readAmount(row, column)
		if err != nil && !r.hasNumber[i] && !strings.ContainsAny(row.Text(column.column), "0123456789") {
			r.skipText(i, err)
			continue
		}
		// A column is empty before its pod starts and after it ends.
		if err == nil && math.IsNaN(amount) {
			continue
		}
		if err == nil {
			err = r.textErrors[i]
		}
		if err != nil {
			return err
		}
		r.hasNumber[i] = true
		if err := r.handle(Value{r.columnKeys[i], column.resource, seconds, amount}); err != nil {
			return err
		}
	}
	return nil
}

// skipText treats the column at index as comments. That is an error if it later has a number.
func (r *csvReader) skipText(index int, err error) {
	if r.textErrors[index] == nil {
		r.textErrors[index] = fmt.Errorf("in an earlier row, %w", err)
		r.format.note(fmt.Sprintf("skipping a column of text: %v", err))
	}
}

// readLabelRow reports whether the row holds a label's name, and its value for each series.
func (r *csvReader) readLabelRow(row *csvfile.Row) bool {
	name := row.Text(timeColumn)
	if r.plan.header.Names[r.plan.Indexes[timeColumn]] != labelRowsHeading || !labelRowName.MatchString(name) {
		return false
	}
	for i, column := range r.plan.values {
		legend := &r.plan.legends[i]
		legend.set(name, row.Text(column.column))
		// The heading is only an ID.
		if legend[labelPod] != "" || legend[labelWorkload] != "" {
			legend[labelSeries] = ""
		}
	}
	return true
}

func (r *csvReader) initWideColumns() {
	r.textErrors, r.hasNumber = make([]error, len(r.plan.values)), make([]bool, len(r.plan.values))
	for _, legend := range r.plan.legends {
		r.columnKeys = append(r.columnKeys, legend.makeKey(r.plan.byWorkload))
	}
}
