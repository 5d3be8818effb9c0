package kubescheduler

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

// narrow returns an in-tree plugin's factory, wrapped if the plugin scans the cluster's pods.
func (r *podLabelIndex) narrow(plugin Plugin) frameworkruntime.PluginFactory {
	if plugin.Name != names.PodTopologySpread && plugin.Name != names.InterPodAffinity {
		return plugin.New
	}
	return func(ctx context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		lister := &narrowLister{SharedLister: handle.SnapshotSharedLister(), NodeInfoLister: handle.SnapshotSharedLister().NodeInfos()}
		built, err := plugin.New(ctx, args, handleWithLister{handle, lister})
		if err != nil {
			return nil, err
		}
		if plugin.Name == names.PodTopologySpread {
			return &narrowSpread{scanningPlugin: built.(scanningPlugin), index: r, lister: lister}, nil
		}
		return narrowAffinity{built.(scanningPlugin), r, lister}, nil
	}
}

type scanningPlugin interface {
	fwk.PreFilterPlugin
	fwk.FilterPlugin
	fwk.PreScorePlugin
	fwk.ScorePlugin
}

type narrowSpread struct {
	scanningPlugin
	index  *podLabelIndex
	lister *narrowLister
	// scored holds the pods that count for the pod being scored, or is nil if any may.
	scored *podSet
	bare   partialNode
}

func spreadSelectors(pod *corev1.Pod, when corev1.UnsatisfiableConstraintAction) (selectors []*metav1.LabelSelector) {
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == when {
			selectors = append(selectors, constraint.LabelSelector)
		}
	}
	return selectors
}

func (p *narrowSpread) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	selectors := spreadSelectors(pod, corev1.DoNotSchedule)
	// A pod with no constraints of its own may get the profile's, whose selectors are not known here.
	if counted, ok := p.index.findSelectablePods(selectors); ok && len(selectors) > 0 {
		// Nodes that add nothing to a count still make its domain exist.
		domains := p.index.emptyNodePerKind
		if distinguishesNodes(pod) {
			domains = p.index.emptyNodes
		}
		nodes = slices.Concat(mergeSets(counted).nodes, domains)
	}
	return p.scanningPlugin.PreFilter(ctx, state, pod, nodes)
}

// PreScore is called only by a Simulator, where the default constraints select by the pod's owner alone.
func (p *narrowSpread) PreScore(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	selectors := spreadSelectors(pod, corev1.ScheduleAnyway)
	if len(pod.Spec.TopologySpreadConstraints) == 0 {
		selectors = append(selectors, ownerSelector(pod))
	}
	p.scored, p.lister.shown = nil, nil
	if counted, ok := p.index.findSelectablePods(selectors); ok {
		p.scored = mergeSets(counted)
		p.lister.shown = p.scored
		if len(p.scored.nodes) == 0 { // the plugin would take that for a cluster without nodes
			p.lister.shown = &podSet{nodes: p.index.emptyNodes[:1]}
		}
	}
	return p.scanningPlugin.PreScore(ctx, state, pod, nodes)
}

func (p *narrowSpread) Score(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	if p.scored != nil {
		partial := p.scored.partial[node]
		if partial == nil {
			p.bare.NodeInfo, partial = node, &p.bare
		}
		node = partial
	}
	return p.scanningPlugin.Score(ctx, state, pod, node)
}

// distinguishesNodes reports whether the pod's spread may treat two nodes of one kind differently.
func distinguishesNodes(pod *corev1.Pod) bool {
	_, found := pod.Spec.NodeSelector[corev1.LabelHostname]
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		found = found || constraint.TopologyKey == corev1.LabelHostname && constraint.WhenUnsatisfiable == corev1.DoNotSchedule
	}
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return found
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		found = found || len(term.MatchFields) > 0
		for _, requirement := range term.MatchExpressions {
			found = found || requirement.Key == corev1.LabelHostname
		}
	}
	return found
}

type narrowAffinity struct {
	scanningPlugin
	index  *podLabelIndex
	lister *narrowLister
}

func (p narrowAffinity) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	selectors := listSelectors(fwk.GetPodAffinityTerms(pod.Spec.Affinity), fwk.GetPodAntiAffinityTerms(pod.Spec.Affinity))
	if counted, ok := p.index.findSelectablePods(selectors); ok {
		nodes = mergeSets(counted).nodes
	}
	p.lister.shown = mergeSets(findSelectingPods(p.index.podsByFilterTerm, pod))
	return p.scanningPlugin.PreFilter(ctx, state, pod, nodes)
}

func (p narrowAffinity) PreScore(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	p.lister.shown = nil
	if counted, ok := p.index.findSelectablePods(listSelectors(preferredTerms(pod))); ok {
		p.lister.shown = mergeSets(append(counted, findSelectingPods(p.index.podsByScoreTerm, pod)...))
	}
	return p.scanningPlugin.PreScore(ctx, state, pod, nodes)
}

// narrowLister returns, for each of a plugin's queries, only the pods that can affect it.
type narrowLister struct {
	fwk.SharedLister
	fwk.NodeInfoLister
	shown *podSet // nil means all
}

func (l *narrowLister) NodeInfos() fwk.NodeInfoLister { return l }

func (l *narrowLister) List() ([]fwk.NodeInfo, error) {
	if l.shown == nil {
		return l.NodeInfoLister.List()
	}
	return l.shown.nodes, nil
}

func (l *narrowLister) HavePodsWithAffinityList() ([]fwk.NodeInfo, error) { return l.List() }

func (l *narrowLister) HavePodsWithRequiredAntiAffinityList() ([]fwk.NodeInfo, error) {
	return l.List()
}

func (l *narrowLister) HavePodsWithRequiredNonHostScopedAntiAffinityList() ([]fwk.NodeInfo, error) {
	nodes, err := l.List()
	return filterNodesWithPods(nodes, fwk.NodeInfo.GetPodsWithRequiredNonHostScopedAntiAffinity), err
}

type handleWithLister struct {
	fwk.Handle
	lister fwk.SharedLister
}

func (h handleWithLister) SnapshotSharedLister() fwk.SharedLister { return h.lister }
