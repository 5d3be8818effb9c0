package kubescheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/topology"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// SimulatorConfig holds a Simulator's settings.
type SimulatorConfig struct {
	// Seed decides among nodes with the same score.
	Seed uint64
	// PodID tells pods apart, as binpack.ClusterConfig.PodID does. Nil means namespace and name.
	PodID func(*corev1.Pod) string
}

// Simulator places pods where kube-scheduler's default profile would, by its filters and scores. It
// shows what becomes of a plan whose nodes are provisioned and whose pods are left to the scheduler. It
// does not preempt. It is not safe for concurrent use.
type Simulator struct {
	scheduler *Scheduler
	index     podLabelIndex
	profile   *profile
	random    *rand.Rand
	// order is the scheduler's list of nodes, in which its next search begins at start.
	order []*host
	start int
}

// queuedPod is a pod in the queue.
type queuedPod struct {
	original  *corev1.Pod
	info      fwk.PodInfo
	nominated *host
	keys      keys
	placed    bool
}

// NewSimulator returns a Simulator over copies of the objects, as New does.
func NewSimulator(ctx context.Context, objects binpack.Objects, config SimulatorConfig) (*Simulator, error) {
	s := &Simulator{random: rand.New(rand.NewPCG(config.Seed, 0))}
	var err error
	s.scheduler, err = newScheduler(ctx, objects, Config{PodID: config.PodID}, &s.index)
	if err != nil {
		return nil, err
	}
	s.profile, err = newProfile(s.scheduler.runner)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// AddNodes adds the Nodes of objects, with the Pods, CSINodes and ResourceSlices that belong to them.
// After an error some may have been added.
func (s *Simulator) AddNodes(objects binpack.Objects) error {
	snap := s.scheduler.snapshot
	if err := errors.Join(s.scheduler.addNodes(objects), snap.stores.addCSINodes(objects.CSINodes), snap.devices.addSlices(objects.ResourceSlices)); err != nil {
		return err
	}
	s.scheduler.allocateForBound(s.scheduler.runner.ctx, objects.Nodes)
	return nil
}

// Schedule queues pods that have no node. Higher priority goes first, and otherwise the given order.
// Those that fit nowhere are tried again until no more are placed, and are returned in the given order.
//
// As in the scheduler, a pod's status.nominatedNodeName reserves resources for it and is tried first, until
// the pod has once found no node.
func (s *Simulator) Schedule(ctx context.Context, pods []*corev1.Pod) (placed []binpack.Placement, pending []*corev1.Pod, err error) {
	queuedPods, err := s.admit(pods)
	if err != nil {
		return nil, nil, err
	}
	queue := slices.SortedStableFunc(slices.Values(queuedPods), func(a, b *queuedPod) int {
		return cmp.Compare(corev1helpers.PodPriority(b.original), corev1helpers.PodPriority(a.original))
	})
	for progressed := true; progressed; {
		progressed = false
		for _, a := range queue {
			nominated := a.nominated != nil // its reservation may now be free for others
			h, err := s.scheduleOne(ctx, a)
			if err != nil {
				return placed, nil, err
			}
			if h != nil {
				placed = append(placed, binpack.Placement{Pod: a.original, Node: h.name()})
			}
			progressed = progressed || h != nil || nominated
		}
		queue = slices.DeleteFunc(queue, func(a *queuedPod) bool { return a.placed })
	}
	for _, a := range queuedPods {
		if !a.placed {
			pending = append(pending, a.original)
		}
	}
	return placed, pending, nil
}

// admit prepares the pods, and the simulator for the nodes that it now has.
func (s *Simulator) admit(pods []*corev1.Pod) ([]*queuedPod, error) {
	snap, queuedPods, seen := s.scheduler.snapshot, make([]*queuedPod, len(pods)), make(map[string]bool, len(pods))
	for i, pod := range pods {
		if pod == nil {
			return nil, fmt.Errorf("pods[%d] is nil", i)
		}
		id := s.scheduler.podID(pod)
		if entry, ok := s.scheduler.pods[id]; ok && !entry.nominated || pod.Spec.NodeName != "" {
			return nil, fmt.Errorf("pods[%d]: %s has a node already", i, podName(pod))
		}
		if seen[id] {
			return nil, fmt.Errorf("pods[%d]: two pods are called %q", i, id)
		}
		seen[id] = true
		info, err := s.scheduler.admit(pod)
		if err != nil {
			return nil, fmt.Errorf("pods[%d]: %w", i, err)
		}
		queuedPods[i] = &queuedPod{original: pod, info: info, nominated: snap.hosts[pod.Status.NominatedNodeName]}
		queuedPods[i].keys, err = computeKeys(info.Pod)
		if err != nil {
			return nil, fmt.Errorf("pods[%d]: %w", i, err)
		}
	}
	for _, pod := range pods {
		if err := errors.Join(s.scheduler.Remove(pod), s.scheduler.addPod(pod)); err != nil { // its nomination
			return nil, err
		}
	}
	s.index.index(snap)
	s.order = interleaveZones(snap)
	s.profile.reset(s.order)
	return queuedPods, nil
}

// interleaveZones lists the nodes as the scheduler's cache does: one of each zone in turn.
func interleaveZones(snap *snapshot) []*host {
	order, zones, counts := make([]*host, len(snap.all)), map[string]int{}, map[string]int{}
	rank := make(map[*host][2]int, len(order))
	for i, info := range snap.all {
		zone := topology.GetZoneKey(info.Node())
		if counts[zone] == 0 {
			zones[zone] = len(zones)
		}
		order[i] = snap.hosts[info.Node().Name]
		rank[order[i]] = [2]int{counts[zone], zones[zone]}
		counts[zone]++
	}
	slices.SortFunc(order, func(a, b *host) int {
		return cmp.Or(cmp.Compare(rank[a][0], rank[b][0]), cmp.Compare(rank[a][1], rank[b][1]))
	})
	return order
}

// scheduleOne is one scheduling cycle. It returns the pod's node, or nil.
func (s *Simulator) scheduleOne(ctx context.Context, a *queuedPod) (*host, error) {
	c, best, err := s.findBestNodes(ctx, a)
	if err != nil {
		return nil, err
	}
	if len(best) > 0 {
		h := best[s.random.IntN(len(best))]
		if err := s.bind(ctx, c, a, h); !isRefusal(err) {
			return h, err
		}
	}
	a.nominated = nil
	return nil, s.scheduler.Remove(a.original)
}

func isRefusal(err error) bool {
	var refusal *Refusal
	return errors.As(err, &refusal)
}

func (s *Simulator) bind(ctx context.Context, c *cycle, a *queuedPod, h *host) error {
	bound, err := s.scheduler.bind(ctx, c, a.info, h)
	if err == nil {
		a.placed = true
		s.index.add(bound)
	}
	return err
}

// findBestNodes returns the nodes that share the highest score, among those that the scheduler looks at.
func (s *Simulator) findBestNodes(ctx context.Context, a *queuedPod) (*cycle, []*host, error) {
	if err := s.scheduler.snapshot.stores.addOwner(a.info.GetPod()); err != nil {
		return nil, nil, err
	}
	c := s.scheduler.begin(ctx, a.original, a.info.GetPod())
	var best []*host
	switch {
	case !c.status.IsSuccess() || len(s.order) == 0:
	case a.nominated != nil && c.runFilters(ctx, a.nominated).IsSuccess():
		best = []*host{a.nominated}
	default:
		best = s.profile.findHighestScoring(ctx, c, a.keys, s.findFeasibleNodes(ctx, c, a))
	}
	// A canceled plugin stops counting pods without saying so.
	return c, best, ctx.Err()
}

// findFeasibleNodes filters nodes in circular order until enough accept the pod, and returns their indexes.
func (s *Simulator) findFeasibleNodes(ctx context.Context, c *cycle, a *queuedPod) []int {
	nodeIndexes := s.profile.allNodeIndexes
	if !c.candidates.AllNodes() {
		nodeIndexes = sliceutil.Filter(nodeIndexes, func(i int) bool { return c.candidates.NodeNames.Has(s.order[i].name()) })
	}
	filters, sampleSize := s.profile.filtersFor(c, a.keys), numFeasibleNodesToFind(len(nodeIndexes))
	feasible, evaluatedCount, unevaluatedNomination := make([]int, 0, sampleSize), 0, a.nominated
	for ; evaluatedCount < len(nodeIndexes); evaluatedCount++ {
		nodeIndex := nodeIndexes[(s.start+evaluatedCount)%len(nodeIndexes)]
		if s.order[nodeIndex] == unevaluatedNomination {
			unevaluatedNomination = nil
		}
		if filters.accept(ctx, c, s.order[nodeIndex], nodeIndex) {
			if len(feasible) == sampleSize { // the scheduler stops at one too many, and starts there next time
				break
			}
			feasible = append(feasible, nodeIndex)
		}
	}
	if unevaluatedNomination != nil { // the nominated node was evaluated too
		evaluatedCount++
	}
	s.start = (s.start + evaluatedCount) % len(s.order)
	return feasible
}

// numFeasibleNodesToFind is the default percentageOfNodesToScore: half of the nodes, less a point for each
// 125 of them, but at least 5% and at least 100 nodes.
func numFeasibleNodesToFind(nodeCount int) int {
	const basePercent, nodesPerPoint, minPercent, minFeasibleNodes = 50, 125, 5, 100
	percent := max(minPercent, basePercent-nodeCount/nodesPerPoint)
	return min(nodeCount, max(minFeasibleNodes, nodeCount*percent/100))
}

// Close ends the plugins' context.
func (s *Simulator) Close() error { return s.scheduler.Close() }
