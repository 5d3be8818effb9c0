package kubescheduler

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

// snapshot is the cluster as the plugins see it. The scheduler's own snapshot is refreshed from a
// cache, at a cost that grows with the cluster; this one is changed in place.
type snapshot struct {
	fwk.SharedLister // empty: it handles the queries for pod groups
	stores           *stores
	devices          *devices // nil unless DynamicResources runs

	hosts map[string]*host
	all   []fwk.NodeInfo
	// claims counts the pods that use each claim.
	claims map[string]int
	// current is the pod being filtered, whose own nomination does not count against it.
	current fwk.PodInfo
}

type host struct {
	info          *framework.NodeInfo
	nominatedPods []fwk.PodInfo
}

func (h *host) name() string { return h.info.Node().Name }

func newSnapshot() *snapshot {
	return &snapshot{
		SharedLister: cache.NewEmptySnapshot(),
		stores:       newStores(),
		hosts:        map[string]*host{},
		claims:       map[string]int{},
	}
}

func (s *snapshot) addNode(node *corev1.Node) (*host, error) {
	if s.hosts[node.Name] != nil {
		return nil, fmt.Errorf("two nodes are named %q", node.Name)
	}
	h := &host{info: framework.NewNodeInfo()}
	s.hosts[node.Name] = h
	s.all = append(s.all, h.info)
	return h, s.setNode(h, node)
}

func (s *snapshot) setNode(h *host, node *corev1.Node) error {
	h.info.SetNode(admitNode(node))
	return s.stores.nodes.Add(h.info.Node())
}

func (s *snapshot) removeNode(h *host) error {
	if err := s.removePods(h, func(fwk.PodInfo) bool { return true }); err != nil {
		return err
	}
	delete(s.hosts, h.name())
	s.all = slices.DeleteFunc(s.all, func(info fwk.NodeInfo) bool { return info == h.info })
	return s.stores.nodes.Delete(h.info.Node())
}

// addPod binds an admitted pod.
func (s *snapshot) addPod(h *host, pod fwk.PodInfo) error {
	pod.GetPod().Spec.NodeName = h.name()
	h.info.AddPodInfo(pod)
	for claim := range framework.PodPVCKeys(pod.GetPod()) {
		s.claims[claim]++
	}
	return s.stores.pods.Add(pod.GetPod())
}

// removePods builds the node again without some pods. NodeInfo.RemovePod would need them to have UIDs.
func (s *snapshot) removePods(h *host, leaves func(fwk.PodInfo) bool) error {
	rebuilt := framework.NewNodeInfo()
	rebuilt.SetNode(h.info.Node())
	for _, pod := range h.info.GetPods() {
		if !leaves(pod) {
			rebuilt.AddPodInfo(pod)
			continue
		}
		for claim := range framework.PodPVCKeys(pod.GetPod()) {
			s.claims[claim]--
			if s.claims[claim] == 0 {
				delete(s.claims, claim)
			}
		}
		// A pod that has moved may be in the store under its new node already.
		if stored, _, _ := s.stores.pods.Get(pod.GetPod()); stored == pod.GetPod() {
			if err := s.stores.pods.Delete(stored); err != nil {
				return err
			}
		}
	}
	*h.info = *rebuilt
	return nil
}

func (s *snapshot) NodeInfos() fwk.NodeInfoLister       { return s }
func (s *snapshot) StorageInfos() fwk.StorageInfoLister { return s }
func (s *snapshot) IsPVCUsedByPods(key string) bool     { return s.claims[key] > 0 }
func (s *snapshot) List() ([]fwk.NodeInfo, error)       { return s.all, nil }

func (s *snapshot) Get(name string) (fwk.NodeInfo, error) {
	if h := s.hosts[name]; h != nil {
		return h.info, nil
	}
	return nil, fmt.Errorf("no node is named %q", name)
}

func (s *snapshot) HavePodsWithAffinityList() ([]fwk.NodeInfo, error) {
	return filterNodesWithPods(s.all, fwk.NodeInfo.GetPodsWithAffinity), nil
}

func (s *snapshot) HavePodsWithRequiredAntiAffinityList() ([]fwk.NodeInfo, error) {
	return filterNodesWithPods(s.all, fwk.NodeInfo.GetPodsWithRequiredAntiAffinity), nil
}

func (s *snapshot) HavePodsWithRequiredNonHostScopedAntiAffinityList() ([]fwk.NodeInfo, error) {
	return filterNodesWithPods(s.all, fwk.NodeInfo.GetPodsWithRequiredNonHostScopedAntiAffinity), nil
}

func filterNodesWithPods(nodes []fwk.NodeInfo, pods func(fwk.NodeInfo) []fwk.PodInfo) []fwk.NodeInfo {
	var found []fwk.NodeInfo
	for _, node := range nodes {
		if len(pods(node)) > 0 {
			found = append(found, node)
		}
	}
	return found
}

func (s *snapshot) NominatedPodsForNode(name string) []fwk.PodInfo {
	h := s.hosts[name]
	if h == nil {
		return nil
	}
	return sliceutil.Filter(h.nominatedPods, func(pod fwk.PodInfo) bool { return pod != s.current })
}

// Only preemption changes nominations, and it does not run here.

func (*snapshot) AddNominatedPod(klog.Logger, fwk.PodInfo, *fwk.NominatingInfo) {}
func (*snapshot) DeleteNominatedPodIfExists(*corev1.Pod)                        {}
func (*snapshot) UpdateNominatedPod(klog.Logger, *corev1.Pod, fwk.PodInfo)      {}
