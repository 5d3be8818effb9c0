package usagefile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/autoscale/autoscale/vpa/prometheus"
)

// A SeriesKey identifies the values of one container. If the pods of a workload are grouped, they
// share Series and differ in Pod. Otherwise Pod is empty.
type SeriesKey struct{ Series, Pod string }

// The indexes of labels.
const (
	labelSeries = iota
	labelCluster
	labelNamespace
	labelWorkload
	labelPod
	labelContainer
	labelCount
)

// labels holds the values that identify a series. An absent one is empty.
type labels [labelCount]string

// labelNames holds the names of each label in exports, most preferred first.
var labelNames = [labelCount][]string{
	labelSeries:    {"series"},
	labelCluster:   {"cluster", "cluster_name"},
	labelNamespace: {"namespace", "namespace_name"},
	labelWorkload:  {"workload", "workload_name", "deployment", "top_level_controller_name"},
	labelPod:       {"pod", "pod_name"},
	labelContainer: {"container", "container_name"},
}

var (
	// quotedLabel matches name="value" in a Prometheus legend.
	quotedLabel = regexp.MustCompile(`(\w+)="([^"]*)"`)
	// dottedLabelName matches the start of .name:value in a Cloud Monitoring heading. A value may contain dots.
	dottedLabelName = regexp.MustCompile(`\.(\w+):`)
	// labelRowName matches the first field of a row of labels, and no date.
	labelRowName = regexp.MustCompile(`^[A-Za-z][^:]*$`)
	// objectName matches what could be a pod's name in free text.
	objectName = regexp.MustCompile(`[a-z0-9][a-z0-9.-]*`)
)

// set ignores a name that is not in labelNames.
func (l *labels) set(name, value string) {
	for label, names := range labelNames {
		if slices.Contains(names, name) {
			l[label] = value
		}
	}
}

// parseLegend returns the labels in a wide layout's heading. Without a pod or a workload among them,
// the whole heading names the series.
func parseLegend(heading string) labels {
	var parsed labels
	for _, match := range quotedLabel.FindAllStringSubmatch(heading, -1) {
		parsed.set(match[1], match[2])
	}
	values := dottedLabelName.Split(heading, -1)
	for i, match := range dottedLabelName.FindAllStringSubmatch(heading, -1) {
		parsed.set(match[1], values[i+1])
	}
	if parsed[labelPod] == "" && parsed[labelWorkload] == "" {
		return labels{labelSeries: heading}
	}
	return parsed
}

func joinNonEmpty(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "/")
}

// makeKey names a series cluster/namespace/workload/container, or with the pod in place of the workload.
func (l *labels) makeKey(byWorkload bool) SeriesKey {
	name, workload, pod := l[labelSeries], l[labelWorkload], l[labelPod]
	if workload == "<none>" {
		workload = ""
	}
	if !byWorkload {
		return SeriesKey{Series: joinNonEmpty(l[labelCluster], l[labelNamespace], cmp.Or(pod, workload), name, l[labelContainer])}
	}
	workload = cmp.Or(workload, prometheus.InferWorkload(pod))
	if workload == "" {
		if grouped := replacePodName(name); grouped != name {
			name, pod = grouped, name
		}
	}
	return SeriesKey{Series: joinNonEmpty(l[labelCluster], l[labelNamespace], workload, name, l[labelContainer]), Pod: pod}
}

// replacePodName replaces the pod's name in a series name with that of its workload. In free text it
// replaces only a name with a random suffix, because one that ends in a number need not be a pod's.
func replacePodName(name string) string {
	parts := strings.Split(name, "/")
	if len(parts) != 2 {
		// The name is pod or [cluster/]namespace/pod/container.
		podIndex := max(0, len(parts)-2)
		if objectName.FindString(parts[podIndex]) == parts[podIndex] {
			parts[podIndex] = prometheus.InferWorkload(parts[podIndex])
			return strings.Join(parts, "/")
		}
	}
	return objectName.ReplaceAllStringFunc(name, func(word string) string {
		if strings.HasSuffix(strings.TrimRight(word, "0123456789"), "-") {
			return word
		}
		return prometheus.InferWorkload(word)
	})
}
