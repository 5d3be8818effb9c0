package prometheus

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxOwnerDepth ends a search if owners form a cycle.
const maxOwnerDepth = 8

// An owner names an object in one namespace.
type owner struct{ kind, name string }

// An ownerMetric is a metric of kube-state-metrics that gives the owner of each object of a kind.
type ownerMetric struct {
	name, kind string
	nameLabel  model.LabelName
}

func listOwnerMetrics() []ownerMetric {
	return []ownerMetric{
		{"kube_pod_owner", "Pod", "pod"},
		{"kube_replicaset_owner", "ReplicaSet", "replicaset"},
		{"kube_job_owner", "Job", "job_name"},
	}
}

// An ownerIndex holds what kube-state-metrics recorded of one namespace. It may be empty.
type ownerIndex struct {
	namespace string
	// controllers maps an object to its controller, or to the zero owner if it has none.
	controllers map[owner]owner
}

func (s *Source) fetchOwners(ctx context.Context, namespace string, now time.Time) (*ownerIndex, error) {
	if s == nil || s.api == nil {
		return nil, errNoSource
	}
	index := &ownerIndex{namespace: cmp.Or(namespace, metav1.NamespaceDefault), controllers: map[owner]owner{}}
	for _, metric := range listOwnerMetrics() {
		selector := s.formatSelector(metric.name, formatMatcher("namespace", "=", index.namespace))
		series, warnings, _, err := s.api.Series(ctx, []string{selector}, now.Add(-s.config.Lookback), now)
		if err := checkResponse(warnings, err); err != nil {
			return nil, fmt.Errorf("list %s in namespace %q: %w", metric.name, index.namespace, err)
		}
		for _, labels := range series {
			index.addSeries(owner{metric.kind, string(labels[metric.nameLabel])}, labels)
		}
	}
	return index, nil
}

// addSeries records the controller of an object. Of several controllers over time it keeps the one
// with the greatest name, so that the order of the series does not matter.
func (index *ownerIndex) addSeries(object owner, labels model.LabelSet) {
	controller := owner{string(labels["owner_kind"]), string(labels["owner_name"])}
	// A static pod's owner is its node, which is not a workload.
	if labels["owner_is_controller"] == "false" || controller.kind == "<none>" || controller.kind == "Node" {
		controller = owner{}
	}
	if previous, found := index.controllers[object]; !found || controller.name > previous.name {
		index.controllers[object] = controller
	}
}

// listControllers returns the pod, its controller, that object's controller and so on. The chain is
// incomplete if the owner metric of its last object has no series for that object.
func (index *ownerIndex) listControllers(pod string) (chain []owner, isComplete bool) {
	object := owner{"Pod", pod}
	for range maxOwnerDepth {
		chain = append(chain, object)
		controller, found := index.controllers[object]
		if !found {
			return chain, !slices.ContainsFunc(listOwnerMetrics(), func(metric ownerMetric) bool { return metric.kind == object.kind })
		}
		if controller.name == "" {
			break
		}
		object = controller
	}
	return chain, true
}

func (index *ownerIndex) findWorkload(pod string) string {
	chain, isComplete := index.listControllers(pod)
	if !isComplete {
		return InferWorkload(pod)
	}
	return chain[len(chain)-1].name
}

// selectPods returns a regular expression that matches the names of the target's pods, and the pods
// that are known to belong to other workloads, some of which it may match too.
func (index *ownerIndex) selectPods(target owner) (pattern string, otherPods map[string]bool) {
	pattern = formatPodPattern(target)
	// The pattern consists of quoted text and constants, so it compiles unless the name is not UTF-8.
	generatedName, err := regexp.Compile("^(?:" + pattern + ")$")
	otherPods = map[string]bool{}
	var alternatives []string
	for object := range index.controllers {
		if object.kind != "Pod" {
			continue
		}
		chain, isComplete := index.listControllers(object.name)
		// The owners of a Deployment or a StatefulSet are not recorded, so a custom resource is assumed
		// to control the workload that has its name.
		isOwned := slices.Contains(chain, target) || !isBuiltInKind(target.kind) && chain[len(chain)-1].name == target.name
		switch {
		case !isOwned:
			otherPods[object.name] = isComplete
		case err != nil || !generatedName.MatchString(object.name):
			alternatives = append(alternatives, regexp.QuoteMeta(object.name))
		}
	}
	slices.Sort(alternatives)
	return strings.Join(append(alternatives, pattern), "|"), otherPods
}
