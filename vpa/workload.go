package vpa

import (
	"cmp"
	"fmt"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// A Workload is an autoscaler and the objects around it. A nil slice means
// "not supplied", and an empty one "there are none": see [Supplied].
type Workload struct {
	Autoscaler *Autoscaler
	// Pods are all of the autoscaler's pods.
	Pods []*corev1.Pod

	// Replicas is how many pods each owner should have: spec.replicas, or a DaemonSet's
	// status.desiredNumberScheduled. A Job needs no entry. The pods of any other
	// owner without one are kept.
	Replicas map[Owner]int32
	// LimitRanges and Budgets, the PodDisruptionBudgets, are the namespace's.
	// [PlanUpdates] requires both. It reads only the budgets that may select a pod that is due.
	LimitRanges []*corev1.LimitRange
	Budgets     []*policyv1.PodDisruptionBudget
	// HPAs are the namespace's. A resource whose utilization one of them scales on is left
	// alone, unless the replicas have been at its minimum or maximum for 30 minutes.
	HPAs []*autoscalingv2.HorizontalPodAutoscaler
	// Refusals is [Plan.Refusals] of the previous plan.
	Refusals Refusals
	// WebhookRenewed is when the admission webhook last renewed its lease. If that
	// is over a minute ago, no pod is evicted. The zero time skips the check.
	WebhookRenewed time.Time
}

func (w *Workload) validate() error {
	switch {
	case w.LimitRanges == nil:
		return &NotSuppliedError{Kind: "LimitRanges"}
	case w.Budgets == nil:
		return &NotSuppliedError{Kind: "Budgets"}
	}
	err := cmp.Or(kubeobj.ValidateNoNil("Pods", w.Pods), kubeobj.ValidateNoNil("LimitRanges", w.LimitRanges), kubeobj.ValidateNoNil("Budgets", w.Budgets), w.Refusals.validate())
	if err != nil {
		return fmt.Errorf("Workload.%w", err)
	}
	return nil
}

// Supplied turns a nil list into an empty one. Listers return nil when they find nothing, which
// [Workload] would take for "not supplied".
func Supplied[T any](list []T) []T { return kubeobj.Supplied(list) }

// NotSuppliedError says that an answer depends on a kind of object that was left nil. Its one field,
// Kind, is a string that names the field of [Workload], such as "LimitRanges". It is the same
// type as in package binpack.
type NotSuppliedError = kubeobj.NotSuppliedError
