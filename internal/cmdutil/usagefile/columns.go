package usagefile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/autoscale/autoscale/internal/cmdutil/csvfile"
	"github.com/autoscale/autoscale/vpa"
)

const (
	// timeColumn is the number of the time among the selected columns.
	timeColumn = 0
	// labelRowsHeading starts a Cloud Monitoring export that has a row for each label below the header.
	labelRowsHeading = "timeseries_id"
)

var (
	// preferredColumns holds the headings that win over any others of a resource: our own, then OpenShift's.
	preferredColumns = [...][]string{
		vpa.CPU:    {"cpu_millicores", "cpu_usage_container_avg"},
		vpa.Memory: {"memory_bytes", "memory_usage_container_max"},
	}
	resourceWords = [...][]string{vpa.CPU: {"cpu"}, vpa.Memory: {"memory", "mem"}}
	// usageWords may accompany a resource and a unit in a heading. Others, such as limit, mean that it is not usage.
	usageWords = strings.Fields("usage used use utilization util avg mean max peak working set rss container pod percent pct % mhz")
)

// A columnPlan says how to read the rows below one header.
type columnPlan struct {
	csvfile.Selection
	header *csvfile.Header
	values []valueColumn
	// labelColumns holds the long layout's column number of each label, or timeColumn if it has none.
	labelColumns [labelCount]int
	// legends holds the wide layout's labels for each of values. It is nil for the long layout.
	legends    []labels
	byWorkload bool
}

// selectColumn returns the column number for a heading's index.
func (p *columnPlan) selectColumn(index int) int {
	p.Indexes = append(p.Indexes, index)
	return len(p.Indexes) - 1
}

func (p *columnPlan) hasLabelColumns() bool { return p.labelColumns != [labelCount]int{} }

// findColumn returns the index of the column that a flag names or, if the flag is unset, of the first
// of names that the header has, or -1.
func findColumn(header *csvfile.Header, flagName, flagValue string, names []string) (int, error) {
	if flagValue != "" {
		index, err := header.Find(csvfile.NormalizeName(flagValue))
		if index < 0 {
			err = fmt.Errorf("-%s is %q, but the header is %.300q", flagName, flagValue, strings.Join(header.Headings, ","))
		}
		return index, err
	}
	for _, name := range names {
		if index, err := header.Find(name); index >= 0 {
			return index, err
		}
	}
	return -1, nil
}

// planColumns returns a plan to read the resources. With an error, the plan has the columns that were found.
func (f *Format) planColumns(header *csvfile.Header, resources []vpa.Resource) (*columnPlan, error) {
	plan := &columnPlan{header: header, byWorkload: f.Grouping != GroupByPod}
	timeErr := f.selectTime(plan)
	labelErr := f.selectLabels(plan)
	var valueErr error
	// Memory is read first, since its digit groups show what a CPU value of 1,100 means.
	for _, resource := range slices.Backward(resources) {
		valueErr = cmp.Or(valueErr, f.selectValue(plan, resource, len(resources) == 1))
	}
	if err := cmp.Or(timeErr, labelErr, valueErr); err != nil || plan.values != nil {
		return plan, err
	}
	if !plan.hasLabelColumns() {
		return plan, f.selectWideColumns(plan, resources)
	}
	if len(resources) == 1 {
		return plan, fmt.Errorf("line %d: the header has no %s column: name it with -%[2]s-column", header.Line, resources[0])
	}
	return plan, newNoUsageError(header)
}

func newNoUsageError(header *csvfile.Header) error {
	return fmt.Errorf("line %d: the header has no CPU or memory column: name them with -cpu-column and -memory-column, "+
		"or pass a file of one resource to -cpu or -memory", header.Line)
}

func (f *Format) selectTime(plan *columnPlan) error {
	header := plan.header
	index, unit, err := header.FindTime()
	if index < 0 || f.timeColumn != "" {
		index, err = findColumn(header, "time-column", f.timeColumn, []string{"interval_start", labelRowsHeading})
		if index >= 0 {
			_, unit, _ = (&csvfile.Header{Names: header.Names[index : index+1]}).FindTime()
		}
	}
	if errors.Is(err, csvfile.ErrAmbiguousTime) {
		err = fmt.Errorf("%w, or choose one with -time-column", err)
	}
	if index < 0 {
		return cmp.Or(err, errors.New("the header lacks a time column, such as unix_seconds or time: name it with -time-column"))
	}
	plan.TimeUnit = cmp.Or(f.timeUnit, unit)
	plan.selectColumn(index)
	return err
}

func (f *Format) selectLabels(plan *columnPlan) error {
	for label, names := range labelNames {
		// A series column names the series alone, unless a flag asks for more.
		if plan.labelColumns[labelSeries] != timeColumn {
			names = nil
		}
		index, err := findColumn(plan.header, labelNames[label][0]+"-column", f.labelColumns[label], names)
		if index >= 0 {
			plan.labelColumns[label] = plan.selectColumn(index)
		}
		if err != nil {
			return err
		}
	}
	if plan.labelColumns[labelSeries] != timeColumn {
		plan.byWorkload = f.Grouping == GroupByWorkload
	}
	return nil
}

// selectValue selects the long layout's column of a resource, if there is one.
func (f *Format) selectValue(plan *columnPlan, resource vpa.Resource, isOnlyResource bool) error {
	header := plan.header
	names := slices.Clone(preferredColumns[resource])
	var candidates []string
	for i, name := range header.Names {
		if isUsageHeading(resource, name) {
			names, candidates = append(names, name), append(candidates, header.Headings[i])
		}
	}
	if isOnlyResource {
		names = append(names, "value")
	}
	index, err := findColumn(header, resource.String()+"-column", f.valueColumns[resource], names)
	if index < 0 {
		return err
	}
	name := header.Names[index]
	plan.values = append(plan.values, valueColumn{plan.selectColumn(index), resource, cmp.Or(f.scales[resource], findHeadingScale(resource, name))})
	if err == nil && len(candidates) > 1 && f.valueColumns[resource] == "" && !slices.Contains(preferredColumns[resource], name) {
		return fmt.Errorf("line %d: any of %q could hold the %s usage: choose one with -%[3]s-column", header.Line, candidates, resource)
	}
	return err
}

// isUsageHeading reports whether a normalized heading has only the resource, a unit and usageWords.
func isUsageHeading(resource vpa.Resource, name string) bool {
	hasResource := false
	for word := range strings.SplitSeq(name, "_") {
		if slices.Contains(resourceWords[resource], word) {
			hasResource = true
		} else if !slices.Contains(usageWords, word) && lookUpUnit(resource, word) == 0 {
			return false
		}
	}
	return hasResource
}

// selectWideColumns selects each column that has a heading as a series. In a file that may have both
// resources, each heading must name its metric.
func (f *Format) selectWideColumns(plan *columnPlan, resources []vpa.Resource) error {
	header := plan.header
	for index, name := range header.Names {
		if name == "" || index == plan.Indexes[timeColumn] {
			continue
		}
		column := valueColumn{resource: resources[0]}
		for _, resource := range allResources {
			if isBaseUnitMetric(resource, name) {
				column.resource, column.scale = resource, baseScales[resource]
			}
		}
		if len(resources) > 1 && column.scale == 0 {
			return newNoUsageError(header)
		}
		if !slices.Contains(resources, column.resource) {
			continue
		}
		column.scale = cmp.Or(f.scales[column.resource], column.scale)
		column.column = plan.selectColumn(index)
		plan.values = append(plan.values, column)
		plan.legends = append(plan.legends, parseLegend(header.Headings[index]))
	}
	if plan.values == nil {
		return newNoUsageError(header)
	}
	return nil
}
