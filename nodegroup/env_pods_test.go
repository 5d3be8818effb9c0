package nodegroup_test

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

type podOption = func(*corev1.Pod)

// addPod adds an unschedulable pod of the ReplicaSet app, named as in "web-1".
func (env *testEnv) addPod(app string, cores float64, options ...podOption) *corev1.Pod {
	name := env.nextName(app)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: "default", UID: types.UID(name), Labels: map[string]string{"app": app}, CreationTimestamp: metav1.NewTime(env.now.Add(-time.Minute)),
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: newResources(cores)}}}},
		Status: corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
		}},
	}
	for _, modify := range options {
		modify(pod)
	}
	env.Pods = append(env.Pods, pod)
	return pod
}

func (env *testEnv) addPods(count int, app string, cores float64, options ...podOption) (pods []*corev1.Pod) {
	for range count {
		pods = append(pods, env.addPod(app, cores, options...))
	}
	return pods
}

func (env *testEnv) addPDB(app string, allowed int32) *policyv1.PodDisruptionBudget {
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: env.nextName("budget"), Namespace: "default"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: newAppSelector(app)},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
	}
	env.pdbs = append(env.pdbs, budget)
	return budget
}

func newAppSelector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func withTopologySpread(key string) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			MaxSkew: 1, TopologyKey: key, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: newAppSelector(pod.Labels["app"]),
		})
	}
}

func withHostAntiAffinity(pod *corev1.Pod) {
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: hostnameLabel, LabelSelector: newAppSelector(pod.Labels["app"])}},
	}}
}

func withNodeSelector(key, value string) podOption {
	return func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{key: value} }
}

func withAnnotation(key, value string) podOption {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func withOwner(apiVersion, kind string) podOption {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences[0].APIVersion, pod.OwnerReferences[0].Kind = apiVersion, kind
	}
}

func withPriority(value int32) podOption { return func(pod *corev1.Pod) { pod.Spec.Priority = &value } }

func withVolume(source corev1.VolumeSource) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: source})
	}
}

func withGPUs(count string) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests[gpuResource] = resource.MustParse(count)
	}
}

// addVolume adds a bound claim and its CSI volume, with node affinity to the label key=value if key is set.
func (env *testEnv) addVolume(claim, key, value string) *corev1.PersistentVolume {
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv-" + claim}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound}}
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "default", Name: claim}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "disks", VolumeHandle: claim}
	if key != "" {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
		}}}}
	}
	env.PersistentVolumes = append(env.PersistentVolumes, volume)
	env.PersistentVolumeClaims = append(env.PersistentVolumeClaims, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: claim, Namespace: "default"},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: volume.Name},
		Status:     corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
	})
	return volume
}

// withClaim gives each pod a volume of its own.
func (env *testEnv) withClaim(key, value string) podOption {
	return func(pod *corev1.Pod) {
		env.addVolume(pod.Name, key, value)
		withVolume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name}})(pod)
	}
}
