package kubescheduler

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// cycle is one pod's scheduling cycle. It holds for any node until the snapshot changes.
type cycle struct {
	runner   *runner
	original *corev1.Pod
	pod      *corev1.Pod // admitted
	state    fwk.CycleState

	// What the stages before Filter decided.
	status     *fwk.Status
	candidates *fwk.PreFilterResult
	narrowedBy sets.Set[string]
}

// begin runs PreEnqueue and PreFilter.
func (r *runner) begin(ctx context.Context, original, admitted *corev1.Pod) *cycle {
	c := &cycle{runner: r, original: original, pod: admitted, state: framework.NewCycleState()}
	for _, plugin := range r.framework.PreEnqueuePlugins() {
		if status := plugin.PreEnqueue(ctx, c.pod); !status.IsSuccess() {
			c.status = status.WithPlugin(plugin.Name())
			return c
		}
	}
	c.candidates, c.status, c.narrowedBy = r.framework.RunPreFilterPlugins(ctx, c.state, c.pod)
	return c
}

// filter returns nil, a *Refusal, or the context's error.
func (c *cycle) filter(ctx context.Context, node *host) error {
	status := c.status
	if !c.candidates.AllNodes() && !c.candidates.NodeNames.Has(node.name()) {
		status = fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "PreFilter left the node out").
			WithPlugin(strings.Join(sets.List(c.narrowedBy), ","))
	}
	if status.IsSuccess() {
		status = c.runFilters(ctx, node)
	}
	// A canceled plugin stops counting pods without saying so, and may then accept.
	if err := ctx.Err(); err != nil {
		return err
	}
	return c.newRefusal(status, node)
}

func (c *cycle) runFilters(ctx context.Context, node *host) *fwk.Status {
	return c.runner.framework.RunFilterPluginsWithNominatedPods(ctx, c.state, c.pod, node.info)
}

// reserve lets the plugins take what the pod needs, such as its volumes.
func (c *cycle) reserve(ctx context.Context, node *host) error {
	status := c.runner.framework.RunReservePluginsReserve(ctx, c.state, c.pod, node.name())
	if !status.IsSuccess() {
		c.runner.framework.RunReservePluginsUnreserve(ctx, c.state, c.pod, node.name())
	}
	return c.newRefusal(status, node)
}

func (c *cycle) newRefusal(status *fwk.Status, node *host) error {
	if status.IsSuccess() {
		return nil
	}
	return &Refusal{Pod: c.original, Node: node.name(), Plugin: status.Plugin(), Message: status.Message()}
}
