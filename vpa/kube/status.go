package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/vpa"
)

// The types of an autoscaler's conditions, which are upstream's. RecommendationProvided is true or
// false. Each of the others is present only while it is true.
const (
	ConditionRecommendationProvided = "RecommendationProvided"
	ConditionNoPodsMatched          = "NoPodsMatched"
	ConditionFetchingHistory        = "FetchingHistory"
	ConditionConfigUnsupported      = "ConfigUnsupported"
)

type statusInput struct {
	// specErr, if set, is why the autoscaler is ignored.
	specErr          error
	recommendation   vpa.Recommendation
	isLoadingHistory bool
}

// publishStatus updates the status of w.Autoscaler, and writes it if it changed.
func (p *pass) publishStatus(ctx context.Context, w *workload, input statusInput) error {
	autoscaler := w.Autoscaler
	status := buildStatus(w, input, p.now)
	if equality.Semantic.DeepEqual(status, autoscaler.Status) {
		return nil
	}
	autoscaler.Status = status
	patch, err := json.Marshal([]patchOperation{{"test", "/metadata/uid", autoscaler.UID}, {"add", "/status", status}})
	if err != nil {
		return err
	}
	client := p.clients.Dynamic.Resource(groupVersion().WithResource(autoscalerResource)).Namespace(autoscaler.Namespace)
	_, err = withTimeout(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return client.Patch(ctx, autoscaler.Name, types.JSONPatchType, patch, metav1.PatchOptions{}, "status")
	})
	if err != nil {
		return fmt.Errorf("write status: %w", err)
	}
	return nil
}

func buildStatus(w *workload, input statusInput, now time.Time) vpa.Status {
	previous := &w.Autoscaler.Status
	status := vpa.Status{Recommendation: input.recommendation.Resources(), ObservedGeneration: &w.Autoscaler.Generation}
	addCondition := func(conditionType string, value corev1.ConditionStatus, reason, message string) {
		condition := vpa.Condition{
			Type: conditionType, Status: value, Reason: reason, Message: message,
			LastTransitionTime: metav1.NewTime(now), ObservedGeneration: w.Autoscaler.Generation,
		}
		if i := slices.IndexFunc(previous.Conditions, func(c vpa.Condition) bool { return c.Type == conditionType && c.Status == value }); i >= 0 {
			condition.LastTransitionTime = previous.Conditions[i].LastTransitionTime
		}
		status.Conditions = append(status.Conditions, condition)
	}

	// Without new information the last recommendation stays, for example for a workload that is scaled to zero.
	if input.specErr != nil || input.recommendation.Reason == vpa.ReasonNoSamples {
		status.Recommendation = previous.Recommendation
	}
	isProvided := corev1.ConditionFalse
	if status.Recommendation != nil {
		isProvided = corev1.ConditionTrue
	}
	addCondition(ConditionRecommendationProvided, isProvided, string(input.recommendation.Reason), describeReasons(input.recommendation))
	switch {
	case input.specErr != nil:
		addCondition(ConditionConfigUnsupported, corev1.ConditionTrue, "InvalidSpec", fmt.Sprintf("%.1000s", input.specErr.Error()))
	case len(w.Pods) == 0:
		addCondition(ConditionNoPodsMatched, corev1.ConditionTrue, "NoPodsMatched", "spec.targetRef controls no pods")
	}
	if input.isLoadingHistory {
		addCondition(ConditionFetchingHistory, corev1.ConditionTrue, "HistoryNotLoaded", "the history source has not answered yet")
	}
	return status
}

// describeReasons lists the sizes that something other than the estimator decided.
func describeReasons(recommendation vpa.Recommendation) string {
	var parts []string
	for _, container := range recommendation.Containers {
		for resource, size := range [...]vpa.Size{vpa.CPU: container.CPU, vpa.Memory: container.Memory} {
			if size.Reason != vpa.ReasonEstimated {
				parts = append(parts, fmt.Sprintf("%s %s: %s", container.Name, vpa.Resource(resource), size.Reason))
			}
		}
	}
	return strings.Join(parts, ", ")
}
