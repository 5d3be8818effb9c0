package actuator_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

type invariant string

const (
	noProtectedPodEvicted  invariant = "no protected pod is evicted"
	budgetsRespected       invariant = "no disruption budget is exceeded"
	noBusyNodeDeleted      invariant = "no node is deleted while it has a workload pod"
	sizeLimitsRespected    invariant = "no size limit is exceeded"
	noDuplicateScaleUp     invariant = "no node is provisioned twice"
	noLeakedTaint          invariant = "no taint or cordon is leaked"
	adminCordonPreserved   invariant = "an administrator's cordon is preserved"
	savedBeforeExecuted    invariant = "every action is saved before it is executed"
	converges              invariant = "the cluster converges"
	remainsConverged       invariant = "there is no write after convergence"
	gracePeriodRespected   invariant = "a pod gets its grace period, up to MaxGrace"
	cordonedDuringDeletion invariant = "no node is uncordoned while its deletion is in flight"
	bootingInstanceKept    invariant = "no instance is deleted while it boots"
	launchesBounded        invariant = "launches for pods that never bind are bounded"
	faultsStayLocal        invariant = "one group's fault does not stop another group"
	noUnexpectedError      invariant = "only injected faults cause errors"
)

// invariantChecker watches a testEnv, and records the first violation of an invariant.
type invariantChecker struct {
	env             *testEnv
	violated        invariant
	violationDetail string

	// groups is the cloud's state at the last checkCloud, and cloudChanged is true if it may be outdated.
	groups       []cloud.Group
	cloudChanged bool
	// members has the group ID of each instance in groups that is not being deleted.
	members map[string]string
	// lastFailures has, by group ID, when the group last failed to provision, or lost an instance.
	lastFailures map[string]time.Time
	// terminatedNodes is the set of nodes that have outlived their instance.
	terminatedNodes map[string]bool
	// bootCounts has the number of instances that have booted in each group.
	bootCounts map[string]int
	// hadDefectiveNode is the set of groups of which a node has registered with a defect.
	hadDefectiveNode map[string]bool
	// lastScaleUpRequest is when the cloud was last asked for nodes.
	lastScaleUpRequest time.Time
	// lastForgottenScaleUp is when the autoscaler last lost track of a recent scale-up.
	lastForgottenScaleUp time.Time
	// peakSize is the maximum of the sum of the target sizes.
	peakSize int
	// writeCount counts the autoscaler's writes to the cloud, to nodes and to pods.
	writeCount int

	// disruptionsAllowed has, by PDB name, the last value that the autoscaler read, less its evictions.
	disruptionsAllowed map[string]int32
	// healthyWhenRead has whether each pod was healthy when the autoscaler last read it.
	healthyWhenRead map[types.UID]bool
	// requestedScaleUps has the last scale-up that was sent for each group.
	requestedScaleUps map[string]nodegroup.Growth
	appliedScaleUps   map[nodegroup.Growth]bool
	// maxNewNodes is the largest scale-up for pending pods that the last observation justifies.
	maxNewNodes int
}

func newInvariantChecker(env *testEnv) *invariantChecker {
	return &invariantChecker{
		env:                env,
		lastFailures:       map[string]time.Time{},
		bootCounts:         map[string]int{},
		hadDefectiveNode:   map[string]bool{},
		terminatedNodes:    map[string]bool{},
		disruptionsAllowed: map[string]int32{},
		healthyWhenRead:    map[types.UID]bool{},
		requestedScaleUps:  map[string]nodegroup.Growth{},
		appliedScaleUps:    map[nodegroup.Growth]bool{},
	}
}

func (c *invariantChecker) recordViolation(violated invariant, format string, args ...any) {
	if c.violated == "" {
		c.violated = violated
		c.violationDetail = fmt.Sprintf(format, args...)
		c.env.logf("VIOLATED: %s: %s", violated, c.violationDetail)
	}
}

// isMember reports whether instanceID exists and is not being deleted.
func (c *invariantChecker) isMember(instanceID string) bool { return c.members[instanceID] != "" }

// recordPreemption exempts the loss of instanceID from noBusyNodeDeleted.
func (c *invariantChecker) recordPreemption(instanceID string) {
	c.lastFailures[c.members[instanceID]] = c.env.now()
	delete(c.members, instanceID)
	c.cloudChanged = true
}

func (c *invariantChecker) recordBoot(groupID string, defect nodeDefect) {
	c.bootCounts[groupID]++
	if defect != noDefect && defect != neverRegisters {
		c.hadDefectiveNode[groupID] = true
	}
}

// recordHistoryLoss records that the state is lost, or that a clock jump has expired it. No autoscaler
// can then know of a scale-up that is in flight, or that stale reads do not show.
func (c *invariantChecker) recordHistoryLoss() {
	if c.env.now().Sub(c.lastScaleUpRequest) <= 2*maxLag {
		c.lastForgottenScaleUp = c.env.now()
	}
}

// mayRepeatScaleUp reports whether a scale-up that was planned in ignorance of another may take effect now.
func (c *invariantChecker) mayRepeatScaleUp() bool {
	return c.env.now().Sub(c.lastForgottenScaleUp) <= 3*maxLag
}

// checkCloudAfter schedules checkCloud for when delay has elapsed, before the cluster reacts.
func (c *invariantChecker) checkCloudAfter(delay time.Duration) {
	c.env.cluster.After(delay, func() error {
		c.cloudChanged = true
		c.checkCloud()
		return nil
	})
}

// checkCloud checks the cloud's changes since the last call. Call it before changing any pod, so that
// a deletion is checked against the pods that the node had at that time.
func (c *invariantChecker) checkCloud() {
	if !c.cloudChanged {
		return
	}
	previousGroups, previousMembers := c.groups, c.members
	c.cloudChanged = false
	c.groups = c.env.cloud.Snapshot()
	c.indexInstances()
	c.checkTargetSizes(previousGroups)
	for instanceID := range previousMembers {
		if !c.isMember(instanceID) {
			c.checkDeletedInstance(instanceID)
		}
	}
}

// indexInstances updates members, lastFailures and terminatedNodes from groups.
func (c *invariantChecker) indexInstances() {
	c.members = map[string]string{}
	for _, group := range c.groups {
		hasFailure := len(group.Failures) > 0
		for _, instance := range group.Members() {
			c.members[instance.ID] = group.ID
			hasFailure = hasFailure || instance.Failure != nil || c.env.unregistered[instance.ID]
		}
		if hasFailure {
			c.lastFailures[group.ID] = c.env.now()
		}
	}
	for _, node := range c.env.listNodes() {
		if !c.isMember(node.Name) {
			c.terminatedNodes[node.Name] = true
		}
	}
}

func (c *invariantChecker) checkTargetSizes(previousGroups []cloud.Group) {
	scaledUp := false
	for _, group := range c.groups {
		if group.TargetSize < group.MinSize || group.TargetSize > group.MaxSize {
			c.recordViolation(sizeLimitsRespected, "group %s has size %d", group.ID, group.TargetSize)
		}
		wasSmaller := func(previous cloud.Group) bool {
			return previous.ID == group.ID && previous.TargetSize < group.TargetSize
		}
		if slices.ContainsFunc(previousGroups, wasSmaller) {
			scaleUp := c.requestedScaleUps[group.ID]
			if c.appliedScaleUps[scaleUp] && !c.mayRepeatScaleUp() {
				c.recordViolation(noDuplicateScaleUp, "%+v took effect twice", scaleUp)
			}
			c.appliedScaleUps[scaleUp] = true
			scaledUp = true
		}
	}
	totalSize, maxNodes := c.sumTargetSizes(), c.env.planner.Limits.MaxNodes
	c.peakSize = max(c.peakSize, totalSize)
	if scaledUp && maxNodes != nil && totalSize > *maxNodes && !c.mayRepeatScaleUp() {
		c.recordViolation(sizeLimitsRespected, "the cluster has size %d, and MaxNodes is %d", totalSize, *maxNodes)
	}
}

func (c *invariantChecker) sumTargetSizes() (totalSize int) {
	for _, group := range c.groups {
		totalSize += group.TargetSize
	}
	return totalSize
}

func (c *invariantChecker) checkDeletedInstance(instanceID string) {
	for _, pod := range c.env.listWorkloadPods(instanceID) {
		if pod.DeletionTimestamp == nil || pod.DeletionTimestamp.After(c.env.now()) {
			c.recordViolation(noBusyNodeDeleted, "pod %s is on node %s", pod.Name, instanceID)
		}
	}
}

// checkCloudWrite checks that the saved state has the scale-up or the deletions that call requests.
func (c *invariantChecker) checkCloudWrite(call memory.Call) {
	c.cloudChanged = true
	c.writeCount++
	state := c.env.getSavedState()
	if call.Op == memory.OpGrow {
		c.lastScaleUpRequest = c.env.now()
		targetSize := c.env.getTargetSize(call.Group)
		index := slices.IndexFunc(state.Growths, func(scaleUp nodegroup.Growth) bool {
			return scaleUp.Group == call.Group && scaleUp.From == targetSize && scaleUp.To == targetSize+call.Count && scaleUp.Phase == nodegroup.GrowthPlanned
		})
		if index < 0 {
			c.recordViolation(savedBeforeExecuted, "group %s is scaled up by %d", call.Group, call.Count)
			return
		}
		c.requestedScaleUps[call.Group] = state.Growths[index]
	}
	for _, instance := range call.Instances {
		isSaved := slices.ContainsFunc(state.Removals, func(removal nodegroup.Removal) bool {
			return removal.Instance == instance.ID && removal.Phase == nodegroup.RemovalDeleting
		})
		if !isSaved {
			c.recordViolation(savedBeforeExecuted, "instance %s is deleted", instance.ID)
		}
		if _, hasBooted := c.env.unregistered[instance.ID]; !hasBooted && instance.Failure == nil {
			c.recordViolation(bootingInstanceKept, "instance %s is deleted", instance.ID)
		}
	}
}

func (c *invariantChecker) checkPatchedNode(before *corev1.Node) {
	name := before.Name
	c.writeCount++
	if c.env.adminCordons[name] && !c.env.getNode(name).Spec.Unschedulable {
		c.recordViolation(adminCordonPreserved, "node %s is uncordoned", name)
	}
	if c.env.faults.isDeletionInFlight(name) && before.Spec.Unschedulable && !c.env.getNode(name).Spec.Unschedulable && c.isMember(name) {
		c.recordViolation(cordonedDuringDeletion, "node %s is uncordoned", name)
	}
}

func (c *invariantChecker) recordPodRead(pods []*corev1.Pod) {
	for _, pod := range pods {
		c.healthyWhenRead[pod.UID] = isHealthy(pod)
	}
}

func (c *invariantChecker) recordPDBRead(pdbs []*policyv1.PodDisruptionBudget) {
	for _, pdb := range pdbs {
		c.disruptionsAllowed[pdb.Name] = pdb.Status.DisruptionsAllowed
	}
}

// checkEvictionRequest is stricter than the API server, which would reject the request: the autoscaler
// must not even request more evictions than a PDB allowed when it was last read.
func (c *invariantChecker) checkEvictionRequest(pod *corev1.Pod, eviction *policyv1.Eviction) {
	c.writeCount++
	options := eviction.DeleteOptions
	if options.Preconditions != nil && *options.Preconditions.UID != pod.UID {
		return
	}
	if w := c.env.getWorkload(pod); w.maxUnavailable != nil && isHealthy(pod) && c.healthyWhenRead[pod.UID] {
		c.disruptionsAllowed[w.name]--
		if c.disruptionsAllowed[w.name] < 0 {
			c.recordViolation(budgetsRespected, "the eviction of pod %s is requested", pod.Name)
		}
	}
	expectedSeconds := *pod.Spec.TerminationGracePeriodSeconds
	if maxGrace := c.env.actuator.MaxGrace; maxGrace > 0 {
		expectedSeconds = min(expectedSeconds, int64(maxGrace.Seconds()))
	}
	if *options.GracePeriodSeconds != expectedSeconds {
		c.recordViolation(gracePeriodRespected, "pod %s gets %d seconds", pod.Name, *options.GracePeriodSeconds)
	}
}

func (c *invariantChecker) checkEvictedPod(pod *corev1.Pod) {
	if isProtected(pod) {
		c.recordViolation(noProtectedPodEvicted, "pod %s is evicted", pod.Name)
	}
}

// recordObservation sets maxNewNodes: one node for each pod that needs one and for each surge, less
// the upcoming nodes on which any of those pods would fit.
func (c *invariantChecker) recordObservation(observed binpack.Objects) {
	c.checkCloud()
	// isUsable has a key for each node that is observed or being removed.
	isUsable := map[string]bool{}
	for _, node := range observed.Nodes {
		isUsable[node.Name] = kubeobj.IsNodeReady(node) && c.isMember(node.Name)
	}
	podsNeedingNode := map[types.UID]*workload{}
	c.maxNewNodes = 0
	for _, removal := range c.env.getSavedState().Removals {
		if removal.Surge {
			c.maxNewNodes++
		}
		isUsable[removal.Node] = false
		for _, move := range removal.Moves {
			workloadName, _, _ := strings.Cut(move.Name, "-")
			podsNeedingNode[move.UID] = c.env.getWorkloadByName(workloadName)
		}
	}
	for _, pod := range observed.Pods {
		if w := c.env.getWorkload(pod); w != daemonSet && !isUsable[pod.Spec.NodeName] {
			podsNeedingNode[pod.UID] = w
		}
	}
	c.maxNewNodes += len(podsNeedingNode)
	for _, group := range c.groups {
		if !c.canHostAnyPod(group, podsNeedingNode) {
			continue
		}
		c.maxNewNodes -= group.Unfulfilled()
		for _, instance := range group.Members() {
			if _, registered := isUsable[instance.ID]; !registered {
				c.maxNewNodes--
			}
		}
	}
}

// canHostAnyPod reports whether the planner must expect a new node of group to fit whichever of pods
// is scheduled on it.
func (c *invariantChecker) canHostAnyPod(group cloud.Group, pods map[types.UID]*workload) bool {
	// The planner may distrust a group for ProvisionTimeout plus MaxBackoff after a failure, and for
	// longer after a defective node.
	if c.env.now().Sub(c.lastFailures[group.ID]) <= 15*time.Minute || c.hadDefectiveNode[group.ID] {
		return false
	}
	for _, w := range pods {
		if w.zoneSpread || !c.env.fitsOnNode(w, group.Template) {
			return false
		}
	}
	return true
}

func (c *invariantChecker) checkStepResult(result actuator.Result, err error) {
	if result.Plan == nil {
		if err != nil && !errors.Is(err, errInjected) {
			c.recordViolation(noUnexpectedError, "%v", err)
		}
		return
	}
	newNodeCount := 0
	for _, scaleUp := range result.Plan.Growths {
		if scaleUp.Reason == nodegroup.ReasonPendingPods && !c.env.planner.Groups[scaleUp.Group].ZeroOrMaxNodeScaling {
			newNodeCount += scaleUp.To - scaleUp.From
		}
	}
	if limit := max(c.maxNewNodes, 0); newNodeCount > limit && !c.mayRepeatScaleUp() {
		c.recordViolation(noDuplicateScaleUp, "%d nodes are planned, and at most %d are needed", newNodeCount, limit)
	}
	c.checkConcurrentDrains(result.State)
}

// checkConcurrentDrains checks the draining nodes against MaxDrains and the 10% disruption budget.
func (c *invariantChecker) checkConcurrentDrains(state nodegroup.State) {
	underusedCount, disruptedCount := 0, 0
	for _, removal := range state.Removals {
		if removal.Phase != nodegroup.RemovalEvicting || removal.Atomic || len(removal.Moves) == 0 {
			continue
		}
		switch removal.Reason {
		case nodegroup.ReasonUnderused:
			// A drain that only waits for a long grace period does not count against MaxDrains.
			if removal.Progress.UnevictedPods > 0 || !c.hasLongGracePeriod(removal) {
				underusedCount++
			}
		case nodegroup.ReasonConsolidated, nodegroup.ReasonDrifted:
			disruptedCount++
		}
	}
	maxDisrupted := (c.peakSize + len(c.terminatedNodes) + 9) / 10
	if underusedCount > max(1, c.env.planner.ScaleDown.MaxDrains) || disruptedCount > maxDisrupted {
		c.recordViolation(budgetsRespected, "%d underused and %d disrupted nodes are draining", underusedCount, disruptedCount)
	}
}

// hasLongGracePeriod reports whether removal has a pod that may terminate for over ten minutes.
func (c *invariantChecker) hasLongGracePeriod(removal nodegroup.Removal) bool {
	return slices.ContainsFunc(removal.Moves, func(move nodegroup.Move) bool {
		workloadName, _, _ := strings.Cut(move.Name, "-")
		return c.env.getWorkloadByName(workloadName).gracePeriod > 10*time.Minute
	})
}
