package actuator_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

// zeroOrMaxGroupSize is the maximum size of a generated group with ZeroOrMaxNodeScaling.
const zeroOrMaxGroupSize = 2

// TestStep_SafeUnderFaults runs the planner and the actuator in generated clusters, under generated
// faults. The invariants are in invariants_test.go, convergence_test.go and persistent_fault_test.go.
func TestStep_SafeUnderFaults(t *testing.T) {
	runCount, eventCounts := 0, map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		env := runStateMachine(t, noBug)
		if env.checker.violated != "" {
			t.Fatalf("%s: %s\n%v", env.checker.violated, env.checker.violationDetail, env)
		}
		runCount++
		for _, event := range env.events {
			eventCounts[string(event.Kind)]++
			if event.Kind == actuator.Deleted {
				eventCounts["Deleted "+string(event.Reason)]++
			}
		}
	})
	t.Logf("%d runs: %v", runCount, eventCounts)
	if runCount >= 100 {
		for _, kind := range []actuator.Kind{actuator.Grown, actuator.Evicted, actuator.Deleted, actuator.Aborted, actuator.Restored, actuator.Failed} {
			assert.NotZero(t, eventCounts[string(kind)], "no run has an event of kind %s", kind)
		}
	}
}

// runStateMachine applies generated actions to a generated cluster, and then checks that it converges.
// Some runs have a fault that lasts for hours instead of most of those actions. The autoscaler stops at the
// first violation of an invariant.
func runStateMachine(t *rapid.T, bug injectedBug) *testEnv {
	config := generateEnvConfig(t)
	config.bug = bug
	hasPersistentFault := len(config.groups) > 1 && rapid.IntRange(0, 2).Draw(t, "hasPersistentFault") == 2
	if hasPersistentFault {
		addPinnedWorkloads(t, &config)
	}
	env := newTestEnv(t, config)
	thenRunSteps := func(action func(*rapid.T)) func(*rapid.T) {
		return func(t *rapid.T) {
			action(t)
			env.runStepsWithFaults(t)
		}
	}
	actions := map[string]func(*rapid.T){
		// Scaling has two entries, which doubles its probability.
		"scale 1":          thenRunSteps(env.scaleRandomWorkload),
		"scale 2":          thenRunSteps(env.scaleRandomWorkload),
		"autoscaler fault": thenRunSteps(env.injectAutoscalerFault),
		"cloud fault":      thenRunSteps(env.injectGroupFault),
		"node fault":       thenRunSteps(env.injectNodeFault),
	}
	if hasPersistentFault {
		for range rapid.IntRange(0, 4).Draw(t, "actionCount") {
			actions[rapid.SampledFrom(slices.Sorted(maps.Keys(actions))).Draw(t, "action")](t)
		}
		env.clearFaults()
		env.runWithPersistentFault(t)
	} else {
		t.Repeat(actions)
	}
	env.clearFaults()
	env.checkConvergence()
	return env
}

func generateEnvConfig(t *rapid.T) envConfig {
	config := envConfig{
		planner:      newShortTimerConfig(),
		actuator:     actuator.Config{EvictionTimeout: 2 * time.Minute, ReplacementTimeout: 15 * time.Minute},
		hasDaemonSet: rapid.Bool().Draw(t, "hasDaemonSet"),
		incremental:  rapid.Bool().Draw(t, "incremental"),
	}
	config.actuator.MaxGrace = rapid.SampledFrom([]time.Duration{0, 10 * time.Minute}).Draw(t, "maxGrace")
	config.planner.Groups = map[string]nodegroup.GroupConfig{}
	totalSize := 0
	specs := []memory.GroupSpec{newGroup("small", 4, "a", 1), newGroup("large", 8, "b", 1.8), newGroup("other", 4, "b", 1.1)}
	for _, spec := range specs[:rapid.IntRange(1, 3).Draw(t, "groupCount")] {
		groupConfig, size := generateGroupSettings(t, &spec)
		config.planner.Groups[spec.ID] = groupConfig
		config.addGroup(spec, size)
		totalSize += size
	}
	if rapid.IntRange(0, 3).Draw(t, "catalog") == 3 {
		entry := newGroup("huge", 16, "a", 3.5)
		entry.MaxSize = 2
		config.catalog = []memory.GroupSpec{entry}
	}
	if rapid.Bool().Draw(t, "hasMaxNodes") {
		config.planner.Limits.MaxNodes = new(totalSize + rapid.IntRange(1, 5).Draw(t, "headroom"))
	}
	config.planner.ScaleDown.MaxDrains = rapid.IntRange(1, 3).Draw(t, "maxDrains")
	config.planner.ScaleUp.Balance = rapid.Bool().Draw(t, "balance")
	config.planner.Disruption = nodegroup.Disruption{
		Consolidate: rapid.Bool().Draw(t, "consolidate"),
		Drift:       rapid.Bool().Draw(t, "drift"),
		RepairAfter: rapid.SampledFrom([]time.Duration{0, 3 * time.Minute}).Draw(t, "repairAfter"),
	}
	for i := range rapid.IntRange(1, 4).Draw(t, "workloadCount") {
		config.workloads = append(config.workloads, generateWorkload(t, fmt.Sprint("app", i)))
	}
	return config
}

// generateGroupSettings sets the limits and capabilities of spec, and returns the group's planner
// settings and initial size.
func generateGroupSettings(t *rapid.T, spec *memory.GroupSpec) (config nodegroup.GroupConfig, size int) {
	spec.MinSize = rapid.IntRange(0, 1).Draw(t, "minSize")
	spec.MaxSize = rapid.IntRange(3, 7).Draw(t, "maxSize")
	spec.FailInstances = rapid.Bool().Draw(t, "failInstances")
	size = rapid.IntRange(spec.MinSize, 3).Draw(t, "size")
	switch rapid.SampledFrom([]string{"default", "default", "upgrade", "no cancel", "empty only", "zero or max"}).Draw(t, "variant") {
	case "upgrade":
		config.Upgrade = &nodegroup.Upgrade{MaxUnavailable: new(rapid.IntRange(0, 1).Draw(t, "maxUnavailable"))}
	case "no cancel":
		spec.Can = &cloud.Capabilities{Delete: true}
	case "empty only":
		spec.Can = &cloud.Capabilities{Empty: true}
	case "zero or max":
		config.ZeroOrMaxNodeScaling = true
		spec.MinSize, spec.MaxSize, size = 0, zeroOrMaxGroupSize, 0
	}
	return config, size
}

func generateWorkload(t *rapid.T, name string) *workload {
	w := &workload{
		name:             name,
		replicas:         rapid.IntRange(0, 4).Draw(t, "replicas"),
		milliCPU:         rapid.SampledFrom([]int64{500, 3500, 1000, 1500, 2500, 6000}).Draw(t, "milliCPU"),
		memoryMiB:        rapid.SampledFrom([]int64{1024, 2048, 6144}).Draw(t, "memoryMiB"),
		isStatefulSet:    rapid.Bool().Draw(t, "isStatefulSet"),
		hostAntiAffinity: rapid.IntRange(0, 4).Draw(t, "hostAntiAffinity") == 4,
		zoneSpread:       rapid.IntRange(0, 4).Draw(t, "zoneSpread") == 4,
		zone:             rapid.SampledFrom([]string{"", "", "", "a", "b"}).Draw(t, "zone"),
		gracePeriod:      rapid.SampledFrom([]time.Duration{5 * time.Second, 30 * time.Second, 3 * time.Minute, 20 * time.Minute}).Draw(t, "gracePeriod"),
	}
	if w.zone == "" && !w.zoneSpread && rapid.IntRange(0, 3).Draw(t, "selectsPool") == 3 {
		w.pool = "small"
	}
	if rapid.IntRange(0, 3).Draw(t, "protected") == 3 {
		w.protection = rapid.SampledFrom([]protection{notSafeToEvict, doNotDisrupt, noController, localStorage}).Draw(t, "protection")
	}
	if rapid.Bool().Draw(t, "hasPDB") {
		w.maxUnavailable = new(rapid.SampledFrom([]int{1, 2, 0}).Draw(t, "maxUnavailable"))
	}
	return w
}

// drawElement draws an index, so that rapid logs a number and not a whole object.
func drawElement[T any](t *rapid.T, list []T, label string) T {
	return list[rapid.IntRange(0, len(list)-1).Draw(t, label)]
}

// runStepsWithFaults runs 2 to 10 steps of the autoscaler, with generated fault rates.
func (e *testEnv) runStepsWithFaults(t *rapid.T) {
	e.faults.rates = rapid.SampledFrom([]faultRates{
		{},
		{Writes: 30},
		{StaleReads: 85},
		{Races: 50},
		{Reads: 5, Writes: 20, StaleReads: 50, Races: 30},
		{Reads: 15, Writes: 50, StaleReads: 85, Races: 15},
	}).Draw(t, "faultRates")
	e.faults.random = rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	interval := rapid.SampledFrom([]time.Duration{10 * time.Second, 30 * time.Second, 2 * time.Second, time.Minute}).Draw(t, "interval")
	e.logf("fault rates are %+v", e.faults.rates)
	e.runFor(interval*time.Duration(rapid.IntRange(2, 10).Draw(t, "stepCount")), interval)
}

func (e *testEnv) scaleRandomWorkload(t *rapid.T) {
	e.scaleWorkload(drawElement(t, e.workloads, "workload"), rapid.IntRange(0, 8).Draw(t, "replicas"))
}

// injectAutoscalerFault restarts the autoscaler, deletes its state, or changes its clock.
func (e *testEnv) injectAutoscalerFault(t *rapid.T) {
	switch rapid.SampledFrom([]string{"restart", "state loss", "clock offset", "clock jump for one step"}).Draw(t, "change") {
	case "restart":
		downtime := rapid.SampledFrom([]time.Duration{0, time.Minute, 10 * time.Minute}).Draw(t, "downtime")
		e.logf("autoscaler is down for %v", downtime)
		e.advance(downtime)
		e.restartAutoscaler()
	case "state loss":
		e.loseState()
	case "clock offset":
		e.setClockSkew(drawClockSkew(t))
	case "clock jump for one step":
		previous := e.cluster.Faults.ClockSkew
		e.setClockSkew(drawClockSkew(t))
		_, _ = e.stepAfter(0) // stepAfter checks the error
		e.setClockSkew(previous)
	}
}

func (e *testEnv) loseState() {
	e.logf("the state is lost")
	e.checker.recordHistoryLoss()
	e.deleteSavedState()
}

func drawClockSkew(t *rapid.T) time.Duration {
	return rapid.SampledFrom([]time.Duration{48 * time.Hour, 16 * time.Minute, -16 * time.Minute, -48 * time.Hour, 0}).Draw(t, "clockSkew")
}

// setClockSkew first lets the bindings in flight complete. BindWait relies on the interval between steps
// when the clock jumps.
func (e *testEnv) setClockSkew(skew time.Duration) {
	if skew == e.cluster.Faults.ClockSkew {
		return
	}
	e.advance(maxBindDelay)
	e.logf("the autoscaler's clock is ahead by %v", skew)
	if skew > e.cluster.Faults.ClockSkew {
		e.checker.recordHistoryLoss()
	}
	e.cluster.Faults.ClockSkew = skew
}

func (e *testEnv) injectGroupFault(t *rapid.T) {
	groupID := drawElement(t, e.groups, "group").ID
	change := rapid.SampledFrom([]string{"new revision", "stock-out", "recovery", "node defect", "quota", "frozen", "stale Node objects"}).Draw(t, "change")
	e.logf("group %s: %s", groupID, change)
	switch change {
	case "new revision":
		// The log has just grown, so its length is unique.
		e.updateGroup(groupID, func(spec *memory.GroupSpec) { spec.Revision = strconv.Itoa(len(e.log)) })
	case "stock-out":
		require.NoError(t, e.cloud.SetStock(groupID, rapid.IntRange(0, 1).Draw(t, "stock")))
	case "recovery":
		e.clearGroupFaults(groupID)
	case "node defect":
		e.nodeDefects[groupID] = drawNodeDefect(t)
		e.logf("new nodes are %s", e.nodeDefects[groupID])
	case "stale Node objects":
		e.setNodeRemovalDelay(24 * time.Hour)
	case "quota":
		e.cloud.SetQuota(len(e.listNodes()) + rapid.IntRange(0, 2).Draw(t, "quota"))
	case "frozen":
		e.updateGroup(groupID, func(spec *memory.GroupSpec) { spec.Frozen = "rolling out" })
	}
}

func (e *testEnv) clearGroupFaults(groupID string) {
	e.cloud.SetQuota(memory.Unlimited)
	require.NoError(e.t, e.cloud.SetStock(groupID, memory.Unlimited))
	e.updateGroup(groupID, func(spec *memory.GroupSpec) { spec.Frozen = "" })
	e.nodeDefects[groupID] = noDefect
}

// injectNodeFault changes a node that is being removed, or a random node if there is none.
func (e *testEnv) injectNodeFault(t *rapid.T) {
	nodes := sliceutil.Filter(e.listNodes(), func(node *corev1.Node) bool { return e.checker.isMember(node.Name) })
	if len(nodes) == 0 {
		return
	}
	node := drawElement(t, nodes, "node")
	if index := slices.IndexFunc(nodes, func(n *corev1.Node) bool { return hasTaint(n, nodegroup.LeavingTaint) }); index >= 0 {
		node = nodes[index]
	}
	switch rapid.SampledFrom([]string{"add pod", "preempt", "cordon", "uncordon", "toggle readiness", "reregister"}).Draw(t, "change") {
	case "add pod":
		e.addReplicaIgnoringTaints(drawElement(t, e.workloads, "workload"), node)
	case "preempt":
		e.preemptNode(node.Name)
	case "cordon":
		e.cordonNode(node.Name)
	case "uncordon":
		e.uncordonNode(node.Name)
	case "toggle readiness":
		ready := !kubeobj.IsNodeReady(node)
		e.logf("node %s becomes ready=%v", node.Name, ready)
		require.NoError(t, e.cluster.SetNodeReady(node.Name, ready))
	case "reregister":
		e.reregisterNode(node.Name)
	}
}
