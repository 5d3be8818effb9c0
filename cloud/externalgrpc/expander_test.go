package externalgrpc_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/externalgrpc"
	"github.com/autoscale/autoscale/nodegroup/expander"
)

func serveExpander(t testing.TB, choose expander.Expander, config externalgrpc.ExpanderServerConfig) *grpc.ClientConn {
	server := must(externalgrpc.NewServer(plaintext))
	require.NoError(t, externalgrpc.RegisterExpander(server, choose, config))
	return dial(t, listen(t, server), plaintext)
}

// choiceRequest offers a large and a small group, with pods and templates in the given fields.
func choiceRequest(pods, templates uint64) []byte {
	one, two := field(pods, must(pod("one", "1").Marshal())), field(pods, must(pod("two", "500m").Marshal()))
	return message(
		field(1, field(1, "small"), number(2, 1), field(3, "debug"), one, two),
		field(1, field(1, "large"), number(2, 2), one),
		entry(templates, "small", must(template(2).Marshal())),
		entry(templates, "large", must(template(16).Marshal())))
}

func TestTheExpanderServerReadsBothGenerations(t *testing.T) {
	seen := make(chan []expander.Option, 1)
	conn := serveExpander(t, func(options []expander.Option) []expander.Option {
		seen <- options
		return expander.LeastWaste(options)
	}, externalgrpc.ExpanderServerConfig{HourlyPrice: func(_ string, node *corev1.Node) *float64 {
		return new(float64(node.Status.Capacity.Cpu().Value()))
	}})
	for name, request := range map[string][]byte{"legacy": choiceRequest(4, 2), "current": choiceRequest(5, 3)} {
		assert.Equal(t, field(1, field(1, "small"), number(2, 1)), must(invoke(t, conn, expanderPath, request)), name)
		options := <-seen
		assert.Equal(t, "large", options[0].Group, "they arrive in order of group")
		small := options[1]
		assert.Equal(t, "two", small.Pods[1].Name)
		small.Pods, small.Template = nil, nil
		assert.Equal(t, expander.Option{
			Group: "small", Nodes: 1, HourlyPrice: new(2.0),
			Requested: binpack.Amounts{MilliCPU: 1500}, Allocatable: binpack.Amounts{MilliCPU: 2000, Memory: 8 << 30},
		}, small)
	}
	for _, request := range [][]byte{field(1, field(5, "\xff")), message(field(1, field(1, "a")), entry(3, "a", "\xff"))} {
		_, err := invoke(t, conn, expanderPath, request)
		assert.Equal(t, codes.InvalidArgument, status.Code(err))
	}
}

func TestTheExpanderClientOnTheWire(t *testing.T) {
	p := newPeer(t)
	client := must(externalgrpc.NewExpander(p.conn, externalgrpc.ExpanderConfig{Timeout: patience}))
	options := []expander.Option{{Group: "a", Nodes: 3, Template: template(2), Pods: []*corev1.Pod{pod("p", "1")}}, {Group: "b", Nodes: 1}}
	named := func(group string) []byte { return field(1, field(1, group), number(2, 77)) }

	p.answer("BestOptions", named("unknown"), named("b"), named("a"), named("b"))
	assert.Equal(t, []expander.Option{options[1], options[0]}, must(client.Choose(t.Context(), options)))
	encodedPod, node := must(options[0].Pods[0].Marshal()), must(options[0].Template.Marshal())
	assert.Equal(t, [][]byte{message(
		field(1, field(1, "a"), number(2, 3), field(4, encodedPod), field(5, encodedPod)), field(1, field(1, "b"), number(2, 1)),
		entry(2, "a", node), entry(3, "a", node),
	)}, p.take("BestOptions"))

	p.answer("BestOptions")
	assert.Empty(t, must(client.Choose(t.Context(), options)))
	p.answer("BestOptions", named("unknown"))
	_, err := client.Choose(t.Context(), options)
	assert.ErrorContains(t, err, `"unknown", which was not offered`)
	_, err = client.Choose(t.Context(), []expander.Option{{Pods: []*corev1.Pod{nil}}})
	assert.ErrorIs(t, err, cloud.Invalid)
}

// manyOptions has the same 1,000 pods of 1 KiB in each.
func manyOptions(count int) []expander.Option {
	var pods []*corev1.Pod
	for i := range 1000 {
		pods = append(pods, pod(fmt.Sprint(i, strings.Repeat("x", 1<<10)), "1"))
	}
	var options []expander.Option
	for i := range count {
		options = append(options, expander.Option{Group: fmt.Sprint(i), Nodes: 1000, Template: template(int64(i + 1)), Pods: pods})
	}
	return options
}

func leastWasteClient(t testing.TB) *externalgrpc.Expander {
	conn := serveExpander(t, expander.LeastWaste, externalgrpc.ExpanderServerConfig{})
	return must(externalgrpc.NewExpander(conn, externalgrpc.ExpanderConfig{Timeout: patience}))
}

func TestARequestPastTheDefaultLimitOfGRPC(t *testing.T) {
	chosen := must(leastWasteClient(t).Choose(t.Context(), manyOptions(5)))
	require.Len(t, chosen, 1)
	assert.Equal(t, "0", chosen[0].Group)
}

func BenchmarkChoose(b *testing.B) {
	client, options := leastWasteClient(b), manyOptions(20)
	for b.Loop() {
		must(client.Choose(b.Context(), options))
	}
}

func FuzzTheExpanderServer(f *testing.F) {
	f.Add(choiceRequest(4, 2))
	f.Add(choiceRequest(5, 3))
	conn := serveExpander(f, expander.Chain(expander.LeastWaste, expander.Price), externalgrpc.ExpanderServerConfig{})
	f.Fuzz(func(t *testing.T, request []byte) {
		_, err := invoke(t, conn, expanderPath, request)
		assert.Contains(t, []codes.Code{codes.OK, codes.InvalidArgument, codes.Internal}, status.Code(err))
	})
}
