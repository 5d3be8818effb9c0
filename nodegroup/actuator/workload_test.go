package actuator_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// protection is a property that forbids the eviction of a pod.
type protection string

const (
	notSafeToEvict protection = "safe-to-evict=false"
	doNotDisrupt   protection = "do-not-disrupt"
	noController   protection = "no controller"
	localStorage   protection = "local storage"
)

// workload is a compact description of a simulator.Workload and its PDB.
type workload struct {
	// name has no hyphen, so it is the part of a pod's name before the first one.
	name                string
	replicas            int
	milliCPU, memoryMiB int64
	isStatefulSet       bool
	hostAntiAffinity    bool
	zoneSpread          bool
	// zone or pool, if not empty, is a node selector.
	zone, pool string
	protection protection
	// maxUnavailable, if not nil, gives the workload a PDB.
	maxUnavailable *int
	// gracePeriod is also how long a pod takes to terminate. Zero means 5 seconds.
	gracePeriod time.Duration
}

var daemonSet = &workload{name: "agent", milliCPU: 100, memoryMiB: 128}

// maxBindDelay is the longest time that a binding is in flight. It is below the default BindWait.
const maxBindDelay = 4 * time.Second

// newSmallWorkload returns a workload of which several pods fit on a node with 4 CPUs.
func newSmallWorkload(replicas int) *workload {
	return &workload{name: "small", replicas: replicas, milliCPU: 500, memoryMiB: 1024}
}

// newLargeWorkload returns a workload of which one pod fits on a node with 4 CPUs.
func newLargeWorkload(replicas int) *workload {
	return &workload{name: "large", replicas: replicas, milliCPU: 3500, memoryMiB: 1024}
}

// newProtectedWorkload returns a workload with no replicas, whose pods must not be evicted.
func newProtectedWorkload(protection protection) *workload {
	return &workload{name: "protected", milliCPU: 500, memoryMiB: 1024, protection: protection}
}

func (w *workload) newSelector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": w.name}}
}

func (w *workload) newPodTemplate() corev1.PodTemplateSpec {
	template := simulator.NewPodTemplate(w.milliCPU, w.memoryMiB)
	template.Namespace = metav1.NamespaceDefault
	template.Labels = w.newSelector().MatchLabels
	spec := &template.Spec
	spec.TerminationGracePeriodSeconds = new(int64(cmp.Or(w.gracePeriod, 5*time.Second).Seconds()))
	if w.zone != "" {
		spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: w.zone}
	}
	if w.pool != "" {
		spec.NodeSelector = map[string]string{poolLabel: w.pool}
	}
	if w.hostAntiAffinity {
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: w.newSelector()}},
		}}
	}
	if w.zoneSpread {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: w.newSelector(),
		}}
	}
	switch w.protection {
	case notSafeToEvict:
		template.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
	case doNotDisrupt:
		template.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
	case localStorage:
		spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	}
	return template
}

// newPod returns a pending pod of w that is in no cluster.
func (w *workload) newPod(name string) *corev1.Pod {
	template := w.newPodTemplate()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec, Status: corev1.PodStatus{Phase: corev1.PodPending}}
	pod.Name = name
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: w.name, UID: types.UID(w.name), Controller: new(true)}}
	return pod
}

func (w *workload) kind() simulator.Kind {
	switch {
	case w == daemonSet:
		return simulator.DaemonSet
	case w.protection == noController:
		return simulator.BarePods
	case w.isStatefulSet:
		return simulator.StatefulSet
	}
	return simulator.Deployment
}

// isProtected reports whether pod has a protection. The test pods have no other annotation or volume.
func isProtected(pod *corev1.Pod) bool {
	return len(pod.Annotations) > 0 || len(pod.Spec.Volumes) > 0 || len(pod.OwnerReferences) == 0
}

// isHealthy reports whether pod counts as available for a PDB.
func isHealthy(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && kubeobj.TrueCondition(pod, corev1.PodReady) != nil
}

func (e *testEnv) createWorkloads() {
	workloads := e.workloads
	if e.hasDaemonSet {
		workloads = append([]*workload{daemonSet}, workloads...)
	}
	for _, w := range workloads {
		require.NoError(e.t, e.cluster.SetWorkload(simulator.Workload{Name: w.name, Kind: w.kind(), Replicas: w.replicas, Template: w.newPodTemplate()}))
		if w.maxUnavailable != nil {
			e.setPDB(w, *w.maxUnavailable)
		}
	}
}

func (e *testEnv) setPDB(w *workload, maxUnavailable int) {
	w.maxUnavailable = &maxUnavailable
	require.NoError(e.t, e.cluster.SetBudget(&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: w.name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: w.newSelector(), MaxUnavailable: new(intstr.FromInt(maxUnavailable))},
	}))
}

func (e *testEnv) scaleWorkload(w *workload, replicas int) {
	e.logf("%s is scaled to %d", w.name, replicas)
	w.replicas = replicas
	require.NoError(e.t, e.cluster.Scale(w.name, replicas))
}

// getWorkload returns the workload that pod belongs to.
func (e *testEnv) getWorkload(pod *corev1.Pod) *workload {
	return e.getWorkloadByName(pod.Labels["app"])
}

func (e *testEnv) getWorkloadByName(name string) *workload {
	if name == daemonSet.name {
		return daemonSet
	}
	return e.workloads[slices.IndexFunc(e.workloads, func(w *workload) bool { return w.name == name })]
}

// addBoundReplica scales w up by one pod, and binds that pod to nodeName after delay. It ignores
// taints and cordons.
func (e *testEnv) addBoundReplica(w *workload, nodeName string, delay time.Duration) *corev1.Pod {
	pod, err := e.cluster.CreateReplica(w.name, func(pod *corev1.Pod) {
		// The StatefulSet controller deletes a pod with any other name.
		nextName := fmt.Sprint(w.name, "-", w.replicas)
		if w.isStatefulSet && e.cluster.Pod(pod.Namespace, nextName) == nil {
			pod.Name = nextName
		}
	})
	require.NoError(e.t, err)
	require.NoError(e.t, e.cluster.Bind(pod.Namespace, pod.Name, nodeName, delay))
	e.scaleWorkload(w, w.replicas+1)
	return pod
}

// addReplicaIgnoringTaints adds a pod of w to node if it fits, as a client that sets spec.nodeName
// does. It does nothing while a deletion of the instance is in flight: no autoscaler could protect
// that pod.
func (e *testEnv) addReplicaIgnoringTaints(w *workload, node *corev1.Node) {
	if e.checker.isMember(node.Name) && !e.faults.isDeletionInFlight(node.Name) && e.fitsOnNode(w, node) {
		e.addBoundReplica(w, node.Name, 0)
	}
}

// replaceWithProtectedPod force-deletes a StatefulSet's pod, and creates a pod with the same name that
// must not be evicted.
func (e *testEnv) replaceWithProtectedPod(pod *corev1.Pod) {
	e.logf("%s is replaced", pod.Name)
	require.NoError(e.t, e.cluster.DeletePod(pod.Namespace, pod.Name, new(time.Duration(0))))
	_, err := e.cluster.CreateReplica(e.getWorkload(pod).name, func(replacement *corev1.Pod) {
		replacement.Name = pod.Name
		replacement.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
	})
	require.NoError(e.t, err)
}

// listWorkloadPods returns the pods that are bound or being bound to nodeName, except the DaemonSet's.
func (e *testEnv) listWorkloadPods(nodeName string) []*corev1.Pod {
	bindings := e.cluster.BindingsInFlight()
	return sliceutil.Filter(e.cluster.Objects().Pods, func(pod *corev1.Pod) bool {
		return cmp.Or(pod.Spec.NodeName, bindings[pod.UID]) == nodeName && e.getWorkload(pod) != daemonSet
	})
}

// fitsOnNode reports whether the selector, the anti-affinity and the requests of w allow one more of its
// pods on node, which may be a template.
func (e *testEnv) fitsOnNode(w *workload, node *corev1.Node) bool {
	if w.zone != "" && w.zone != node.Labels[corev1.LabelTopologyZone] || w.pool != "" && w.pool != node.Labels[poolLabel] {
		return false
	}
	milliCPU, memoryMiB := w.milliCPU, w.memoryMiB
	if e.hasDaemonSet {
		milliCPU += daemonSet.milliCPU
		memoryMiB += daemonSet.memoryMiB
	}
	for _, pod := range e.listWorkloadPods(node.Name) {
		other := e.getWorkload(pod)
		if w.hostAntiAffinity && other == w {
			return false
		}
		milliCPU += other.milliCPU
		memoryMiB += other.memoryMiB
	}
	allocatable := node.Status.Allocatable
	return milliCPU <= allocatable.Cpu().MilliValue() && memoryMiB<<20 <= allocatable.Memory().Value()
}

// satisfiesZoneSpread reports whether the spread constraint of w allows one more of its pods on node.
func (e *testEnv) satisfiesZoneSpread(w *workload, node *corev1.Node) bool {
	if !w.zoneSpread || w.zone != "" {
		return true
	}
	zone := node.Labels[corev1.LabelTopologyZone]
	podCounts := map[string]int{zone: 0}
	for _, other := range e.listNodes() {
		podCounts[other.Labels[corev1.LabelTopologyZone]] += len(sliceutil.Filter(e.listWorkloadPods(other.Name), func(pod *corev1.Pod) bool {
			return pod.DeletionTimestamp == nil && e.getWorkload(pod) == w
		}))
	}
	return podCounts[zone] == slices.Min(slices.Collect(maps.Values(podCounts)))
}
