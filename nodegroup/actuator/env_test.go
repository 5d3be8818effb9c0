package actuator_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// startTime is when the autoscaler starts. The cluster has run for an hour by then.
var startTime = time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)

const (
	// poolLabel is the node label whose value is the ID of the node's group.
	poolLabel = "pool"
	// nodeRemovalDelay is how long a Node object normally outlives its instance.
	nodeRemovalDelay = 40 * time.Second
)

// envConfig is the initial state of a testEnv.
type envConfig struct {
	groups []memory.GroupSpec
	// sizes has the initial size of each of groups.
	sizes        []int
	catalog      []memory.GroupSpec
	workloads    []*workload
	hasDaemonSet bool
	planner      nodegroup.Config
	actuator     actuator.Config
	bug          injectedBug
	// incremental makes the observer supply an incrementally updated binpack.Cluster.
	incremental bool
}

func (c *envConfig) addGroup(spec memory.GroupSpec, size int) {
	c.groups = append(c.groups, spec)
	c.sizes = append(c.sizes, size)
}

// testEnv runs an autoscaler in a simulated cluster. Every call of the autoscaler passes through a
// fault injector and an invariant checker.
type testEnv struct {
	envConfig
	t       require.TestingT
	cluster *simulator.Cluster
	cloud   *memory.Cloud
	faults  *faultInjector
	checker *invariantChecker

	autoscaler *actuator.Actuator
	observer   *faultyObserver
	storage    stateStorage

	// nodeDefects has the defect of each group's new nodes.
	nodeDefects map[string]nodeDefect
	// unregistered has each instance that has booted, and is true while it has not registered.
	unregistered map[string]bool
	// adminCordons is the set of nodes that the administrator has cordoned.
	adminCordons map[string]bool

	events []actuator.Event
	log    []logEntry
}

// newGroup returns a group in zone whose nodes have 4 GiB of memory for each CPU.
func newGroup(id string, cpus int64, zone string, hourlyPrice float64) memory.GroupSpec {
	instanceType := cloud.InstanceType{Name: fmt.Sprint("c", cpus), CPUs: cpus, MemoryBytes: cpus << 32}
	template, err := cloud.NewTemplate(instanceType, cloud.NodeSettings{Zone: zone, Labels: map[string]string{poolLabel: id}})
	check(err)
	return memory.GroupSpec{ID: id, MaxSize: 10, Template: template, HourlyPrice: &hourlyPrice, Revision: "0"}
}

// newShortTimerConfig returns planner settings with short timers, so that many expire in one run.
func newShortTimerConfig() nodegroup.Config {
	return nodegroup.Config{
		ScaleUp: nodegroup.ScaleUp{Backoff: 3 * time.Minute, MaxBackoff: 6 * time.Minute, BackoffReset: time.Hour},
		ScaleDown: nodegroup.ScaleDown{
			Thresholds:  nodegroup.Thresholds{Unneeded: new(time.Minute), Unready: new(4 * time.Minute)},
			AfterGrowth: new(time.Minute), AfterFailure: new(time.Minute),
		},
		Health: nodegroup.Health{ProvisionTimeout: 8 * time.Minute, StartupTimeout: 8 * time.Minute},
	}
}

func newTestEnv(t require.TestingT, config envConfig) *testEnv {
	cluster, err := simulator.New(simulator.Config{
		Start: startTime.Add(-time.Hour),
		// One tick for each call of advance makes the hours of a run cheap.
		Tick:       time.Hour,
		PodStartup: new(time.Second),
		Cloud:      &memory.Config{LaunchDelay: 15 * time.Second, BootDelay: 45 * time.Second, DeleteDelay: 30 * time.Second, Catalog: config.catalog},
	})
	require.NoError(t, err)
	e := &testEnv{
		envConfig: config, t: t, cluster: cluster, cloud: cluster.Cloud(),
		nodeDefects: map[string]nodeDefect{}, unregistered: map[string]bool{}, adminCordons: map[string]bool{},
	}
	e.faults = newFaultInjector(e)
	e.checker = newInvariantChecker(e)
	e.observer = &faultyObserver{env: e}
	cluster.Faults = simulator.Faults{OnRegister: e.decideRegistration, BindDelay: e.faults.chooseBindDelay, NodeRemovalDelay: nodeRemovalDelay}
	cluster.Watch(e.logClusterEvent)

	for i, spec := range config.groups {
		require.NoError(t, e.cloud.AddGroup(spec, config.sizes[i]))
	}
	e.cloud.Inject(e.faults.chooseCloudFault)
	e.createWorkloads()
	for range 3 {
		e.advance(20 * time.Minute)
	}
	e.restartAutoscaler()
	return e
}

// restartAutoscaler replaces the autoscaler with a new one, which has only the saved state.
func (e *testEnv) restartAutoscaler() {
	planner, err := nodegroup.New(e.applyPlannerBug(e.planner))
	require.NoError(e.t, err)
	provider, err := cloud.NewProvider(e.cloud)
	require.NoError(e.t, err)
	e.autoscaler, err = actuator.New(planner, provider, faultyCluster{e}, &faultyStore{env: e}, e.cluster.AutoscalerNow, e.actuator)
	require.NoError(e.t, err)
	e.faults.crashed = false
}

func (e *testEnv) now() time.Time { return e.cluster.Now() }

// advance runs the cluster, but not the autoscaler, for duration.
func (e *testEnv) advance(duration time.Duration) {
	e.checker.checkCloud()
	e.checker.checkCloudAfter(duration)
	require.NoError(e.t, e.cluster.Advance(context.Background(), duration))
}

// stepAfter advances the clock by delay, and runs one step of the autoscaler.
func (e *testEnv) stepAfter(delay time.Duration) (actuator.Result, error) {
	e.advance(delay)
	result, err := e.autoscaler.Step(context.Background(), e.observer)
	e.checker.checkCloud()
	e.checker.checkStepResult(result, err)
	e.events = append(e.events, result.Events...)
	for _, event := range result.Events {
		e.log = append(e.log, logEntry{e.now(), "%v", []any{event}})
	}
	if inject := e.faults.beforeNextStep; inject != nil {
		e.faults.beforeNextStep = nil
		inject()
	}
	if e.faults.crashed {
		e.restartAutoscaler()
	}
	return result, err
}

// runFor runs one step in each interval, for duration or until an invariant is violated.
func (e *testEnv) runFor(duration, interval time.Duration) {
	end := e.now().Add(duration)
	for e.now().Before(end) && e.checker.violated == "" {
		_, _ = e.stepAfter(interval) // stepAfter checks the error
	}
}

func (e *testEnv) listNodes() []*corev1.Node {
	nodes, err := e.cluster.Nodes(context.Background())
	require.NoError(e.t, err)
	return nodes
}

// getNode returns nil if there is no node with the given name.
func (e *testEnv) getNode(name string) *corev1.Node {
	node, _ := e.cluster.Node(context.Background(), name) // the only error is NotFound
	return node
}

func (e *testEnv) listPodsOnNode(nodeName string) []*corev1.Pod {
	pods, err := e.cluster.Pods(context.Background(), nodeName)
	require.NoError(e.t, err)
	return pods
}

func (e *testEnv) getTargetSize(groupID string) int {
	groups := e.cloud.Snapshot()
	return groups[slices.IndexFunc(groups, func(group cloud.Group) bool { return group.ID == groupID })].TargetSize
}

func (e *testEnv) updateGroup(groupID string, mutate func(*memory.GroupSpec)) {
	require.NoError(e.t, e.cloud.Update(groupID, mutate))
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// logEntry is a log line that is formatted only if the test fails.
type logEntry struct {
	time   time.Time
	format string
	args   []any
}

func (e *testEnv) logf(format string, args ...any) {
	e.log = append(e.log, logEntry{e.now(), format, args})
}

// logClusterEvent logs node registrations and pod bindings.
func (e *testEnv) logClusterEvent(event simulator.Event) {
	switch object := event.New.(type) {
	case *corev1.Node:
		if event.Old == nil {
			e.logf("node %s registered", object.Name)
		}
	case *corev1.Pod:
		previous, _ := event.Old.(*corev1.Pod)
		if object.Spec.NodeName != "" && (previous == nil || previous.Spec.NodeName == "") {
			e.logf("pod %s bound to %s", object.Name, object.Spec.NodeName)
		}
	}
}

// String returns the log, and the current groups, nodes, pods and saved state.
func (e *testEnv) String() string {
	var text strings.Builder
	for _, entry := range e.log {
		fmt.Fprintln(&text, entry.time.Format(time.TimeOnly), fmt.Sprintf(entry.format, entry.args...))
	}
	for _, group := range e.cloud.Snapshot() {
		fmt.Fprintf(&text, "group %s: size %d, min %d, max %d, capabilities %+v\n", group.ID, group.TargetSize, group.MinSize, group.MaxSize, group.Can)
	}
	for _, node := range e.listNodes() {
		fmt.Fprintf(&text, "node %s: cordoned %v, taints %v\n", node.Name, node.Spec.Unschedulable, node.Spec.Taints)
	}
	for _, pod := range e.cluster.Objects().Pods {
		fmt.Fprintf(&text, "pod %s (%dm): %s\n", pod.Name, e.getWorkload(pod).milliCPU, cmp.Or(pod.Spec.NodeName, "pending"))
	}
	return text.String() + "state " + string(e.storage.stateJSON)
}
