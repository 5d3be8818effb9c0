package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"

	"github.com/autoscale/autoscale/internal/validation"
	"github.com/autoscale/autoscale/vpa"
)

const (
	// requestTimeout bounds each API request, and the final save.
	requestTimeout = 30 * time.Second
	// client-go's default of 5 requests a second would allow only 300 status writes a minute.
	defaultQPS   = 50
	defaultBurst = 100
)

// Config tunes a [Controller]. Its zero value serves the default recommender's autoscalers in all namespaces.
type Config struct {
	// Namespace limits the controller to one namespace.
	Namespace string

	History vpa.HistoryConfig
	// Recommender's Name selects the autoscalers. The controller ignores all others.
	Recommender vpa.RecommenderConfig
	// Update applies to each autoscaler. The webhook uses its Size.
	Update vpa.UpdateConfig
	// RecommendOnly turns off the updater.
	RecommendOnly bool
	// HistorySource, if set, supplies the initial history of each autoscaler that has no checkpoint.
	HistorySource HistorySource

	// Interval is the pause between two passes of [Controller.Run]. The default is a minute.
	Interval time.Duration
	// CheckpointInterval is how often each autoscaler's history is saved. The default is 10 minutes.
	CheckpointInterval time.Duration
	// Logger receives each update, and the errors of Run and of the webhook. The default is slog.Default().
	Logger *slog.Logger
}

// A HistorySource supplies usage from before the controller saw an autoscaler, for example from Prometheus.
type HistorySource interface {
	// LoadHistory adds the usage of the autoscaler's pods up to now to history, with pod names as
	// [vpa.ContainerID.Pod]. It should ignore [vpa.ErrStale]. After an error it is called again
	// later, and samples that it adds twice count once.
	LoadHistory(ctx context.Context, history *vpa.History, autoscaler *vpa.Autoscaler, now time.Time) error
}

// Clients are the API clients that a [Controller] uses. All are required.
type Clients struct {
	Kubernetes kubernetes.Interface
	Dynamic    dynamic.Interface
	Metrics    metricsclient.PodMetricsesGetter
}

// A Controller is a Vertical Pod Autoscaler. It is safe for concurrent use.
type Controller struct {
	config      Config
	clients     Clients
	mapper      meta.ResettableRESTMapper
	recommender *vpa.Recommender
	caches      *caches
	ooms        *oomQueue

	// mutex serializes passes, and guards states.
	mutex  sync.Mutex
	states map[types.NamespacedName]*autoscalerState
}

// New returns a controller for the cluster of restConfig. It sends no request.
func New(restConfig *rest.Config, config Config) (*Controller, error) {
	if restConfig == nil {
		return nil, errors.New("restConfig: required")
	}
	restConfig = rest.CopyConfig(restConfig)
	if restConfig.QPS == 0 {
		restConfig.QPS, restConfig.Burst = defaultQPS, defaultBurst
	}
	kubernetesClient, kubernetesErr := kubernetes.NewForConfig(restConfig)
	dynamicClient, dynamicErr := dynamic.NewForConfig(restConfig)
	metricsClient, metricsErr := metricsclient.NewForConfig(restConfig)
	if err := cmp.Or(kubernetesErr, dynamicErr, metricsErr); err != nil {
		return nil, err
	}
	return NewForClients(Clients{kubernetesClient, dynamicClient, metricsClient}, config)
}

// NewForClients is [New] for clients that you already have, or for fakes.
func NewForClients(clients Clients, config Config) (*Controller, error) {
	if clients.Kubernetes == nil || clients.Dynamic == nil || clients.Metrics == nil {
		return nil, errors.New("clients: Kubernetes, Dynamic and Metrics are required")
	}
	var checker validation.Checker
	checker.NonNegative(field.NewPath("Config"), "Interval", config.Interval)
	checker.NonNegative(field.NewPath("Config"), "CheckpointInterval", config.CheckpointInterval)
	recommender, recommenderErr := vpa.NewRecommender(config.Recommender)
	_, historyErr := vpa.NewHistory(config.History)
	if err := errors.Join(checker.Err(), recommenderErr, historyErr, config.Update.Validate()); err != nil {
		return nil, err
	}
	config.Interval = cmp.Or(config.Interval, time.Minute)
	config.CheckpointInterval = cmp.Or(config.CheckpointInterval, 10*time.Minute)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	c := &Controller{
		config:      config,
		clients:     clients,
		mapper:      restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(clients.Kubernetes.Discovery())),
		recommender: recommender,
		ooms:        &oomQueue{},
		states:      map[types.NamespacedName]*autoscalerState{},
	}
	var err error
	c.caches, err = newCaches(clients, config.Namespace)
	if err != nil {
		return nil, err
	}
	return c, c.ooms.watch(c.caches)
}

// Start starts the watches, which run until the ctx of its first call ends, and waits for their
// initial lists. It fails if a permission or a CustomResourceDefinition is missing.
func (c *Controller) Start(ctx context.Context) error { return c.caches.start(ctx) }

// Run calls [Controller.Start], and then [Controller.Reconcile] in every interval, logging its
// errors. When ctx ends it saves all histories and returns the result of that.
func (c *Controller) Run(ctx context.Context) error {
	if err := c.Start(ctx); err != nil {
		return err
	}
	for ctx.Err() == nil {
		if err := c.Reconcile(ctx, time.Now()); err != nil && ctx.Err() == nil {
			c.config.Logger.ErrorContext(ctx, "Reconciling VerticalPodAutoscalers failed", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(c.config.Interval):
		}
	}
	saveCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return c.saveAll(saveCtx, time.Now())
}

func (c *Controller) saveAll(ctx context.Context, now time.Time) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var errs []error
	for key, state := range c.states {
		if err := c.saveState(ctx, state, now); err != nil {
			errs = append(errs, fmt.Errorf("autoscaler %s: %w", key, err))
		}
	}
	return errors.Join(errs...)
}

// withTimeout sends one API request.
func withTimeout[T any](ctx context.Context, send func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return send(ctx)
}
