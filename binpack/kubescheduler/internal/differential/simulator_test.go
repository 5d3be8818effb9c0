package differential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/events"
	podhelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
)

// rounds add nodes, and then schedule all that is pending.
type rounds struct {
	Namespaces []*corev1.Namespace
	Nodes      [][]*corev1.Node
	Pods       []*corev1.Pod
}

func (d *generator) rounds() rounds {
	d.minor, d.healthy = 37, true
	for _, t := range []topic{inlineDisks, boundVolumes, waitingVolumes, attachLimits, podShapes} {
		d.uses[t] = false
	}
	for _, t := range subset(d, requests, spread, podAffinity, podAntiAffinity, taints, nodeSelection) {
		d.uses[t] = true
	}
	kinds := some(d, 1, 4, func() *corev1.Node {
		node := d.node("")
		if d.oneIn(4) {
			node.Status.Images = []corev1.ContainerImage{{Names: []string{"web:1"}, SizeBytes: 900 << 20}}
		}
		return node
	})
	r := rounds{Namespaces: d.namespaceObjects()}
	for range d.between(1, 2) {
		var nodes []*corev1.Node
		for i := range pick(d, 3, 2, 6, 12, 130, 260) { // above 100, the scheduler looks at only some
			node := kinds[i*7/3%len(kinds)].DeepCopy()
			node.Name = fmt.Sprint("n", len(slices.Concat(r.Nodes...))+i)
			node.Labels[hostKey] = node.Name
			nodes = append(nodes, node)
		}
		r.Nodes = append(r.Nodes, nodes)
	}
	for range d.between(1, 5) {
		first := d.pod()
		first.Spec.Resources, first.CreationTimestamp = nil, epoch // so that defaults are all that admission adds
		first.Spec.Containers[0].Image = pick(d, "web:1", "db:1")
		if d.oneIn(2) {
			first.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: first.Name, Controller: new(true)}}
		}
		for range pick(d, 1, 3, 6, 12) {
			pod := first.DeepCopy()
			pod.Name = d.name("r")
			pod.UID = ""
			if d.enables(nominations, 2) {
				pod.Status.NominatedNodeName = pick(d, nodeNames[:2]...)
			}
			r.Pods = slices.Insert(r.Pods, d.below(len(r.Pods)+1), pod)
		}
	}
	return r
}

// The Simulator's every choice must be one that the scheduler's own algorithm scores highest.
func TestSimulatorChoosesAsTheSchedulerDoes(t *testing.T) {
	checkAll(t, 100, (*generator).rounds, checkRounds)
}

func checkRounds(r rounds, counts caseCounts) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if _, err := emulate(37); err != nil {
		return err
	}
	simulator, err := kubescheduler.NewSimulator(ctx, binpack.Objects{Namespaces: r.Namespaces}, kubescheduler.SimulatorConfig{})
	if err != nil {
		return err
	}
	upstream, err := newRealScheduler(ctx, r)
	if err != nil {
		return err
	}
	pending := r.Pods
	for _, nodes := range r.Nodes {
		if err := simulator.AddNodes(binpack.Objects{Nodes: nodes}); err != nil {
			return err
		}
		for _, node := range nodes {
			node = node.DeepCopy()
			coredefaults.SetObjectDefaults_Node(node)
			upstream.Cache.AddNode(klog.Logger{}, node)
		}
		placed, left, err := simulator.Schedule(ctx, pending)
		err = errors.Join(err, upstream.follow(ctx, pending, placed, counts))
		if err != nil {
			return err
		}
		pending = left
	}
	counts["left pending"] += len(pending)
	return nil
}

// realScheduler is kube-scheduler with its own cache and algorithm, and one worker. Its loop does not run.
type realScheduler struct {
	*scheduler.Scheduler
	snapshot *cache.Snapshot
	scored   []fwk.NodeInfo
}

func (*realScheduler) Name() string { return "Witness" }

func (s *realScheduler) PreScore(_ context.Context, _ fwk.CycleState, _ *corev1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	s.scored = nodes
	return nil
}

func newRealScheduler(ctx context.Context, r rounds) (*realScheduler, error) {
	defaults, err := latest.Default()
	if err != nil {
		return nil, err
	}
	s, client, profile := &realScheduler{snapshot: cache.NewEmptySnapshot()}, fake.NewClientset(), defaults.Profiles[0]
	profile.Plugins.PreScore.Enabled = []config.Plugin{{Name: s.Name()}}
	factory := informers.NewSharedInformerFactory(client, 0)
	s.Scheduler, err = scheduler.New(ctx, client, factory, nil, func(string) events.EventRecorderLogger { return &events.FakeRecorder{} },
		scheduler.WithProfiles(profile), scheduler.WithParallelism(1), scheduler.WithNodeInfoSnapshot(s.snapshot),
		scheduler.WithFrameworkOutOfTreeRegistry(frameworkruntime.Registry{
			s.Name(): func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return s, nil },
		}))
	for _, namespace := range r.Namespaces {
		namespace = namespace.DeepCopy()
		coredefaults.SetObjectDefaults_Namespace(namespace)
		err = errors.Join(err, factory.Core().V1().Namespaces().Informer().GetStore().Add(namespace))
	}
	for _, pod := range r.Pods {
		pod = admitted(pod)
		err = errors.Join(err, factory.Core().V1().Pods().Informer().GetStore().Add(pod))
		for _, owner := range pod.OwnerReferences {
			err = errors.Join(err, factory.Apps().V1().ReplicaSets().Informer().GetStore().Add(&appsv1.ReplicaSet{
				ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: owner.Name},
				Spec:       appsv1.ReplicaSetSpec{Selector: &metav1.LabelSelector{MatchLabels: pod.Labels}},
			}))
		}
	}
	return s, err
}

func admitted(original *corev1.Pod) *corev1.Pod {
	pod := original.DeepCopy()
	pod.Namespace, pod.UID = cmp.Or(pod.Namespace, "default"), types.UID(formatPodID(pod))
	coredefaults.SetObjectDefaults_Pod(pod)
	return pod
}

// follow goes through the queue, and takes the simulator's side in each tie.
func (s *realScheduler) follow(ctx context.Context, pods []*corev1.Pod, placed []binpack.Placement, counts caseCounts) error {
	var queue []*framework.PodInfo
	for _, pod := range pods {
		info, err := framework.NewPodInfo(admitted(pod))
		if err != nil {
			return err
		}
		s.SchedulingQueue.Add(ctx, info.Pod) // which records its nomination
		queue = append(queue, info)
	}
	slices.SortStableFunc(queue, func(a, b *framework.PodInfo) int {
		return cmp.Compare(podhelpers.PodPriority(b.Pod), podhelpers.PodPriority(a.Pod))
	})
	for again := true; again; {
		again = false
		for _, info := range queue {
			pod := info.Pod
			if pod.Spec.NodeName != "" {
				continue
			}
			best, err := s.best(ctx, info)
			if err != nil {
				return err
			}
			again = again || len(best) > 0 || pod.Status.NominatedNodeName != ""
			s.SchedulingQueue.Delete(klog.Logger{}, pod)
			pod.Status.NominatedNodeName = ""
			if len(best) == 0 {
				continue
			}
			if len(placed) == 0 || placed[0].Pod.Name != pod.Name || !slices.Contains(best, placed[0].Node) {
				return fmt.Errorf("the scheduler puts %s on one of %v next, and the simulator does not", pod.Name, best)
			}
			counts[fmt.Sprintf("choices, from a sample: %t, with a tie: %t", len(s.scored) >= 100, len(best) > 1)]++
			pod.Spec.NodeName, placed = placed[0].Node, placed[1:]
			if err := s.Cache.AddPod(klog.Logger{}, pod); err != nil {
				return err
			}
		}
	}
	if len(placed) > 0 {
		return fmt.Errorf("the scheduler finds no node for %s", placed[0].Pod.Name)
	}
	return nil
}

// best returns the scheduler's choice, and the nodes with the same score.
func (s *realScheduler) best(ctx context.Context, info *framework.PodInfo) (nodes []string, err error) {
	if err := s.Cache.UpdateSnapshot(klog.Logger{}, s.snapshot); err != nil {
		return nil, err
	}
	s.scored = nil
	profile, state := s.Profiles[corev1.DefaultSchedulerName], framework.NewCycleState()
	result, err := s.SchedulePod(ctx, profile, state, &framework.QueuedPodInfo{PodInfo: info})
	if _, unfit := errors.AsType[*framework.FitError](err); unfit {
		return nil, nil
	} else if err != nil || s.scored == nil {
		return []string{result.SuggestedHost}, err
	}
	scores, status := profile.RunScorePlugins(ctx, state, info.Pod, s.scored)
	chosen := slices.IndexFunc(scores, func(score fwk.NodePluginScores) bool { return score.Name == result.SuggestedHost })
	for _, score := range scores {
		if score.TotalScore == scores[chosen].TotalScore {
			nodes = append(nodes, score.Name)
		}
	}
	return nodes, status.AsError()
}
