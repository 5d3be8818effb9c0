package hpa

import (
	"cmp"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// SelectPods returns the pods that a scale subresource's status.selector matches,
// for [Observation.Pods]; its error is for [Observation.PodsErr]. Give it the pods
// of one namespace, and the selectors of that namespace's other autoscalers.
//
// An empty selector is an error, as it would take every pod. So is a match in two
// namespaces, as one of them is another workload's. So is an unfinished pod that
// another autoscaler selects too, as the two would fight over it.
func SelectPods(selector string, pods []*corev1.Pod, others ...labels.Selector) ([]*corev1.Pod, error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, fmt.Errorf("selector %q: %w", selector, err)
	}
	if parsed.Empty() {
		return nil, errors.New("the workload has no selector")
	}
	var selected []*corev1.Pod
	var namespace string
	for i, pod := range pods {
		if pod == nil {
			return nil, fmt.Errorf("pods[%d] is nil", i)
		}
		if !parsed.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if differentNamespaces(namespace, pod.Namespace) {
			return nil, fmt.Errorf("selector %q matches pods of several namespaces; pass only those of the workload's", selector)
		}
		selected, namespace = append(selected, pod), cmp.Or(namespace, pod.Namespace)
	}
	if shared := findSharedPod(selected, others); shared != nil {
		return nil, fmt.Errorf("pod %s is %w", shared.Name, ErrAmbiguousSelector)
	}
	return selected, nil
}

// findSharedPod returns the first unfinished pod by name that one of the selectors matches.
// A namespace may have thousands of them, so each is tried on the pods only if every value
// that it requires is some pod's.
func findSharedPod(pods []*corev1.Pod, selectors []labels.Selector) (shared *corev1.Pod) {
	valuesByKey := map[string]sets.Set[string]{}
	mayMatch := func(selector labels.Selector) bool {
		requirements, _ := selector.Requirements()
		for i := range requirements {
			key := requirements[i].Key()
			value, exact := selector.RequiresExactMatch(key)
			if !exact {
				continue
			}
			values := valuesByKey[key]
			if values == nil {
				values = sets.Set[string]{}
				for _, pod := range pods {
					values.Insert(pod.Labels[key])
				}
				valuesByKey[key] = values
			}
			if !values.Has(value) {
				return false
			}
		}
		return true
	}
	for _, selector := range selectors {
		if selector == nil || !mayMatch(selector) {
			continue
		}
		for _, pod := range pods {
			if (shared == nil || pod.Name < shared.Name) && !kubeobj.Finished(pod) && selector.Matches(labels.Set(pod.Labels)) {
				shared = pod
			}
		}
	}
	return shared
}
