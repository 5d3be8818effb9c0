package usagefile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apiresource "k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/internal/cmdutil/csvfile"
	"github.com/autoscale/autoscale/vpa"
)

var allResources = []vpa.Resource{vpa.CPU, vpa.Memory}

// baseScales converts Kubernetes' units, cores and bytes, to millicores and bytes.
var baseScales = [...]float64{vpa.CPU: 1000, vpa.Memory: 1}

// unitScales holds the millicores or bytes in each unit, by its lower-case name.
var unitScales = [...]map[string]float64{
	vpa.CPU: {
		"core": 1000, "cores": 1000, "m": 1, "millicore": 1, "millicores": 1, "mcores": 1, "mcpu": 1,
		"u": 1e-3, "microcores": 1e-3, "n": 1e-6, "nanocores": 1e-6,
	},
	vpa.Memory: {
		"b": 1, "byte": 1, "bytes": 1, "k": 1e3, "kb": 1e3, "m": 1e6, "mb": 1e6, "g": 1e9, "gb": 1e9, "t": 1e12, "tb": 1e12,
		"ki": 1 << 10, "kib": 1 << 10, "mi": 1 << 20, "mib": 1 << 20, "gi": 1 << 30, "gib": 1 << 30, "ti": 1 << 40, "tib": 1 << 40,
	},
}

var unitHelp = [...]string{
	vpa.CPU:    "cores, millicores, nanocores, or a quantity, such as 40m for percent of 4 cores",
	vpa.Memory: "bytes, KiB, MiB, GiB, kB, MB, GB, or a quantity, such as 4Ki",
}

// baseUnitMetrics holds parts of the names of published metrics that are in cores or bytes.
var baseUnitMetrics = [...][]string{
	vpa.CPU:    {"cpu_usage_container_", "cpu/core_usage_time.k8s_container.align_rate"},
	vpa.Memory: {"memory_usage_container_", "memory_rss_usage_container_", "memory/used_bytes"},
}

// lookUpUnit returns the scale of a unit, or 0.
func lookUpUnit(resource vpa.Resource, unit string) float64 {
	// Kubernetes reads this as thousandths of a byte, and people mean megabytes.
	if resource == vpa.Memory && unit == "m" {
		return 0
	}
	return unitScales[resource][strings.ToLower(unit)]
}

func parseUnitFlag(resource vpa.Resource, text string) (float64, error) {
	if scale := lookUpUnit(resource, text); scale != 0 {
		return scale, nil
	}
	quantity, err := apiresource.ParseQuantity(text)
	if err != nil || quantity.Sign() <= 0 {
		return 0, errors.New("expected " + unitHelp[resource])
	}
	return quantity.AsApproximateFloat64() * baseScales[resource], nil
}

// isBaseUnitMetric reports whether a normalized heading names one of baseUnitMetrics.
func isBaseUnitMetric(resource vpa.Resource, name string) bool {
	return slices.ContainsFunc(baseUnitMetrics[resource], func(metric string) bool { return strings.Contains(name, metric) })
}

// findHeadingScale returns the scale that a long layout's normalized heading states, or 0.
func findHeadingScale(resource vpa.Resource, name string) float64 {
	if isBaseUnitMetric(resource, name) {
		return baseScales[resource]
	}
	for word := range strings.SplitSeq(name, "_") {
		if scale := lookUpUnit(resource, word); scale != 0 {
			return scale
		}
	}
	return 0
}

// A valueColumn is a selected column of amounts.
type valueColumn struct {
	column   int
	resource vpa.Resource
	// scale applies to a number without a unit, and is 0 if unknown.
	scale float64
}

// readAmount returns the field in millicores or bytes. A unit in the field overrides the column's.
func (f *Format) readAmount(row *csvfile.Row, column valueColumn) (float64, error) {
	number, unit, err := row.Quantity(column.column)
	if err != nil {
		return 0, err
	}
	scale := column.scale
	switch {
	case unit == "%":
		scale = f.scales[column.resource]
	case unit != "":
		scale = lookUpUnit(column.resource, unit)
		if scale == 0 {
			return 0, row.Refuse(column.column, fmt.Errorf("%q is not a unit of %s", unit, column.resource))
		}
	}
	// Zero and NaN need no unit.
	if scale == 0 && (number > 0 || number < 0) {
		return 0, row.Refuse(column.column, fmt.Errorf("the unit is unknown: set -%s-unit to %s", column.resource, unitHelp[column.resource]))
	}
	return number * scale, nil
}
