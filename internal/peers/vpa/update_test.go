package vpa

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/admission-controller/resource/pod/patch"
	api "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/updater/inplace"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/updater/priority"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/updater/restriction"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/updater/utils"
	vpautils "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

var noBudgets = []*policyv1.PodDisruptionBudget{}

func theirOrder(object *api.VerticalPodAutoscaler, pods []*corev1.Pod, processor vpautils.RecommendationProcessor) []*corev1.Pod {
	calculator := priority.NewUpdatePriorityCalculator(object,
		priority.UpdateConfig{MinChangePriority: 0.1, PodLifetimeUpdateThreshold: 12 * time.Hour, EvictAfterOOMThreshold: 10 * time.Minute},
		processor, priority.NewProcessor())
	for _, pod := range pods {
		calculator.AddPod(pod, start, nil)
	}
	admission := priority.NewScalingDirectionPodEvictionAdmission()
	admission.LoopInit(pods, map[*api.VerticalPodAutoscaler][]*corev1.Pod{object: pods})
	return calculator.GetSortedPods(admission)
}

func planAll(t require.TestingT, w vpa.Workload) vpa.Plan {
	plan, err := vpa.PlanUpdates(start, w, vpa.UpdateConfig{MinReplicas: 1, EvictionTolerance: new(1.0)})
	require.NoError(t, err)
	return plan
}

func TestUpdateOrderMatchesUpstream(t *testing.T) {
	processor, _ := theirCapping(t)
	rapid.Check(t, func(t *rapid.T) {
		w := vpatest.Workloads().Draw(t, "workload")
		if oneIn(t, 3, "requirement") {
			w.Autoscaler.Spec.UpdatePolicy.EvictionRequirements = []vpa.EvictionRequirement{{
				Resources:         rapid.SampledFrom([][]corev1.ResourceName{{"cpu"}, {"memory"}, {"cpu", "memory"}}).Draw(t, "resources"),
				ChangeRequirement: rapid.SampledFrom([]vpa.ChangeRequirement{vpa.TargetHigherThanRequests, vpa.TargetLowerThanRequests}).Draw(t, "change"),
			}}
			for _, pod := range w.Pods {
				pod.Annotations = nil // Differs: upstream lets a container that it never sizes meet a requirement.
			}
		}
		object := convert[api.VerticalPodAutoscaler](t, w.Autoscaler)
		plan, theirs := planAll(t, w), theirOrder(object, w.Pods, processor)
		// Differs: after a quick OOM, upstream keeps a pod that is outside its bounds if the changes add up to nothing.
		updates := sliceutil.Filter(plan.Updates, func(u vpa.Update) bool {
			isKnownDifference := u.Priority.Change == 0 && u.Reason == vpa.ReasonOutsideBounds && len(vpa.PodOOMs(u.Pod)) > 0
			return !isKnownDifference || slices.Contains(theirs, u.Pod)
		})
		require.Equal(t, len(theirs), len(updates))
		priorityOf := func(pod *corev1.Pod) vpa.Priority {
			capped, _, err := processor.Apply(object, pod)
			require.NoError(t, err)
			p := priority.NewProcessor().GetUpdatePriority(pod, object, capped)
			return vpa.Priority{ScaleUp: p.ScaleUp, Change: p.ResourceDiff}
		}
		for i, update := range updates {
			// Upstream's order among equals is arbitrary.
			require.Contains(t, theirs, update.Pod)
			require.Equal(t, priorityOf(theirs[i]), update.Priority)
			require.Equal(t, priorityOf(update.Pod), update.Priority)
		}
		w.Pods = rapid.Permutation(w.Pods).Draw(t, "order")
		require.Equal(t, plan, planAll(t, w))
	})
}

func TestBudgetsMatchUpstream(t *testing.T) {
	_, provider := theirCapping(t)
	client := fake.NewSimpleClientset()
	client.PrependReactor("*", "pods", func(clienttesting.Action) (bool, runtime.Object, error) { return true, &corev1.Pod{}, nil })
	rapid.Check(t, func(t *rapid.T) {
		w := vpatest.Workloads().Draw(t, "workload")
		needed := planAll(t, w).Updates
		mode := rapid.SampledFrom([]vpa.UpdateMode{vpa.ModeRecreate, vpa.ModeInPlaceOrRecreate, vpa.ModeInPlace}).Draw(t, "mode")
		w.Autoscaler.Spec.UpdatePolicy.UpdateMode = mode
		kind := rapid.SampledFrom([]string{"ReplicaSet", "Job"}).Draw(t, "owner")
		for _, pod := range w.Pods {
			pod.OwnerReferences[0].Kind = kind
			// Differs: a resize in progress, which upstream leaves out of the count.
			switch state := rapid.SampledFrom([]string{"", "", "", "", "", "Pending", "Infeasible", "Deferred"}).Draw(t, "state"); {
			case state == "Pending":
				pod.Status.Phase = corev1.PodPending
			case state != "" && mode != vpa.ModeInPlace:
				pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
					Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: state, LastTransitionTime: metav1.NewTime(start),
				})
			}
		}
		replicas := max(1, int32(len(w.Pods))+rapid.Int32Range(-2, 2).Draw(t, "more replicas"))
		w.Replicas[vpa.Owner{Kind: "ReplicaSet", Name: "web"}] = replicas
		config := vpa.UpdateConfig{
			MinReplicas: rapid.IntRange(1, 3).Draw(t, "min replicas"), EvictionTolerance: new(float64(rapid.IntRange(0, 4).Draw(t, "quarters")) / 4),
		}
		plan, err := vpa.PlanUpdates(start, w, config)
		require.NoError(t, err)

		factory := informers.NewSharedInformerFactory(client, 0)
		require.NoError(t, factory.Apps().V1().ReplicaSets().Informer().GetStore().Add(
			&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web"}, Spec: appsv1.ReplicaSetSpec{Replicas: &replicas}}))
		limits := restriction.NewPodsRestrictionFactory(client, factory, config.MinReplicas, *config.EvictionTolerance,
			[]patch.Calculator{inplace.NewResourceInPlaceUpdatesCalculator(provider)}, false)
		object, events := convert[api.VerticalPodAutoscaler](t, w.Autoscaler), &record.FakeRecorder{}
		stats, owners, err := limits.GetCreatorMaps(w.Pods, object)
		require.NoError(t, err)
		evictor, resizer := limits.NewPodsEvictionRestriction(stats, owners), limits.NewPodsInPlaceRestriction(stats, owners)
		// Upstream's restrictions judge the pods that need an update, in order.
		for _, update := range needed {
			var expected, actual vpa.Action
			decision := utils.InPlaceEvict
			if mode != vpa.ModeRecreate {
				decision = resizer.CanInPlaceUpdate(update.Pod, object, nil)
			}
			if decision == utils.InPlaceApproved {
				expected = vpa.ResizeInPlace
				require.NoError(t, resizer.InPlaceUpdate(update.Pod, object, events))
			} else if decision == utils.InPlaceEvict && evictor.Evict(update.Pod, object, events) == nil {
				expected = vpa.Evict
			}
			if i := slices.IndexFunc(plan.Updates, func(u vpa.Update) bool { return u.Pod == update.Pod }); i >= 0 {
				actual = plan.Updates[i].Action
			}
			require.Equal(t, expected, actual, update.Pod.Name)
		}
		client.ClearActions()
	})
}

// The planner carries work over from one pod to the next, which must not show.
func TestEachPodIsSizedAsIfAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawTestCase(t, vpatest.Admissions())
		w := vpa.Workload{Autoscaler: s.Autoscaler, LimitRanges: s.ranges(), Budgets: noBudgets, Replicas: map[vpa.Owner]int32{{Kind: "ReplicaSet", Name: "web"}: 1}}
		_, sized := admit(t, s)
		config := vpa.UpdateConfig{Size: s.Config, MinReplicas: 1, EvictionTolerance: new(1.0)}
		var updates []vpa.Update
		var kept []vpa.Kept
		for i, pod := range rapid.Permutation([]*corev1.Pod{s.Pod, sized, sized, drawTestCase(t, vpatest.Admissions()).Pod}).Draw(t, "pods") {
			pod = pod.DeepCopy()
			pod.Name, pod.Status = fmt.Sprint("web-", i), vpatest.RunningSince(start.Add(-day))
			alone := w
			alone.Pods, w.Pods = []*corev1.Pod{pod}, append(w.Pods, pod)
			plan, err := vpa.PlanUpdates(start, alone, config)
			require.NoError(t, err)
			updates, kept = append(updates, plan.Updates...), append(kept, plan.Kept...)
		}
		plan, err := vpa.PlanUpdates(start, w, config)
		require.NoError(t, err)
		require.ElementsMatch(t, updates, plan.Updates)
		require.Equal(t, kept, plan.Kept)
	})
}
