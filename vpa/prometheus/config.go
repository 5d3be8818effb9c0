package prometheus

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/validation"
)

const (
	// defaultLookback is how long a [vpa.History] keeps a container by default.
	defaultLookback = 8 * 24 * time.Hour
	// maxLookback bounds the number of queries. Older samples would have no weight.
	maxLookback = 366 * 24 * time.Hour
	// defaultRateWindow spans at least two scrapes at the usual scrape intervals.
	defaultRateWindow = 5 * time.Minute
	// maxStep is the longest interval that a [vpa.History] does not treat as an outage.
	maxStep = time.Hour
)

// Config tunes a [Source]. Its zero value reads eight days of cAdvisor's metrics.
type Config struct {
	// Lookback is how much history is read, up to 366 days. The default is 8 days.
	Lookback time.Duration
	// Step is the interval between samples, from a second to an hour. The default is a minute. A
	// longer step gives wider bounds, because confidence depends on the number of samples.
	Step time.Duration
	// RateWindow is the time over which CPU usage is averaged. It must span two scrapes. The default
	// is 5 minutes, or Step if that is longer.
	RateWindow time.Duration

	// MatchLabels restricts every query to the series that have these label values. Set it if the
	// server holds several clusters, whose usage would otherwise be mixed.
	MatchLabels map[string]string
	// CPUMetric is a counter of CPU seconds. The default is container_cpu_usage_seconds_total.
	CPUMetric string
	// MemoryMetric is a gauge of bytes. The default is container_memory_working_set_bytes.
	MemoryMetric string
	// NamespaceLabel, PodLabel and ContainerLabel name the labels of those two metrics. The defaults
	// are namespace, pod and container.
	NamespaceLabel, PodLabel, ContainerLabel string

	// HTTPClient supplies TLS settings, or credentials that rotate. The default is that of the
	// Prometheus client.
	HTTPClient *http.Client
	// BearerToken, if set, is sent in the Authorization header.
	BearerToken string
}

func (c Config) withDefaults() Config {
	c.Lookback = cmp.Or(c.Lookback, defaultLookback)
	c.Step = cmp.Or(c.Step, time.Minute)
	c.RateWindow = cmp.Or(c.RateWindow, max(defaultRateWindow, c.Step))
	c.MatchLabels = maps.Clone(c.MatchLabels)
	c.CPUMetric = cmp.Or(c.CPUMetric, "container_cpu_usage_seconds_total")
	c.MemoryMetric = cmp.Or(c.MemoryMetric, "container_memory_working_set_bytes")
	c.NamespaceLabel = cmp.Or(c.NamespaceLabel, "namespace")
	c.PodLabel = cmp.Or(c.PodLabel, "pod")
	c.ContainerLabel = cmp.Or(c.ContainerLabel, "container")
	return c
}

// validate also checks the names that a query contains unquoted.
func (c *Config) validate() error {
	var checker validation.Checker
	path := field.NewPath("Config")
	checker.InRange(path, "Step", c.Step, time.Second, maxStep)
	checker.InRange(path, "Lookback", c.Lookback, c.Step, maxLookback)
	checker.InRange(path, "RateWindow", c.RateWindow, time.Second, maxLookback)
	if c.Step%time.Second != 0 {
		checker.Invalid(path, "Step", c.Step, "must be a whole number of seconds")
	}
	checkMetric := func(fieldName, name string) {
		if !model.LegacyValidation.IsValidMetricName(name) {
			checker.Add(field.Invalid(path.Child(fieldName), name, "must be a metric name of letters, digits, underscores and colons"))
		}
	}
	checkLabel := func(fieldName, name string) {
		if !model.LegacyValidation.IsValidLabelName(name) {
			checker.Add(field.Invalid(path.Child(fieldName), name, "must be a label name of letters, digits and underscores"))
		}
	}
	checkMetric("CPUMetric", c.CPUMetric)
	checkMetric("MemoryMetric", c.MemoryMetric)
	checkLabel("NamespaceLabel", c.NamespaceLabel)
	checkLabel("PodLabel", c.PodLabel)
	checkLabel("ContainerLabel", c.ContainerLabel)
	for _, name := range slices.Sorted(maps.Keys(c.MatchLabels)) {
		checkLabel("MatchLabels", name)
	}
	return checker.Err()
}
