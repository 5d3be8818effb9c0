package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/autoscale/autoscale/vpa"
)

const (
	// maxCacheLag is how long the updater waits for the pod cache to show its last updates.
	maxCacheLag = 2 * time.Minute
	// While the webhook does not size replacements, the pause between evictions doubles within these bounds.
	minEvictionBackoff = 10 * time.Minute
	maxEvictionBackoff = 24 * time.Hour
)

// evictionBackoff stops an eviction loop when the webhook is down or not registered.
type evictionBackoff struct {
	LastEviction time.Time `json:"lastEviction,omitzero"`
	// Failures counts the consecutive rounds of evictions whose replacements were not sized.
	Failures int `json:"failures"`
}

// hasUnsizedReplacement reports whether the newest pod was created since the last eviction, without the webhook.
func (b *evictionBackoff) hasUnsizedReplacement(pods []*corev1.Pod) bool {
	newest := slices.MaxFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	_, isSized := newest.Annotations[vpa.ObservedAnnotation]
	// The tolerance covers whole-second timestamps, and an API server whose clock is a little behind.
	const clockTolerance = 10 * time.Second
	return !isSized && !b.LastEviction.IsZero() && newest.CreationTimestamp.After(b.LastEviction.Add(-clockTolerance))
}

func (b *evictionBackoff) duration() time.Duration {
	const maxDoublings = 16 // beyond maxEvictionBackoff, and far from overflow
	return min(minEvictionBackoff<<min(max(b.Failures, 0), maxDoublings), maxEvictionBackoff)
}

func (p *pass) updatePods(ctx context.Context, w *workload, state *autoscalerState) error {
	pods := w.controlledPods
	// A cache that lacks the last updates would let the plan exceed the eviction tolerance.
	isCacheStale := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		version, found := state.pendingUpdates[pod.UID]
		return found && version == pod.ResourceVersion
	})
	if len(pods) == 0 || isCacheStale && isWithin(p.now, state.updatedAt, maxCacheLag) {
		return nil
	}

	input := w.Workload
	input.Pods, input.Refusals = pods, state.Refusals
	var replicasErr error
	input.Replicas, replicasErr = p.fetchReplicas(ctx, pods)
	backoff := &state.EvictionBackoff
	isWebhookFailing := backoff.hasUnsizedReplacement(pods)
	if isWebhookFailing && isWithin(p.now, backoff.LastEviction, backoff.duration()) {
		input.WebhookRenewed = time.Unix(0, 0) // so stale that the plan has no evictions
	}
	config := p.config.Update
	if p.needsInitialHistory(state) {
		// The target may rest on a few samples. Only the bounds, which widen for that, and OOMs cause updates.
		config.MinAge = new(time.Duration(math.MaxInt64))
	}
	plan, err := vpa.PlanUpdates(p.now, input, config)
	if err != nil {
		return errors.Join(replicasErr, err)
	}
	errs := []error{replicasErr}
	if slices.ContainsFunc(plan.Kept, func(kept vpa.Kept) bool { return kept.Reason == vpa.ReasonWebhookStale }) {
		errs = append(errs, fmt.Errorf("evictions are paused for %v, because the admission webhook did not size a replacement pod", backoff.duration()))
	}

	state.Refusals, state.pendingUpdates, state.updatedAt = plan.Refusals, map[types.UID]string{}, p.now
	hasEvicted := false
	for _, update := range plan.Updates {
		isDone, err := p.applyUpdate(ctx, update, state)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s pod %s: %w", update.Action, update.Pod.Name, err))
		}
		if isDone {
			state.pendingUpdates[update.Pod.UID] = update.Pod.ResourceVersion
			hasEvicted = hasEvicted || update.Action == vpa.Evict
			p.reportUpdate(ctx, w.Autoscaler, update)
		}
	}
	if hasEvicted {
		failures := 0
		if isWebhookFailing {
			failures = backoff.Failures + 1
		}
		*backoff, state.isSaveDue = evictionBackoff{p.now, failures}, true
	}
	return errors.Join(errs...)
}

// applyUpdate reports whether it changed the pod. A pod that is gone, has changed or is protected by a budget is no error.
func (p *pass) applyUpdate(ctx context.Context, update vpa.Update, state *autoscalerState) (isDone bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if update.Action == vpa.Evict {
		err = p.evictPod(ctx, update.Pod)
		isDone = err == nil
	} else {
		isDone, err = p.resizePod(ctx, update)
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || isMissingSubresource(err) {
			state.Refusals.Add(update)
			state.isSaveDue = true
			return isDone, err
		}
	}
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) || apierrors.IsTooManyRequests(err) {
		return isDone, nil
	}
	return isDone, err
}

// isMissingSubresource reports whether err is a NotFound that names no object, as from a cluster without in-place resize.
func isMissingSubresource(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && apierrors.IsNotFound(err) && (status.ErrStatus.Details == nil || status.ErrStatus.Details.Name == "")
}

func (c *Controller) evictPod(ctx context.Context, pod *corev1.Pod) error {
	return c.clients.Kubernetes.CoreV1().Pods(pod.Namespace).EvictV1(ctx, &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	})
}

// resizePod writes the resources and then the annotations, which the resize subresource ignores.
func (c *Controller) resizePod(ctx context.Context, update vpa.Update) (isChanged bool, err error) {
	pod := update.Pod
	resized := update.Resize.Apply(pod)
	// The resource version makes the patch fail if the plan rested on a stale pod.
	current, err := c.patchPod(ctx, pod, &corev1.Pod{Spec: pod.Spec}, &corev1.Pod{Spec: resized.Spec}, "resize")
	if err != nil {
		return false, err
	}
	if len(update.Resize.RemoveAnnotations)+len(update.Resize.SetAnnotations) == 0 {
		return current.Generation != pod.Generation || current.ResourceVersion != pod.ResourceVersion, nil
	}
	before, after := &corev1.Pod{}, &corev1.Pod{}
	before.Annotations, after.Annotations = pod.Annotations, resized.Annotations
	_, err = c.patchPod(ctx, current, before, after)
	return true, err
}

// patchPod sends the difference from before to after, on condition that the pod still has its resource version.
func (c *Controller) patchPod(ctx context.Context, pod, before, after *corev1.Pod, subresources ...string) (*corev1.Pod, error) {
	after.ResourceVersion = pod.ResourceVersion
	beforeJSON, beforeErr := json.Marshal(before)
	afterJSON, afterErr := json.Marshal(after)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, err
	}
	patch, err := strategicpatch.CreateTwoWayMergePatch(beforeJSON, afterJSON, corev1.Pod{})
	if err != nil {
		return nil, err
	}
	return c.clients.Kubernetes.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, subresources...)
}

// reportUpdate logs an update, and records it as an event of the autoscaler, with upstream's reasons.
func (p *pass) reportUpdate(ctx context.Context, autoscaler *vpa.Autoscaler, update vpa.Update) {
	logger := p.config.Logger.With("autoscaler", keyOf(autoscaler).String(), "pod", update.Pod.Name)
	logger.InfoContext(ctx, "Updated a pod", "action", update.Action, "reason", update.Reason)
	reason := "InPlaceResizedByVPA"
	if update.Action == vpa.Evict {
		reason = "EvictedPod"
	}
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: autoscaler.Namespace, Name: fmt.Sprintf("%.200s.%x", update.Pod.Name, p.now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: groupVersion().String(), Kind: autoscalerKind, Namespace: autoscaler.Namespace, Name: autoscaler.Name, UID: autoscaler.UID,
		},
		Type: corev1.EventTypeNormal, Reason: reason, Message: fmt.Sprintf("%s pod %s: %s", update.Action, update.Pod.Name, update.Reason),
		Source: corev1.EventSource{Component: fieldManager}, Count: 1, FirstTimestamp: metav1.NewTime(p.now), LastTimestamp: metav1.NewTime(p.now),
	}
	_, err := withTimeout(ctx, func(ctx context.Context) (*corev1.Event, error) {
		return p.clients.Kubernetes.CoreV1().Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
	})
	if err != nil {
		logger.WarnContext(ctx, "Recording an event failed", "error", err)
	}
}
