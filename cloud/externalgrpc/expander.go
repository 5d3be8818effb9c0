package externalgrpc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/externalgrpc/internal/wire"
	"github.com/autoscale/autoscale/nodegroup/expander"
)

// ExpanderConfig holds the optional settings of an expander's client.
type ExpanderConfig struct {
	// Timeout bounds each call. The default is Cluster Autoscaler's, 5 seconds.
	Timeout time.Duration
}

// Expander is the client of a gRPC expander. It is safe for concurrent use.
type Expander struct{ endpoint endpoint }

// NewExpander returns the client for the expander at the other end of conn.
func NewExpander(conn grpc.ClientConnInterface, config ExpanderConfig) (*Expander, error) {
	e, err := newEndpoint(conn, wire.Expander, config.Timeout, 5*time.Second)
	if err != nil {
		return nil, err
	}
	return &Expander{e}, nil
}

// Choose returns the options that the expander names, in its order. None is an answer: buy nothing.
// An answer that names only groups that were not offered is an error. After an error, Cluster
// Autoscaler goes on with all the options; that choice is the caller's.
func (e *Expander) Choose(ctx context.Context, options []expander.Option) ([]expander.Option, error) {
	if len(options) == 0 {
		return nil, nil
	}
	request, err := encodeOptions(options)
	if err != nil {
		return nil, err
	}
	choice, err := call(ctx, e.endpoint, wire.BestOptions, request)
	if err != nil {
		return nil, err
	}
	offered := map[string]expander.Option{}
	for _, option := range options {
		offered[option.Group] = option
	}
	var chosen []expander.Option
	for _, named := range choice.GetOptions() {
		if option, ok := offered[named.GetGroup()]; ok {
			chosen = append(chosen, option)
			delete(offered, option.Group)
		}
	}
	if len(chosen) == 0 && len(choice.GetOptions()) > 0 {
		return nil, cloud.Errorf(cloud.Other, "the expander chose %.100q, which was not offered", choice.GetOptions()[0].GetGroup())
	}
	return chosen, nil
}

func encodeOptions(options []expander.Option) (*wire.ChoiceRequest, error) {
	templates := map[string][]byte{}
	request := &wire.ChoiceRequest{Templates: templates, LegacyTemplates: templates}
	// Most pods are in most options.
	encoded := map[*corev1.Pod][]byte{}
	var err error
	for i, option := range options {
		pods := make([][]byte, len(option.Pods))
		for j, pod := range option.Pods {
			if pod == nil {
				return nil, cloud.Errorf(cloud.Invalid, "options[%d].Pods[%d]: required", i, j)
			}
			if encoded[pod] == nil {
				if encoded[pod], err = pod.Marshal(); err != nil {
					return nil, cloud.Errorf(cloud.Invalid, "options[%d].Pods[%d]: %w", i, j, err)
				}
			}
			pods[j] = encoded[pod]
		}
		if option.Template != nil {
			if templates[option.Group], err = option.Template.Marshal(); err != nil {
				return nil, cloud.Errorf(cloud.Invalid, "options[%d].Template: %w", i, err)
			}
		}
		request.Options = append(request.Options, &wire.Option{Group: option.Group, Nodes: int32Of(option.Nodes), Pods: pods, LegacyPods: pods})
	}
	return request, nil
}

// ExpanderServerConfig holds the optional settings of an expander's server.
type ExpanderServerConfig struct {
	// HourlyPrice gives the options their prices, which the protocol does not carry. It may return nil.
	HourlyPrice func(group string, template *corev1.Node) *float64
}

// RegisterExpander has a server offer an expander to Cluster Autoscaler, whose client needs the
// mode [ServerOnly]. Neither choose nor config.HourlyPrice is called concurrently.
func RegisterExpander(registrar grpc.ServiceRegistrar, choose expander.Expander, config ExpanderServerConfig) error {
	switch {
	case registrar == nil:
		return cloud.Errorf(cloud.Invalid, "registrar: required")
	case choose == nil:
		return cloud.Errorf(cloud.Invalid, "choose: required")
	}
	var mu sync.Mutex
	answer := func(_ context.Context, request *wire.ChoiceRequest) (*wire.Choice, error) {
		options, err := decodeOptions(request)
		if err != nil || len(options) == 0 {
			return &wire.Choice{}, toStatus(err)
		}
		mu.Lock()
		defer mu.Unlock()
		if config.HourlyPrice != nil {
			for i, option := range options {
				options[i].HourlyPrice = config.HourlyPrice(option.Group, option.Template)
			}
		}
		// Clients read only the groups, and old ones take no more than 4 MiB, so the pods stay here.
		choice := &wire.Choice{}
		for _, option := range choose(options) {
			choice.Options = append(choice.Options, &wire.Option{Group: option.Group, Nodes: int32Of(option.Nodes)})
		}
		return choice, nil
	}
	registrar.RegisterService(&grpc.ServiceDesc{ServiceName: wire.Expander, Methods: []grpc.MethodDesc{wire.BestOptions.Handle(answer)}}, nil)
	return nil
}

func decodeOptions(request *wire.ChoiceRequest) ([]expander.Option, error) {
	type decodedPod struct {
		pod      *corev1.Pod
		requests binpack.Amounts
	}
	decoded := map[string]decodedPod{}
	var options []expander.Option
	for _, in := range request.GetOptions() {
		group := in.GetGroup()
		template, err := decodeNode(newer(request.GetTemplates()[group], request.GetLegacyTemplates()[group]))
		if err != nil {
			return nil, fmt.Errorf("group %q: %w", group, err)
		}
		option := expander.Option{
			Group: group, Nodes: int(in.GetNodes()), Template: template, Allocatable: binpack.AmountsFromList(template.Status.Allocatable),
		}
		for _, encoded := range newer(in.GetPods(), in.GetLegacyPods()) {
			known, ok := decoded[string(encoded)]
			if !ok {
				pod, err := decodePod(encoded)
				if err != nil {
					return nil, fmt.Errorf("group %q: %w", group, err)
				}
				known = decodedPod{pod, binpack.AmountsFromList(podRequests(pod))}
				decoded[string(encoded)] = known
			}
			option.Pods, option.Requested = append(option.Pods, known.pod), option.Requested.Add(known.requests)
		}
		options = append(options, option)
	}
	slices.SortStableFunc(options, func(a, b expander.Option) int { return cmp.Compare(a.Group, b.Group) })
	return options, nil
}

func podRequests(pod *corev1.Pod) corev1.ResourceList {
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
}
