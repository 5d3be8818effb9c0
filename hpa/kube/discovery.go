package kube

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	customclient "k8s.io/metrics/pkg/client/custom_metrics"
)

const (
	// defaultRequestTimeout keeps an unresponsive metrics adapter from occupying a worker.
	defaultRequestTimeout = 15 * time.Second
	// minInvalidationInterval keeps one misconfigured object from causing a discovery in every sync.
	minInvalidationInterval = 10 * time.Second
)

// withClientDefaults returns a copy of config with a timeout and, unless it sets one, no
// client-side rate limit. client-go's default of 5 requests a second suffices for only 75 objects.
func withClientDefaults(config *rest.Config) (*rest.Config, error) {
	if config == nil {
		return nil, errors.New("restConfig is nil")
	}
	config = rest.CopyConfig(config)
	config.Timeout = cmp.Or(config.Timeout, defaultRequestTimeout)
	config.QPS = cmp.Or(config.QPS, -1)
	return config, nil
}

// A discoveryCache holds the served kinds, and the version of the custom metrics API.
type discoveryCache struct {
	mapper        *restmapper.DeferredDiscoveryRESTMapper
	customMetrics customclient.AvailableAPIsGetter

	mutex           sync.Mutex
	lastInvalidated time.Time
}

func newDiscoveryCache(config *rest.Config) (*discoveryCache, error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	return &discoveryCache{
		mapper:        restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client)),
		customMetrics: customclient.NewAvailableAPIsGetter(client),
	}, nil
}

// invalidate is called after a failure that a newly installed kind or adapter could fix.
func (c *discoveryCache) invalidate() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if time.Since(c.lastInvalidated) >= minInvalidationInterval {
		c.lastInvalidated = time.Now()
		c.mapper.Reset()
		c.customMetrics.Invalidate()
	}
}
