package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

// A Deployment opts in with the annotation prefix+policy, whose value is that policy's spec in YAML.
const (
	horizontal = "horizontal"
	vertical   = "vertical"
	balance    = "balance"
	addon      = "addon"
)

const syncTimeout = 30 * time.Second

// syncFunc looks at one Deployment once. What it leaves in state is saved, even if it fails.
type syncFunc[Spec any] func(ctx context.Context, deployment *appsv1.Deployment, spec Spec, state *[]byte) error

// reconcileOptedIn calls sync in every interval for each Deployment that has the policy's annotation.
func reconcileOptedIn[Spec any](c *controller, policy string, sync syncFunc[Spec]) error {
	states := newStateStore(c, policy)
	reconciler := func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		var deployment appsv1.Deployment
		if err := c.cached.Get(ctx, request.NamespacedName, &deployment); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
		if !optsIn(&deployment, policy) {
			return ctrl.Result{}, states.forget(ctx, request.NamespacedName)
		}
		ctx, cancel := context.WithTimeout(ctx, syncTimeout)
		defer cancel()
		spec, err := specOf[Spec](&deployment, policy)
		if err == nil {
			err = states.with(ctx, &deployment, func(state *[]byte) error { return sync(ctx, &deployment, spec, state) })
		}
		if err != nil && !apierrors.IsConflict(err) {
			c.report(ctx, &deployment, corev1.EventTypeWarning, policy, "Failed", err.Error())
		}
		return ctrl.Result{RequeueAfter: c.interval}, nil
	}
	// Our own writes must not bring the next sync forward.
	changes := predicate.NewPredicateFuncs(func(object client.Object) bool { return optsIn(object, policy) })
	changes.UpdateFunc = func(e event.UpdateEvent) bool { return optsIn(e.ObjectOld, policy) != optsIn(e.ObjectNew, policy) }
	return ctrl.NewControllerManagedBy(c.manager).Named(policy).WatchesRawSource(source.Func(states.enqueueSaved)).
		For(&appsv1.Deployment{}, builder.WithPredicates(changes)).Complete(reconcile.Func(reconciler))
}

func optsIn(object client.Object, policy string) bool {
	_, found := object.GetAnnotations()[prefix+policy]
	return found
}

func specOf[Spec any](deployment *appsv1.Deployment, policy string) (spec Spec, err error) {
	if spec, err = decode[Spec]([]byte(deployment.Annotations[prefix+policy])); err != nil {
		return spec, fmt.Errorf("annotation %s: %w", prefix+policy, err)
	}
	return spec, nil
}

// change writes a changed copy of a Deployment, and reports whether it did. It fails with a conflict
// if the decision rested on a stale read.
func (c *controller) change(ctx context.Context, before, after *appsv1.Deployment, policy, reason, note string) (bool, error) {
	if equality.Semantic.DeepEqual(before.Spec, after.Spec) {
		return false, nil
	}
	if !c.dryRun {
		if err := c.cached.Patch(ctx, after, client.StrategicMergeFrom(before, client.MergeFromWithOptimisticLock{})); err != nil {
			return false, err
		}
	}
	c.report(ctx, before, corev1.EventTypeNormal, policy, reason, note)
	return !c.dryRun, nil
}

func withReplicas(deployment *appsv1.Deployment, replicas int32) *appsv1.Deployment {
	changed := deployment.DeepCopy()
	changed.Spec.Replicas = &replicas
	return changed
}

// container returns a template's container or sidecar of that name, or nil.
func container(deployment *appsv1.Deployment, name string) *corev1.Container {
	spec := &deployment.Spec.Template.Spec
	for _, c := range slices.Concat(pointers(spec.Containers), pointers(spec.InitContainers)) {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// selected lists the objects that have the labels of a Deployment's pods.
func selected(ctx context.Context, reader client.Reader, deployment *appsv1.Deployment, list client.ObjectList) error {
	selector, err := metav1.LabelSelectorAsSelector(deployment.Spec.Selector)
	if err != nil {
		return err
	}
	return reader.List(ctx, list, client.InNamespace(deployment.Namespace), client.MatchingLabelsSelector{Selector: selector})
}

func (c *controller) podsOf(ctx context.Context, deployment *appsv1.Deployment) ([]*corev1.Pod, error) {
	var pods corev1.PodList
	err := selected(ctx, c.cached, deployment, &pods)
	return pointers(pods.Items), err
}

// builtInScalers returns the HorizontalPodAutoscalers that scale a Deployment.
func (c *controller) builtInScalers(ctx context.Context, deployment *appsv1.Deployment) ([]*autoscalingv2.HorizontalPodAutoscaler, error) {
	var all autoscalingv2.HorizontalPodAutoscalerList
	err := c.cached.List(ctx, &all, client.InNamespace(deployment.Namespace))
	return slices.DeleteFunc(pointers(all.Items), func(h *autoscalingv2.HorizontalPodAutoscaler) bool {
		return h.Spec.ScaleTargetRef.Kind != "Deployment" || h.Spec.ScaleTargetRef.Name != deployment.Name
	}), err
}

// checkSoleScaler fails if the built-in HPA or one of our other policies sets a Deployment's replicas.
func (c *controller) checkSoleScaler(ctx context.Context, deployment *appsv1.Deployment, rivals ...string) error {
	scalers, err := c.builtInScalers(ctx, deployment)
	if len(scalers) > 0 {
		return fmt.Errorf("%s is left to the HorizontalPodAutoscaler %s", deployment.Name, scalers[0].Name)
	}
	for _, rival := range rivals {
		if optsIn(deployment, rival) {
			return fmt.Errorf("%s also has the annotation %s", deployment.Name, prefix+rival)
		}
	}
	return err
}
