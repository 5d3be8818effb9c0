package nodegroup_test

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// closedLoop runs the planner and the actuator on a simulated cluster. Its methods fail the test on an error.
type closedLoop struct {
	*simulator.Cluster
	t          require.TestingT
	autoscaler *simulator.NodeGroupAutoscaler
	// stepper is autoscaler, unless editObservations has replaced it.
	stepper  simulator.Autoscaler
	lastPlan *nodegroup.Plan
}

func newClosedLoop(t require.TestingT, config nodegroup.Config) *closedLoop {
	return newClosedLoopOn(t, simulator.Config{Tick: time.Minute}, config)
}

func newClosedLoopOn(t require.TestingT, clusterConfig simulator.Config, config nodegroup.Config) *closedLoop {
	cluster, err := simulator.New(clusterConfig)
	require.NoError(t, err)
	loop := &closedLoop{Cluster: cluster, t: t}
	loop.configure(config)
	return loop
}

// configure replaces the autoscaler with one that has config and no state.
func (l *closedLoop) configure(config nodegroup.Config) {
	autoscaler, err := simulator.NewNodeGroupAutoscaler(l.Cluster, config, actuator.Config{})
	require.NoError(l.t, err)
	autoscaler.OnStep = func(result actuator.Result, _ error) { l.lastPlan = result.Plan }
	l.autoscaler, l.stepper = autoscaler, autoscaler
}

// editObservations replaces the autoscaler with one that calls edit on each observation before it plans.
func (l *closedLoop) editObservations(config nodegroup.Config, edit func(*nodegroup.Planner, *nodegroup.Observation, nodegroup.State)) {
	planner, err := nodegroup.New(config)
	require.NoError(l.t, err)
	provider, err := cloud.NewProvider(l.Cloud())
	require.NoError(l.t, err)
	store := &actuator.MemoryStore{}
	executor, err := actuator.New(planner, provider, l.Cluster, store, l.Now, actuator.Config{})
	require.NoError(l.t, err)
	observe := func(ctx context.Context) (nodegroup.Observation, error) {
		observation, err := l.Observe(ctx)
		require.NoError(l.t, err)
		state, err := store.Load(ctx)
		observation.Now, observation.Groups = l.Now(), l.Cloud().Snapshot()
		edit(planner, &observation, state)
		return observation, err
	}
	l.stepper = simulator.AutoscalerFunc(func(ctx context.Context) error {
		result, err := executor.Step(ctx, observerFunc(observe))
		l.lastPlan = result.Plan
		return err
	})
}

type observerFunc func(context.Context) (nodegroup.Observation, error)

func (f observerFunc) Observe(ctx context.Context) (nodegroup.Observation, error) { return f(ctx) }

// addGroup adds a group of up to 100 nodes with 4 CPUs and the label pool=id, of which size exist.
func (l *closedLoop) addGroup(id string, hourlyPrice float64, size int, edits ...func(*memory.GroupSpec)) {
	spec := simulator.NewGroup(id, 4, 16, hourlyPrice)
	spec.MaxSize, spec.Revision, spec.Template.Labels["pool"] = 100, "v1", id
	for _, edit := range edits {
		edit(&spec)
	}
	require.NoError(l.t, l.Cloud().AddGroup(spec, size))
	require.NoError(l.t, l.Advance(background, 0))
}

// deploy adds a Deployment whose pods each need a node of their own, of the group pool unless that is empty.
func (l *closedLoop) deploy(name string, replicas int, pool string) {
	template := simulator.NewPodTemplate(3000, 1024)
	if pool != "" {
		template.Spec.NodeSelector = map[string]string{"pool": pool}
	}
	require.NoError(l.t, l.SetWorkload(simulator.Workload{Name: name, Replicas: replicas, Template: template}))
}

// breakNewNodes applies edit to each node that registers from now on in the group with id, or in any if id is empty.
func (l *closedLoop) breakNewNodes(id string, edit func(*corev1.Node)) {
	l.Faults.OnRegister = func(group string, node *corev1.Node) simulator.Registration {
		if id == "" || group == id {
			edit(node)
		}
		return simulator.RegisterReady
	}
}

// setRegistration sets how the instances of the group with id register from now on.
func (l *closedLoop) setRegistration(id string, registration simulator.Registration) {
	l.Faults.OnRegister = func(group string, _ *corev1.Node) simulator.Registration {
		if group == id {
			return registration
		}
		return simulator.RegisterReady
	}
}

// run runs the loop for duration, and returns the number of nodes launched in that time.
func (l *closedLoop) run(duration time.Duration) (launchCount int) {
	before := l.Results().NodesLaunched
	require.NoError(l.t, l.Run(background, l.stepper, duration))
	return l.Results().NodesLaunched - before
}

func (l *closedLoop) getTargetSize(id string) int {
	group, err := l.Cloud().Group(background, id)
	require.NoError(l.t, err)
	return group.TargetSize
}

func (l *closedLoop) getStatus(id string) nodegroup.GroupStatus {
	return planSummary{l.lastPlan}.groupStatus(id)
}
