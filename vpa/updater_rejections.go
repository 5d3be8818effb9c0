package vpa

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/versioned"
)

const refusalsVersion = 1

// Refusals remembers the in-place resizes that the API server rejected, so that
// they are not tried again until some target falls. It is the only state of
// updating, and round-trips through JSON. Its zero value is empty. It is not safe
// for concurrent use.
type Refusals struct {
	Version int `json:"version"`
	// Pods holds the rejected requests, by pod UID or else name, and then by container.
	Pods map[string]map[string]corev1.ResourceList `json:"pods,omitempty"`
}

// Add records that an update's resize was rejected as invalid or infeasible.
func (r *Refusals) Add(update Update) {
	if update.Pod == nil {
		return
	}
	requests := map[string]corev1.ResourceList{}
	for _, c := range update.Resize.Containers {
		requests[c.Name] = c.Resources.Requests.DeepCopy()
	}
	if own := update.Resize.PodResources; own != nil {
		requests[podLevelName] = own.Requests.DeepCopy()
	}
	r.set(update.Pod, requests)
}

// podLevelName stands for pod-level resources among the names of containers.
const podLevelName = ""

func (r *Refusals) set(pod *corev1.Pod, requests map[string]corev1.ResourceList) {
	if r.Pods == nil {
		r.Pods = map[string]map[string]corev1.ResourceList{}
	}
	r.Version, r.Pods[podKey(pod)] = refusalsVersion, requests
}

func (r *Refusals) validate() error {
	if r.Version == 0 && len(r.Pods) == 0 {
		return nil
	}
	if err := versioned.Check(r.Version, refusalsVersion); err != nil {
		return fmt.Errorf("Refusals.Version: %w", err)
	}
	return nil
}

func podKey(pod *corev1.Pod) string { return cmp.Or(string(pod.UID), pod.Name) }
