package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/expander"
)

// Failures that users of other autoscalers have reported, by the number of their issue. Those of
// executing a plan are tested in package actuator.

func TestPlan_ReportedScaleUpBugs(t *testing.T) {
	runScenario(t, "autoscaler 9150: spread grows all zones in one plan", func(t *testing.T, env *testEnv) {
		a, b := env.addGroup("a", 4, zoneLabel, "a"), env.addGroup("b", 4, zoneLabel, "b")
		env.addNode(a, env.addPod("web", 4, withTopologySpread(zoneLabel)))
		env.addNode(b, env.addPod("web", 4, withTopologySpread(zoneLabel)))
		env.addPods(10, "web", 4, withTopologySpread(zoneLabel))
		assert.Equal(t, nodeCounts{"a": 5, "b": 5}, env.runPass().addedNodes())

		env.state, env.config.ScaleUp.Expander = nodegroup.State{}, expander.LeastWaste
		assert.Equal(t, nodeCounts{"a": 5, "b": 5}, env.runPass().addedNodes(), "also one group at a time")
	})
	runScenario(t, "AKS 2389: spread includes empty zones", func(t *testing.T, env *testEnv) {
		for _, name := range []string{"a", "b", "c"} {
			env.addGroup(name, 4, zoneLabel, name)
		}
		env.addPods(3, "web", 1, withTopologySpread(zoneLabel))
		assert.Equal(t, nodeCounts{"a": 1, "b": 1, "c": 1}, env.runPass().addedNodes())
	})
	runScenario(t, "autoscaler 3721: spread adds no empty node", func(t *testing.T, env *testEnv) {
		for _, name := range []string{"a", "b", "c"} {
			env.addGroup(name, 8, zoneLabel, name)
		}
		env.addPods(100, "web", 0.2, withTopologySpread(zoneLabel))
		assert.Equal(t, nodeCounts{"a": 1, "b": 1, "c": 1}, env.runPass().addedNodes())
	})
	runScenario(t, "autoscaler 4082: each upcoming node has a distinct hostname", func(t *testing.T, env *testEnv) {
		env.addGroup("a", 4).TargetSize = 3
		env.addGroup("b", 4)
		env.addPods(3, "web", 1, withHostAntiAffinity)
		plan := env.runPass()
		assert.Empty(t, plan.addedNodes())
		assert.Empty(t, plan.Packing.Unplaced)
	})
	runScenario(t, "aws-ebs-csi-driver 1278: a new node has its attach limit", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 16)
		full := env.addNode(g, env.addPod("old", 16))
		env.CSINodes = append(env.CSINodes, &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: full.Name}, Spec: storagev1.CSINodeSpec{
			Drivers: []storagev1.CSINodeDriver{{Name: "disks", Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(5))}}},
		}})
		env.addPods(10, "db", 1, env.withClaim("", ""))
		assert.Equal(t, nodeCounts{"a": 2}, env.runPass().addedNodes())

		env.acceptGrowths()
		env.addPod("db", 1, env.withClaim("", ""), func(pod *corev1.Pod) { pod.CreationTimestamp.Time = env.now })
		assert.Equal(t, nodeCounts{"a": 1}, env.runPassAfter(time.Minute).addedNodes(), "an upcoming node has the limit too")
	})
	runScenario(t, "gardener 34: a zonal volume grows its zone from zero, or names the missing label", func(t *testing.T, env *testEnv) {
		b := env.addGroup("b", 4)
		env.addPod("db", 1, env.withClaim(zoneLabel, "b"))
		plan := env.runPass()
		assert.Empty(t, plan.addedNodes())
		assert.Contains(t, plan.Packing.Unplaced[0].Cause.String(), "no label "+zoneLabel)

		env.addGroup("a", 4, zoneLabel, "a")
		b.Template.Labels[zoneLabel] = "b"
		assert.Equal(t, nodeCounts{"b": 1}, env.runPass().addedNodes())
	})
	runScenario(t, "karpenter-provider-aws 3199: daemons count as they are admitted", func(t *testing.T, env *testEnv) {
		env.addGroup("small", 16)
		env.addGroup("large", 32)
		set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "agents", Namespace: "default"}}
		set.Spec.Template.Spec.Containers = []corev1.Container{{Name: "stated", Resources: corev1.ResourceRequirements{Requests: newResources(0.63)}}, {Name: "unstated"}}
		env.DaemonSets = append(env.DaemonSets, set)
		env.LimitRanges = append(env.LimitRanges, &corev1.LimitRange{Spec: corev1.LimitRangeSpec{
			Limits: []corev1.LimitRangeItem{{Type: corev1.LimitTypeContainer, DefaultRequest: newResources(1)}},
		}})
		env.addPod("big", 15)
		assert.Equal(t, nodeCounts{"large": 1}, env.runPass().addedNodes())
	})
	runScenario(t, "autoscaler 6452: a template does not outlive its nodes", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 4)
		for range 2 {
			env.addNode(g).Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
		}
		env.addPod("web", 1)
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonEmpty, "a-2": nodegroup.ReasonEmpty}, env.waitForUnneededTime().startedRemovals())
		env.completeRemovals()
		assert.Equal(t, nodeCounts{"a": 1}, env.runPassAfter(time.Minute).addedNodes())
	})
}

func TestPlan_ReportedScaleDownBugs(t *testing.T) {
	runScenario(t, "autoscaler 9287: a draining node is still a domain", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 8)
		for range 3 {
			env.addNode(g, env.addPod("web", 1, withTopologySpread(hostnameLabel)))
		}
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonNoPlace, "a-2": nodegroup.ReasonNoPlace, "a-3": nodegroup.ReasonNoPlace}, env.runPass().keptReasons())

		for _, pod := range env.Pods {
			pod.Spec.TopologySpreadConstraints[0].NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
		}
		assert.NotEmpty(t, env.runPass().removableNodes(), "autoscaler 8093: unless the pods honor taints")
	})
	runScenario(t, "autoscaler 4369: an unused local volume keeps its node", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 4, zoneLabel, "a")
		env.addVolume("by-hostname", hostnameLabel, env.addNode(g).Name)
		csiNode := env.addNode(g)
		csiNode.Labels["topology.topolvm.io/node"] = csiNode.Name
		env.addVolume("by-driver", "topology.topolvm.io/node", csiNode.Name)
		env.addNode(g).Labels["rack"] = "7"
		env.addVolume("by-label", "rack", "7").Spec.Local = &corev1.LocalVolumeSource{Path: "/data"}
		env.addNode(g)
		env.addVolume("zonal", zoneLabel, "a")
		plan := env.runPass()
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonLocalVolume, "a-2": nodegroup.ReasonLocalVolume, "a-3": nodegroup.ReasonLocalVolume}, plan.keptReasons())
		assert.Equal(t, []string{"a-4"}, plan.removableNodes())
	})
	runScenario(t, "autoscaler 6710: a generic ephemeral volume pins nothing", func(t *testing.T, env *testEnv) {
		env.addUnmanagedNode(4)
		env.StorageClasses = append(env.StorageClasses, &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: "local"}, Provisioner: "disks", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		})
		claim := &corev1.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: new("local")}}
		pod := env.addPod("web", 1, withVolume(corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: claim}}))
		env.addVolume("web-1-data", hostnameLabel, env.addNode(env.addGroup("a", 4), pod).Name)
		env.PersistentVolumeClaims[0].OwnerReferences = []metav1.OwnerReference{{Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}}
		assert.Equal(t, []string{"a-1"}, env.runPass().removableNodes())
	})
	runScenario(t, "autoscaler 6225: init containers and sidecars count", func(t *testing.T, env *testEnv) {
		env.addUnmanagedNode(32)
		first := func(cores float64, policy *corev1.ContainerRestartPolicy) podOption {
			return func(pod *corev1.Pod) {
				pod.Spec.InitContainers = append(pod.Spec.InitContainers, corev1.Container{RestartPolicy: policy, Resources: corev1.ResourceRequirements{Requests: newResources(cores)}})
			}
		}
		sidecar := first(1, new(corev1.ContainerRestartPolicyAlways))
		env.addNode(env.addGroup("seven-eighths", 8), env.addPod("web", 1, first(7, nil)))
		env.addNode(env.addGroup("half", 8), env.addPod("web", 2, sidecar, first(3, nil)))
		env.addNode(env.addGroup("over-half", 7.9), env.addPod("web", 2, sidecar, first(3, nil)))
		assert.Equal(t, []string{"half-1"}, env.runPass().removableNodes())
	})
	runScenario(t, "karpenter 2361: a pod with two PDBs blocks the whole drain", func(t *testing.T, env *testEnv) {
		env.addUnmanagedNode(8)
		env.addNode(env.addGroup("a", 8), env.addPod("web", 1), env.addPod("other", 1))
		env.addPDB("web", 1)
		env.addPDB("web", 1)
		assert.Equal(t, nodegroup.ReasonOverlappingBudgets, env.waitForUnneededTime().keptReasons()["a-1"])
	})
}

func TestPlan_BugsFoundInReview(t *testing.T) {
	runScenario(t, "an old system pod is protected like any other", func(t *testing.T, env *testEnv) {
		env.addUnmanagedNode(8)
		g := env.addGroup("a", 8)
		system := func(pod *corev1.Pod) {
			pod.Namespace, pod.CreationTimestamp.Time = "kube-system", env.now.Add(-48*time.Hour)
		}
		env.addNode(g, env.addPod("dns", 1, system, withAnnotation(safeToEvict, "false")))
		env.addNode(g, env.addPod("dns", 1, system, withVolume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})))
		env.addNode(g, env.addPod("dns", 1, system))
		assert.Empty(t, env.runPass().removableNodes())

		env.config.ScaleDown.EvictSystemPods = true
		assert.Equal(t, reasonsByName{"a-1": nodegroup.ReasonDoNotEvict, "a-2": nodegroup.ReasonLocalData, "unmanaged-1": nodegroup.ReasonNotAutoscaled}, env.runPass().keptReasons())
	})
	runScenario(t, "safe-to-evict does not override a budget", func(t *testing.T, env *testEnv) {
		env.addUnmanagedNode(8)
		env.addNode(env.addGroup("a", 8), env.addPod("web", 1, withAnnotation(safeToEvict, "true")))
		env.addPDB("web", 0)
		assert.Equal(t, nodegroup.ReasonBudgetSpent, env.runPass().keptReasons()["a-1"])
	})
	runScenario(t, "upcoming nodes are not requested again after a restart without state", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 4)
		env.addPods(3, "web", 4)
		require.Equal(t, nodeCounts{"a": 3}, env.runPass().addedNodes())
		env.acceptGrowths()
		env.launchInstance(g)
		setReady(env.registerNode(g, env.launchInstance(g), env.now), false, env.now)
		env.state = nodegroup.State{}
		plan := env.runPassAfter(time.Minute)
		assert.Empty(t, plan.addedNodes())
		assert.Equal(t, 3, plan.groupStatus("a").Upcoming)
	})
	runScenario(t, "an existing node is never counted as new", func(t *testing.T, env *testEnv) {
		g := env.addGroup("a", 4)
		env.addNode(g, env.addPod("other", 3))
		env.addPods(3, "web", 1, withTopologySpread(hostnameLabel), withHostAntiAffinity)
		plan := env.runPass()
		assert.Equal(t, nodeCounts{"a": 2}, plan.addedNodes())
		assert.Len(t, plan.Packing.NewNodes, 2)
		assert.Len(t, plan.Packing.Placements, 3)
	})
	runScenario(t, "an evicted pod's capacity is reserved until it can have been recreated", func(t *testing.T, env *testEnv) {
		env.config.ScaleDown.Unneeded = new(time.Duration(0))
		env.config.ScaleDown.MaxDrains = 2
		env.addUnmanagedNode(4)
		g := env.addGroup("a", 8)
		env.addNode(g, env.addPod("db", 3, withOwner("apps/v1", "StatefulSet")))
		require.Len(t, env.runPass().startedRemovals(), 1)
		env.advanceRemovals(nodegroup.RemovalEvicting)
		env.Pods = nil

		other := newGroup("b", 4)
		env.groups = append(env.groups, &other)
		other.Template.Status.Allocatable[corev1.ResourcePods] = resource.MustParse("1")
		env.addNode(&other, env.addPod("web", 2))
		assert.Equal(t, reasonsByName{"b-1": nodegroup.ReasonCooldown}, env.runPassAfter(time.Second).delayReasons())
		env.advanceRemovals(nodegroup.RemovalDeleted)
		assert.Equal(t, reasonsByName{"b-1": nodegroup.ReasonUnderused}, env.runPassAfter(time.Minute).startedRemovals(), "the pod was not recreated")
	})
}
