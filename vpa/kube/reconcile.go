package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/autoscale/autoscale/vpa"
)

const (
	// historyLoadTimeout bounds one call of a [HistorySource].
	historyLoadTimeout = 2 * time.Minute
	// historyLoadBudget is for how long a pass starts such calls, so that a slow source does not delay other work.
	historyLoadBudget = 30 * time.Second
	// historyRetryInterval is the pause after one of them failed.
	historyRetryInterval = 5 * time.Minute
)

// A pass is one call of [Controller.Reconcile].
type pass struct {
	*Controller
	now     time.Time
	metrics map[types.NamespacedName]*metricsv1beta1.PodMetrics
	// checkpoints holds those that have been listed, by namespace.
	checkpoints     map[string]checkpointList
	historyLoadTime time.Duration
}

// A workload is what a pass knows of one autoscaler.
type workload struct {
	// Workload's Autoscaler is a copy, and its Pods are all that the target controls.
	vpa.Workload
	decodeErr error
	// controlledPods are those for which no other autoscaler takes precedence.
	controlledPods []*corev1.Pod
	queuedOOMs     []podOOMs
}

// Reconcile runs one pass over all autoscalers: it records usage, publishes recommendations, updates
// pods and saves the checkpoints that are due. An error in one autoscaler does not stop the others.
// [Controller.Start] must have returned.
func (c *Controller) Reconcile(ctx context.Context, now time.Time) error {
	if err := c.caches.checkSynced(); err != nil {
		return err
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	workloads := c.listWorkloads()
	c.dropDeletedStates(workloads)
	if len(workloads) == 0 {
		return nil
	}
	p := &pass{Controller: c, now: now, checkpoints: map[string]checkpointList{}}
	errs := []error{p.fetchMetrics(ctx)}
	for _, w := range workloads {
		if ctx.Err() != nil {
			return errors.Join(append(errs, context.Cause(ctx))...)
		}
		if err := p.reconcileWorkload(ctx, w); err != nil {
			errs = append(errs, fmt.Errorf("autoscaler %s: %w", keyOf(w.Autoscaler), err))
		}
	}
	return errors.Join(errs...)
}

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// listWorkloads returns those that the recommender serves, in order of namespace and name.
func (c *Controller) listWorkloads() []*workload {
	var all []*workload
	queuedOOMs := c.ooms.drain()
	for _, namespace := range c.caches.autoscalers.GetIndexer().ListIndexFuncValues(cache.NamespaceIndex) {
		all = slices.AppendSeq(all, maps.Values(c.groupByAutoscaler(namespace, queuedOOMs[namespace])))
	}
	all = slices.DeleteFunc(all, func(w *workload) bool { return !c.recommender.Serves(w.Autoscaler) })
	slices.SortFunc(all, func(a, b *workload) int {
		return cmp.Or(cmp.Compare(a.Autoscaler.Namespace, b.Autoscaler.Namespace), cmp.Compare(a.Autoscaler.Name, b.Autoscaler.Name))
	})
	return all
}

// groupByAutoscaler returns a namespace's workloads by the name of their autoscaler.
func (c *Controller) groupByAutoscaler(namespace string, queuedOOMs []podOOMs) map[string]*workload {
	autoscalers := listCached[cachedAutoscaler](c.caches.autoscalers, namespace)
	shared := vpa.Workload{
		LimitRanges: listCached[corev1.LimitRange](c.caches.limitRanges, namespace),
		Budgets:     listCached[policyv1.PodDisruptionBudget](c.caches.budgets, namespace),
		HPAs:        listCached[autoscalingv2.HorizontalPodAutoscaler](c.caches.hpas, namespace),
	}
	workloads := map[string]*workload{}
	for _, cached := range autoscalers {
		w := &workload{Workload: shared, decodeErr: cached.decodeErr}
		w.Autoscaler = cached.DeepCopy()
		workloads[cached.Name] = w
	}
	index := newTargetIndex(autoscalers)
	for _, pod := range listCached[corev1.Pod](c.caches.pods, namespace) {
		matching, controlling := index.match(pod, c.caches.getOwner)
		for _, autoscaler := range matching {
			w := workloads[autoscaler.Name]
			w.Pods = append(w.Pods, pod)
			if autoscaler == controlling {
				w.controlledPods = append(w.controlledPods, pod)
			}
		}
	}
	for _, entry := range queuedOOMs {
		matching, _ := index.match(entry.pod, c.caches.getOwner)
		for _, autoscaler := range matching {
			w := workloads[autoscaler.Name]
			w.queuedOOMs = append(w.queuedOOMs, entry)
		}
	}
	return workloads
}

// dropDeletedStates also drops the state of an autoscaler that was recreated or selects another recommender.
func (c *Controller) dropDeletedStates(workloads []*workload) {
	uids := map[types.NamespacedName]types.UID{}
	for _, w := range workloads {
		uids[keyOf(w.Autoscaler)] = w.Autoscaler.UID
	}
	maps.DeleteFunc(c.states, func(key types.NamespacedName, state *autoscalerState) bool {
		uid, found := uids[key]
		return !found || uid != state.uid
	})
}

func (p *pass) fetchMetrics(ctx context.Context) error {
	list, err := withTimeout(ctx, func(ctx context.Context) (*metricsv1beta1.PodMetricsList, error) {
		return p.clients.Metrics.PodMetricses(p.config.Namespace).List(ctx, metav1.ListOptions{})
	})
	if err != nil {
		return fmt.Errorf("list pod metrics: %w", err)
	}
	p.metrics = make(map[types.NamespacedName]*metricsv1beta1.PodMetrics, len(list.Items))
	for i := range list.Items {
		p.metrics[keyOf(&list.Items[i])] = &list.Items[i]
	}
	return nil
}

func (p *pass) reconcileWorkload(ctx context.Context, w *workload) error {
	if err := w.validate(); err != nil {
		return errors.Join(err, p.publishStatus(ctx, w, statusInput{specErr: err}))
	}
	state, restoreErr := p.loadState(ctx, w.Autoscaler)
	if state == nil {
		return restoreErr
	}
	isDeferred, loadErr := p.loadInitialHistory(ctx, w.Autoscaler, state)
	recordErr := p.recordUsage(w, state.history)
	result := p.recommender.RecommendAll(state.history, []vpa.Workload{w.Workload})[0]
	if isDeferred {
		// New pods must not be sized from a few samples while the real history is about to arrive.
		result.Recommendation = vpa.Recommendation{Reason: vpa.ReasonNoSamples}
	}
	input := statusInput{recommendation: result.Recommendation, isLoadingHistory: p.needsInitialHistory(state)}
	err := cmp.Or(result.Err, p.publishStatus(ctx, w, input))
	// The webhook sizes replacements from the published status, so updates depend on that write.
	if err == nil && !p.config.RecommendOnly {
		err = p.updatePods(ctx, w, state)
	}
	var saveErr error
	if state.isSaveDue || !isWithin(p.now, state.savedAt, p.config.CheckpointInterval) {
		saveErr = p.saveState(ctx, state, p.now)
	}
	return errors.Join(restoreErr, loadErr, recordErr, err, saveErr)
}

// isWithin reports whether now is less than period after start. A start in the future comes from a
// wrong clock, and counts only if it is less than period ahead.
func isWithin(now, start time.Time, period time.Duration) bool { return now.Sub(start).Abs() < period }

func (w *workload) validate() error {
	if w.decodeErr == nil && w.Autoscaler.Spec.TargetRef == nil {
		return errors.New("spec.targetRef: required")
	}
	return cmp.Or(w.decodeErr, w.Autoscaler.Validate())
}

func (p *pass) needsInitialHistory(state *autoscalerState) bool {
	return p.config.HistorySource != nil && !state.HasInitialHistory
}

// loadInitialHistory reports whether the first attempt is left to a later pass.
func (p *pass) loadInitialHistory(ctx context.Context, autoscaler *vpa.Autoscaler, state *autoscalerState) (isDeferred bool, err error) {
	if !p.needsInitialHistory(state) || isWithin(p.now, state.historyFailedAt, historyRetryInterval) {
		return false, nil
	}
	if p.historyLoadTime >= historyLoadBudget {
		return state.historyFailedAt.IsZero(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, historyLoadTimeout)
	defer cancel()
	began := time.Now()
	err = cmp.Or(state.history.Configure(autoscaler), p.config.HistorySource.LoadHistory(ctx, state.history, autoscaler, p.now))
	p.historyLoadTime += time.Since(began)
	if err != nil {
		state.historyFailedAt = p.now
		return false, fmt.Errorf("load initial history: %w", err)
	}
	state.HasInitialHistory, state.isSaveDue = true, true
	return false, nil
}

func (p *pass) recordUsage(w *workload, history *vpa.History) error {
	if err := history.Configure(w.Autoscaler); err != nil {
		return err
	}
	// These come first, because a pod's status shows its newest OOM.
	recorder := usageRecorder{history: history, autoscaler: w.Autoscaler, now: p.now}
	for _, entry := range w.queuedOOMs {
		recorder.addOOMs(entry.pod.Name, entry.ooms)
	}
	var metrics []metricsv1beta1.PodMetrics
	for _, pod := range w.Pods {
		if usage := p.metrics[keyOf(pod)]; usage != nil {
			metrics = append(metrics, *usage)
		}
	}
	return errors.Join(append(recorder.errs, RecordUsage(history, w.Autoscaler, w.Pods, metrics, p.now))...)
}
