package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/vpa"
	vpakube "github.com/autoscale/autoscale/vpa/kube"
)

// sizeContainers writes recommendations into the pod template. So it needs no admission webhook, and
// the Deployment's own strategy replaces the pods.
func (c *controller) sizeContainers(ctx context.Context, deployment *appsv1.Deployment, policy vpa.ResourcePolicy, state *[]byte) error {
	autoscaler := &vpa.Autoscaler{
		ObjectMeta: metav1.ObjectMeta{Namespace: deployment.Namespace, Name: deployment.Name},
		Spec: vpa.Spec{
			TargetRef:      &autoscalingv1.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: deployment.Name},
			ResourcePolicy: &policy,
		},
	}
	if err := c.checkSoleSizer(ctx, deployment, autoscaler); err != nil {
		return err
	}
	pods, err := c.podsOf(ctx, deployment)
	if err != nil {
		return err
	}
	history, err := c.recordUsage(ctx, deployment, autoscaler, pods, state)
	if err != nil {
		return err
	}
	recommender, err := vpa.NewRecommender(vpa.RecommenderConfig{})
	if err != nil {
		return err
	}
	recommendation, err := recommender.Recommend(history, autoscaler, pods)
	if err != nil {
		return err
	}
	autoscaler.Status.Recommendation = recommendation.Resources()
	return c.resizeIfDue(ctx, deployment, autoscaler, pods)
}

func (c *controller) recordUsage(ctx context.Context, deployment *appsv1.Deployment, autoscaler *vpa.Autoscaler, pods []*corev1.Pod, state *[]byte) (*vpa.History, error) {
	history, err := vpa.NewHistory(vpa.HistoryConfig{})
	if err == nil && len(*state) > 0 {
		err = history.Restore(*state)
	}
	if err != nil {
		return nil, err
	}
	var usage metricsv1beta1.PodMetricsList
	listErr := selected(ctx, c.manager.GetAPIReader(), deployment, &usage)
	recordErr := vpakube.RecordUsage(history, autoscaler, pods, usage.Items, time.Now())
	saved, err := history.Save()
	if err == nil {
		*state = saved
	}
	return history, errors.Join(listErr, recordErr, err)
}

// resizeIfDue changes the template when upstream's updater would evict a pod.
func (c *controller) resizeIfDue(ctx context.Context, deployment *appsv1.Deployment, autoscaler *vpa.Autoscaler, pods []*corev1.Pod) error {
	status := deployment.Status
	if status.ObservedGeneration < deployment.Generation || status.UpdatedReplicas < status.Replicas {
		return nil // the old pods of a rollout would ask for the change again
	}
	var limitRanges corev1.LimitRangeList
	if err := c.cached.List(ctx, &limitRanges, client.InNamespace(deployment.Namespace)); err != nil {
		return err
	}
	workload := vpa.Workload{
		Autoscaler: autoscaler, Pods: pods, Replicas: map[vpa.Owner]int32{}, LimitRanges: pointers(limitRanges.Items),
		Budgets: []*policyv1.PodDisruptionBudget{}, // a rollout is not bound by them
	}
	for _, pod := range pods {
		if owner := metav1.GetControllerOf(pod); owner != nil {
			workload.Replicas[vpa.Owner{Kind: owner.Kind, Name: owner.Name}] = *deployment.Spec.Replicas
		}
	}
	plan, err := vpa.PlanUpdates(time.Now(), workload, vpa.UpdateConfig{MinReplicas: 1, MaxUpdates: 1})
	if err != nil || len(plan.Updates) == 0 {
		return err
	}
	update, resized, note := plan.Updates[0], deployment.DeepCopy(), "requests:"
	for _, sized := range update.Resize.Containers {
		if own := container(resized, sized.Name); own != nil {
			own.Resources = sized.Resources
			note += fmt.Sprintf(" %s cpu=%s memory=%s", own.Name, own.Resources.Requests.Cpu(), own.Resources.Requests.Memory())
		}
	}
	if update.Resize.PodResources != nil {
		resized.Spec.Template.Spec.Resources = update.Resize.PodResources
	}
	_, err = c.change(ctx, deployment, resized, vertical, string(update.Reason), note)
	return err
}

// checkSoleSizer fails if something else sets the same requests, or scales on them.
func (c *controller) checkSoleSizer(ctx context.Context, deployment *appsv1.Deployment, autoscaler *vpa.Autoscaler) error {
	if optsIn(deployment, addon) {
		return fmt.Errorf("%s also has the annotation %s", deployment.Name, prefix+addon)
	}
	scalers, err := c.builtInScalers(ctx, deployment)
	if spec, err := specOf[autoscalingv2.HorizontalPodAutoscalerSpec](deployment, horizontal); err == nil && optsIn(deployment, horizontal) {
		spec.ScaleTargetRef = autoscalingv2.CrossVersionObjectReference(*autoscaler.Spec.TargetRef)
		scalers = append(scalers, &autoscalingv2.HorizontalPodAutoscaler{
			ObjectMeta: metav1.ObjectMeta{Namespace: deployment.Namespace, Name: prefix + horizontal}, Spec: hpa.WithDefaults(spec),
		})
	}
	if conflicts := vpa.Conflicts(autoscaler, scalers); len(conflicts) > 0 {
		return fmt.Errorf("%s scales on %s: leave that out of controlledResources", conflicts[0].HPA, conflicts[0].Resource)
	}
	return err
}
