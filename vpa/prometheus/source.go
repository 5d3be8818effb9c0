package prometheus

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"

	"github.com/autoscale/autoscale/vpa"
)

var errNoSource = errors.New("source: required; create it with New")

// A Source reads usage from one Prometheus server. Create it with [New]. It is safe for concurrent use.
type Source struct {
	api    prometheusv1.API
	config Config
}

// A Sample is one container's usage of one resource at one time.
type Sample struct {
	// Workload is the name of the pod's topmost controller, or of the pod if it has none.
	Workload       string
	Pod, Container string
	Resource       vpa.Resource
	Time           time.Time
	// Amount is in millicores or bytes.
	Amount int64
}

// New returns a source for the server at address, such as http://prometheus.monitoring:9090. The
// address may have a path prefix, and a user and password for basic authentication. New sends no request.
func New(address string, config Config) (*Source, error) {
	// The error omits the address, because it may contain a password.
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return nil, errors.New("address: must be a URL that starts with http:// or https://")
	}
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, err
	}
	client, err := api.NewClient(api.Config{Address: address, Client: config.HTTPClient})
	if err != nil {
		return nil, err
	}
	if config.BearerToken != "" {
		client = bearerClient{client, config.BearerToken}
	}
	return &Source{api: prometheusv1.NewAPI(client), config: config}, nil
}

// bearerClient sets the header on the request rather than in the transport, so that net/http
// removes it on a redirect to another host.
type bearerClient struct {
	api.Client
	token string
}

func (c bearerClient) Do(ctx context.Context, request *http.Request) (*http.Response, []byte, error) {
	request.Header.Set("Authorization", "Bearer "+c.token)
	return c.Client.Do(ctx, request)
}

// LoadHistory adds the usage of the pods of the autoscaler's target, up to now, to history. Pod names
// are the [vpa.ContainerID.Pod]. A target without recorded usage is not an error.
//
// After an error, some samples may have been added. Calling it again counts each sample once.
func (s *Source) LoadHistory(ctx context.Context, history *vpa.History, autoscaler *vpa.Autoscaler, now time.Time) error {
	switch {
	case history == nil:
		return errors.New("history: required")
	case autoscaler == nil:
		return errors.New("autoscaler: required")
	case autoscaler.Spec.TargetRef == nil || autoscaler.Spec.TargetRef.Name == "":
		return errors.New("spec.targetRef.name: required")
	}
	target := owner{kind: autoscaler.Spec.TargetRef.Kind, name: autoscaler.Spec.TargetRef.Name}
	owners, err := s.fetchOwners(ctx, autoscaler.Namespace, now)
	if err != nil {
		return err
	}
	podPattern, otherPods := owners.selectPods(target)
	return s.streamSamples(ctx, owners, podPattern, now, func(sample Sample) error {
		if otherPods[sample.Pod] {
			return nil
		}
		id := vpa.ContainerID{Namespace: autoscaler.Namespace, Autoscaler: autoscaler.Name, Pod: sample.Pod, Container: sample.Container}
		if err := history.AddOne(id, sample.Resource, sample.Time, sample.Amount); !errors.Is(err, vpa.ErrStale) {
			return err
		}
		return nil
	})
}

// ReadUsage calls handle for each sample of every pod in a namespace up to now, oldest first. It
// stops at the first error of handle, and returns it. An empty namespace means "default".
func (s *Source) ReadUsage(ctx context.Context, namespace string, now time.Time, handle func(Sample) error) error {
	if handle == nil {
		return errors.New("handle: required")
	}
	owners, err := s.fetchOwners(ctx, namespace, now)
	if err != nil {
		return err
	}
	return s.streamSamples(ctx, owners, ".+", now, handle)
}

// ListNamespaces returns the sorted namespaces that have usage metrics within [Config.Lookback] of now.
func (s *Source) ListNamespaces(ctx context.Context, now time.Time) ([]string, error) {
	if s == nil || s.api == nil {
		return nil, errNoSource
	}
	selectors := []string{s.formatSelector(s.config.CPUMetric), s.formatSelector(s.config.MemoryMetric)}
	values, warnings, _, err := s.api.LabelValues(ctx, s.config.NamespaceLabel, selectors, now.Add(-s.config.Lookback), now)
	if err := checkResponse(warnings, err); err != nil {
		return nil, fmt.Errorf("list namespaces: %w", err)
	}
	var namespaces []string
	for _, value := range values {
		if value != "" {
			namespaces = append(namespaces, string(value))
		}
	}
	slices.Sort(namespaces)
	return namespaces, nil
}

// checkResponse treats a warning as an error. Servers warn of partial results, and a recommendation
// from those could be too low.
func checkResponse(warnings prometheusv1.Warnings, err error) error {
	if apiErr, ok := errors.AsType[*prometheusv1.Error](err); ok && apiErr.Detail != "" {
		return fmt.Errorf("%w: %.200q", err, apiErr.Detail)
	}
	if err == nil && len(warnings) > 0 {
		return fmt.Errorf("the result may be incomplete: the server warned %q", warnings[0])
	}
	return err
}
