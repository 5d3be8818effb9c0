package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/dynamic"
	autoscalinginformers "k8s.io/client-go/informers/autoscaling/v2"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	autoscalinglisters "k8s.io/client-go/listers/autoscaling/v2"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/internal/validation"
)

// The defaults of kube-controller-manager.
const (
	defaultInterval = 15 * time.Second
	defaultWorkers  = 5
)

// Config holds a Controller's optional settings. Its functions may be called concurrently.
type Config struct {
	// Namespace and LabelSelector limit the objects of [Controller.Run]. Empty means all.
	Namespace, LabelSelector string
	// Interval is the time between two syncs of an object. Zero means 15 seconds.
	Interval time.Duration
	// Workers is the number of objects that are synced at once. Zero means 5.
	Workers int

	// Configure returns the settings that the spec has no field for, such as schedules and
	// forecasts. It is called in every sync, and must not modify the object. Nil means the zero hpa.Config.
	Configure func(*autoscalingv2.HorizontalPodAutoscaler) (hpa.Config, error)
	// Store receives the history in every sync. Nil means a ConfigMap in the object's
	// namespace, named hpa-history-<UID> and owned by the object.
	Store Store
	// OnSync receives the outcome of each sync of Run, for logs, events and metrics. Nil means
	// that errors go to client-go's log.
	OnSync func(*autoscalingv2.HorizontalPodAutoscaler, Result, error)
	// Now is the clock of the decisions. Nil means time.Now.
	Now func() time.Time
}

// A Controller scales the targets of HorizontalPodAutoscalers. It is safe for concurrent use.
type Controller struct {
	config  Config
	client  kubernetes.Interface
	dynamic dynamic.Interface
	metrics *MetricsReader
	// watchClient has no default timeout, which would end each watch.
	watchClient kubernetes.Interface
	states      stateIndex
}

// NewController makes no request. If restConfig has no Timeout, each request gets 15 seconds.
func NewController(restConfig *rest.Config, config Config) (*Controller, error) {
	var checker validation.Checker
	path := field.NewPath("Config")
	checker.NonNegative(path, "Interval", config.Interval)
	checker.NonNegative(path, "Workers", config.Workers)
	if _, err := labels.Parse(config.LabelSelector); err != nil {
		checker.Add(field.Invalid(path.Child("LabelSelector"), config.LabelSelector, err.Error()))
	}
	requestConfig, err := withClientDefaults(restConfig)
	if err := cmp.Or(err, checker.Err()); err != nil {
		return nil, err
	}
	client, clientErr := kubernetes.NewForConfig(requestConfig)
	watchClient, watchErr := kubernetes.NewForConfig(restConfig)
	dynamicClient, dynamicErr := dynamic.NewForConfig(requestConfig)
	metrics, metricsErr := NewMetricsReader(requestConfig)
	if err := cmp.Or(clientErr, watchErr, dynamicErr, metricsErr); err != nil {
		return nil, err
	}

	config.Interval, config.Workers = cmp.Or(config.Interval, defaultInterval), cmp.Or(config.Workers, defaultWorkers)
	if config.Store == nil {
		config.Store = configMapStore{client.CoreV1()}
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	return &Controller{config: config, client: client, dynamic: dynamicClient, metrics: metrics, watchClient: watchClient}, nil
}

// Run syncs every selected HorizontalPodAutoscaler and writes its status, once in each interval and
// whenever its spec changes. It returns nil once ctx is cancelled and its goroutines have ended. It
// returns an error only at the start, as when it may not list the objects.
func (c *Controller) Run(ctx context.Context) error {
	if err := c.checkAccess(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	byNamespace := cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc}
	pods := coreinformers.NewPodInformer(c.watchClient, c.config.Namespace, 0, byNamespace)
	autoscalers := autoscalinginformers.NewFilteredHorizontalPodAutoscalerInformer(c.watchClient, c.config.Namespace, 0, cache.Indexers{},
		func(options *metav1.ListOptions) { options.LabelSelector = c.config.LabelSelector })
	queue := workqueue.NewTypedDelayingQueue[cache.ObjectName]()
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	defer queue.ShutDown()
	_, handlerErr := autoscalers.AddEventHandler(newEventHandler(queue))
	if err := cmp.Or(handlerErr, pods.SetTransform(dropManagedFields)); err != nil {
		return err
	}

	goroutines.Go(func() { pods.RunWithContext(ctx) })
	goroutines.Go(func() { autoscalers.RunWithContext(ctx) })
	if !cache.WaitForCacheSync(ctx.Done(), pods.HasSynced, autoscalers.HasSynced) {
		return nil
	}
	w := worker{c, queue, autoscalinglisters.NewHorizontalPodAutoscalerLister(autoscalers.GetIndexer()), corelisters.NewPodLister(pods.GetIndexer())}
	for range c.config.Workers {
		goroutines.Go(func() { w.run(ctx) })
	}
	<-ctx.Done()
	return nil
}

// checkAccess reports an error that the informers would retry without end.
func (c *Controller) checkAccess(ctx context.Context) error {
	options := metav1.ListOptions{Limit: 1}
	_, autoscalersErr := c.client.AutoscalingV2().HorizontalPodAutoscalers(c.config.Namespace).List(ctx, options)
	_, podsErr := c.client.CoreV1().Pods(c.config.Namespace).List(ctx, options)
	return cmp.Or(autoscalersErr, podsErr)
}

func dropManagedFields(object any) (any, error) {
	if pod, ok := object.(*corev1.Pod); ok {
		pod.ManagedFields = nil
	}
	return object, nil
}

// newEventHandler ignores changes of status, so that the controller's own writes cause no sync. A deleted
// object is noticed in its next sync.
func newEventHandler(queue workqueue.TypedInterface[cache.ObjectName]) cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { queue.Add(cache.MetaObjectToName(object.(*autoscalingv2.HorizontalPodAutoscaler))) },
		UpdateFunc: func(oldObject, newObject any) {
			before, after := oldObject.(*autoscalingv2.HorizontalPodAutoscaler), newObject.(*autoscalingv2.HorizontalPodAutoscaler)
			if !equality.Semantic.DeepEqual(before.Spec, after.Spec) {
				queue.Add(cache.MetaObjectToName(after))
			}
		},
	}
}

type worker struct {
	*Controller
	queue       workqueue.TypedDelayingInterface[cache.ObjectName]
	autoscalers autoscalinglisters.HorizontalPodAutoscalerLister
	pods        corelisters.PodLister
}

func (w worker) run(ctx context.Context) {
	for {
		name, isShutDown := w.queue.Get()
		if isShutDown || ctx.Err() != nil {
			return
		}
		object, err := w.autoscalers.HorizontalPodAutoscalers(name.Namespace).Get(name.Name)
		if err != nil || object.DeletionTimestamp != nil { // a lister's only error is NotFound
			w.Forget(name.Namespace, name.Name)
		} else {
			w.reconcile(ctx, object)
		}
		if err == nil {
			w.queue.AddAfter(name, w.config.Interval)
		}
		w.queue.Done(name)
	}
}

func (w worker) reconcile(ctx context.Context, object *autoscalingv2.HorizontalPodAutoscaler) {
	result, err := w.sync(ctx, object, w.pods.Pods(object.Namespace).List)
	if !equality.Semantic.DeepEqual(result.Status, object.Status) {
		updated := object.DeepCopy()
		updated.Status = result.Status
		_, statusErr := w.client.AutoscalingV2().HorizontalPodAutoscalers(object.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
		// After a conflict, the next sync writes the status.
		if statusErr != nil && !apierrors.IsConflict(statusErr) {
			err = errors.Join(err, fmt.Errorf("writing the status: %w", statusErr))
		}
	}
	switch {
	case w.config.OnSync != nil:
		w.config.OnSync(object, result, err)
	case err != nil && ctx.Err() == nil:
		utilruntime.HandleErrorWithContext(ctx, err, "HorizontalPodAutoscaler sync failed", "object", cache.MetaObjectToName(object))
	}
}
