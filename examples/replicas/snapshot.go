package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
	"github.com/autoscale/autoscale/internal/labelindex"
)

type autoscaler = autoscalingv2.HorizontalPodAutoscaler

// A workload is the part that a Deployment, StatefulSet and ReplicaSet share.
type workload struct {
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Replicas *int32                `json:"replicas"`
		Selector *metav1.LabelSelector `json:"selector"`
	} `json:"spec"`
	Status struct {
		Replicas int32 `json:"replicas"`
	} `json:"status"`

	selector labels.Selector
}

func (w *workload) replicas() int32 {
	if w.Spec.Replicas == nil {
		return 1
	}
	return *w.Spec.Replicas
}

// A snapshot replaces the API server. Of an object that comes twice, as when
// the output of several commands is joined, it keeps the last.
type snapshot struct {
	counts      manifest.Counts
	autoscalers []*autoscaler                                 // in order of name
	workloads   map[string]map[types.NamespacedName]*workload // by kind
	metrics     metrics

	selected  map[*autoscaler][]*corev1.Pod
	selectors map[*corev1.Pod][]*autoscaler
}

func readSnapshot(name string, r io.Reader) (*snapshot, error) {
	var (
		autoscalers []*autoscaler
		pods        []*corev1.Pod
		lists       metricLists
		kinds       = []string{"Deployment", "StatefulSet", "ReplicaSet"}
		workloads   = make([][]*workload, len(kinds))
	)
	targets := append(lists.targets(),
		manifest.Into("autoscaling/v2", "HorizontalPodAutoscaler", &autoscalers),
		manifest.Into("v1", "Pod", &pods))
	for i, kind := range kinds {
		targets = append(targets, manifest.Into("apps/v1", kind, &workloads[i]))
	}
	counts, err := manifest.Read(name, r, targets...)
	if err != nil {
		return nil, err
	}

	if err := cmp.Or(checkNames("HorizontalPodAutoscaler", autoscalers), checkNames("Pod", pods)); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}

	s := &snapshot{counts: counts, workloads: map[string]map[types.NamespacedName]*workload{}}
	s.autoscalers = slices.SortedFunc(maps.Values(byName(autoscalers)), func(a, b *autoscaler) int {
		return strings.Compare(getName(a).String(), getName(b).String())
	})
	s.metrics = lists.index(s.autoscalers)
	for i, kind := range kinds {
		s.workloads[kind] = byName(workloads[i])
		for _, w := range workloads[i] {
			w.selector, err = metav1.LabelSelectorAsSelector(w.Spec.Selector)
			if err != nil {
				return nil, fmt.Errorf("%s: %s %q: spec.selector: %w", name, kind, getName(w), err)
			}
			if min(w.replicas(), w.Status.Replicas) < 0 {
				return nil, fmt.Errorf("%s: %s %q: replicas must not be negative", name, kind, getName(w))
			}
		}
	}
	s.selectPods(byName(pods))
	return s, nil
}

func getName(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(object.GetNamespace(), metav1.NamespaceDefault), Name: object.GetName()}
}

// checkNames keeps objects with no name from being taken for copies of one another.
func checkNames[T metav1.Object](kind string, objects []T) error {
	if i := slices.IndexFunc(objects, func(object T) bool { return object.GetName() == "" }); i >= 0 {
		return fmt.Errorf("%s number %d has no metadata.name", kind, i+1)
	}
	return nil
}

func byName[T metav1.Object](objects []T) map[types.NamespacedName]T {
	named := make(map[types.NamespacedName]T, len(objects))
	for _, object := range objects {
		named[getName(object)] = object
	}
	return named
}

func (s *snapshot) getTarget(scaler *autoscaler) (*workload, error) {
	ref := scaler.Spec.ScaleTargetRef
	group := schema.FromAPIVersionAndKind(cmp.Or(ref.APIVersion, "apps/v1"), ref.Kind).Group
	if s.workloads[ref.Kind] == nil || group != "apps" {
		return nil, fmt.Errorf("its target is a %s of %s; this program reads the Deployments, StatefulSets and ReplicaSets of apps/v1", ref.Kind, ref.APIVersion)
	}
	name := types.NamespacedName{Namespace: getName(scaler).Namespace, Name: ref.Name}
	if target := s.workloads[ref.Kind][name]; target != nil {
		return target, nil
	}
	return nil, fmt.Errorf("the snapshot has no %s %s among its %v", ref.Kind, name, s.counts)
}

// selectPods matches pods with autoscalers.
func (s *snapshot) selectPods(pods map[types.NamespacedName]*corev1.Pod) {
	var selecting labelindex.Index[*autoscaler]
	for _, scaler := range s.autoscalers {
		if target, _ := s.getTarget(scaler); target != nil && target.Spec.Selector != nil && !target.selector.Empty() {
			selecting.Add(getName(scaler).Namespace, target.selector, scaler)
		}
	}
	s.selected, s.selectors = map[*autoscaler][]*corev1.Pod{}, make(map[*corev1.Pod][]*autoscaler, len(pods))
	for name, pod := range pods {
		for scaler := range selecting.Matching(name.Namespace, pod.Labels) {
			s.selected[scaler], s.selectors[pod] = append(s.selected[scaler], pod), append(s.selectors[pod], scaler)
		}
	}
}

// getPods returns the pods of an autoscaler that has a target.
func (s *snapshot) getPods(scaler *autoscaler) ([]*corev1.Pod, error) {
	getSelector := func(scaler *autoscaler) labels.Selector {
		target, _ := s.getTarget(scaler)
		return target.selector
	}
	otherSelectors := map[*autoscaler]labels.Selector{}
	for _, pod := range s.selected[scaler] {
		if i := slices.IndexFunc(s.selectors[pod], func(other *autoscaler) bool { return other != scaler }); i >= 0 {
			otherSelectors[s.selectors[pod][i]] = getSelector(s.selectors[pod][i])
		}
	}
	return hpa.SelectPods(getSelector(scaler).String(), s.selected[scaler], slices.Collect(maps.Values(otherSelectors))...)
}
