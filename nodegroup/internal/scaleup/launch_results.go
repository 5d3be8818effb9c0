package scaleup

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/launches"
	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
)

// recordLaunches adds a pending record for each group of newNodes, with the pods that are meant for it.
func (p *Planner) recordLaunches(newNodes []binpack.NewNode) {
	if len(newNodes) == 0 {
		return
	}
	podsByGroupID := map[string][]*corev1.Pod{}
	for _, newNode := range newNodes {
		podsByGroupID[newNode.Offer] = append(podsByGroupID[newNode.Offer], newNode.Pods...)
	}
	newestNode := p.cluster.FindNewestNodeTime()
	for _, group := range p.cluster.Groups {
		if pods := podsByGroupID[group.ID]; len(pods) > 0 {
			p.launches.Add(p.newLaunchRecord(group, pods, newestNode))
		}
	}
}

// recordProbe adds a pending record for one node of group, whose outcome applies to all of pods.
func (p *Planner) recordProbe(group *clusterstate.Group, pods []*corev1.Pod) {
	record := p.newLaunchRecord(group, pods, p.cluster.FindNewestNodeTime())
	record.IsProbe = true
	p.launches.Add(record)
}

func (p *Planner) newLaunchRecord(group *clusterstate.Group, pods []*corev1.Pod, newestNode time.Time) launches.Record {
	record := launches.Record{Group: group.ID, Revision: group.Revision, LaunchedAt: p.cluster.Now, NewestNode: newestNode}
	var hasher podkey.OwnerHasher
	for _, pod := range pods {
		record.PodKeys = append(record.PodKeys, hasher.HashTemplate(pod))
		if pod.CreationTimestamp.After(record.NewestPod) {
			record.NewestPod = pod.CreationTimestamp.Time
		}
	}
	return record
}

// checkLaunchResults resolves the records of the scale-ups that have finished. Call it before any of pendingPods
// is placed.
func (p *Planner) checkLaunchResults(pendingPods []*corev1.Pod) error {
	policy := p.cluster.Settings.Backoff
	p.launches.Prune(p.isLaunchObsolete, policy.ResetAfter, p.cluster.Now)
	if err := p.checkLateSuccesses(pendingPods); err != nil {
		return err
	}
	for _, record := range p.launches.TakePending(p.isLaunchComplete) {
		group := p.cluster.GroupByID(record.Group)
		outcome, unusedNode, err := p.computeOutcome(&record, group, pendingPods)
		if err != nil {
			return err
		}
		if p.launches.Resolve(record, outcome, policy, p.cluster.Now) && unusedNode != nil {
			group.LearnFromUnusedNode(unusedNode)
		}
	}
	return nil
}

// checkLateSuccesses lifts the restrictions of pods that the nodes of a failed scale-up have taken after all. An
// agent often removes a taint or adds a label only some time after the node is ready.
func (p *Planner) checkLateSuccesses(pendingPods []*corev1.Pod) error {
	for _, record := range p.launches.ListFailed() {
		group := p.cluster.GroupByID(record.Group)
		if group == nil || len(listNewNodes(&record, group)) == 0 {
			continue
		}
		outcome, _, err := p.computeOutcome(&record, group, pendingPods)
		if err != nil {
			return err
		}
		p.launches.RecordPlacements(record, outcome.Placed)
	}
	return nil
}

// isLaunchObsolete reports whether the group of record now launches other nodes than it did then.
func (p *Planner) isLaunchObsolete(record *launches.Record) bool {
	group := p.cluster.GroupByID(record.Group)
	return group != nil && record.Revision != "" && group.Revision != record.Revision
}

// isLaunchComplete reports whether the nodes of record are ready or have failed.
func (p *Planner) isLaunchComplete(record *launches.Record) bool {
	group := p.cluster.GroupByID(record.Group)
	if group == nil || p.expectations.IsActive(record.LaunchedAt) {
		return false
	}
	// Scale-ups may overlap, so that the group always has upcoming nodes although none ever registers.
	hasTimedOut := group.HasOverdueInstance() && !p.cluster.IsWithin(group.Settings.ProvisionTimeout, record.LaunchedAt)
	return group.UpcomingCount() == 0 || hasTimedOut || len(listNewNodes(record, group)) > 0
}

// listNewNodes returns the nodes of group that have finished starting, and were created after record.
func listNewNodes(record *launches.Record, group *clusterstate.Group) []*clusterstate.Node {
	return sliceutil.Filter(group.Nodes, func(node *clusterstate.Node) bool {
		return node.Condition != clusterstate.Starting && node.CreationTime().After(record.NewestNode)
	})
}

// computeOutcome returns what became of the pods of record. unusedNode is a new, ready node that no pod uses.
func (p *Planner) computeOutcome(record *launches.Record, group *clusterstate.Group, pendingPods []*corev1.Pod) (outcome launches.Outcome, unusedNode *clusterstate.Node, err error) {
	newNodes := listNewNodes(record, group)
	if len(newNodes) == 0 && !group.HasOverdueInstance() {
		return launches.Outcome{}, nil, nil // Nothing was launched, as in a stock-out. The group's backoff applies.
	}

	var hasher podkey.OwnerHasher
	outcome = launches.Outcome{Placed: map[uint32]bool{}, Unplaced: map[uint32]bool{}}
	for _, node := range newNodes {
		for pod := range node.View.Pods() {
			outcome.Placed[hasher.HashTemplate(pod)] = true
		}
	}
	// A later pod may find the new nodes full. It counts only if one is unused, as when it has replaced an earlier pod.
	hasUnusedNode := slices.ContainsFunc(newNodes, p.sim.IsUnused)
	waitingPods := sliceutil.Filter(pendingPods, func(pod *corev1.Pod) bool {
		if len(pod.Spec.SchedulingGates) > 0 || !hasUnusedNode && pod.CreationTimestamp.After(record.NewestPod) {
			return false
		}
		key := hasher.HashTemplate(pod)
		return record.HasPod(key) && !outcome.Placed[key]
	})
	packing, err := p.sim.PackWithoutScaleUp(waitingPods)
	if err != nil {
		return launches.Outcome{}, nil, err
	}
	for _, unplaced := range packing.Unplaced {
		outcome.Unplaced[hasher.HashTemplate(unplaced.Pod)] = true
	}
	usedNodeNames := map[string]bool{}
	for _, placement := range packing.Placements {
		usedNodeNames[placement.Node] = true
		if node := p.cluster.NodeByName(placement.Node); node != nil && node.Group == group {
			outcome.Placed[hasher.HashTemplate(placement.Pod)] = true
		}
	}
	if len(packing.Unplaced) == 0 {
		return outcome, nil, nil
	}

	example := packing.Unplaced[0]
	outcome.Failure = "its new nodes did not take pod " + podkey.Name(example.Pod)
	unusedIndex := slices.IndexFunc(newNodes, func(node *clusterstate.Node) bool { return !usedNodeNames[node.Name] && p.sim.IsUnused(node) })
	if unusedIndex < 0 {
		return outcome, nil, nil
	}
	unusedNode = newNodes[unusedIndex]
	rejection, err := p.sim.CheckPodFits(example.Pod, unusedNode.Name)
	outcome.Failure = "new node " + unusedNode.Name + " rejects pod " + podkey.Name(example.Pod) + ": " + rejection.String()
	// A multi-zone group may have broken a tie between zones the other way, which the next node can correct.
	outcome.IsConclusive = group.ZoneDistribution() == nil || group.IsUnlikeTemplate(unusedNode)
	return outcome, unusedNode, err
}
