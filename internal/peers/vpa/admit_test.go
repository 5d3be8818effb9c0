package vpa

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	admission "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/admission-controller/resource"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/admission-controller/resource/pod/patch"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/admission-controller/resource/pod/recommendation"
	api "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/limitrange"
	vpautils "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"
	"k8s.io/client-go/informers"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

func theirCapping(t require.TestingT, ranges ...*corev1.LimitRange) (vpautils.RecommendationProcessor, recommendation.Provider) {
	// The informer never starts, so it needs no client.
	factory := informers.NewSharedInformerFactory(nil, 0)
	for _, lr := range ranges {
		require.NoError(t, factory.Core().V1().LimitRanges().Informer().GetIndexer().Add(lr))
	}
	calculator, err := limitrange.NewLimitsRangeCalculator(factory)
	require.NoError(t, err)
	processor := vpautils.NewCappingRecommendationProcessor(calculator)
	return processor, recommendation.NewProvider(calculator, processor)
}

// theirAdmission returns the pod as upstream's webhook patches it, or nil if that panics.
func theirAdmission(t require.TestingT, s testCase) *corev1.Pod {
	_, provider := theirCapping(t, s.LimitRange)
	calculator := patch.NewResourceUpdatesCalculator(provider, resource.QuantityValue{Quantity: vpa.CPU.Quantity(s.Config.MaxBoostMillicores)})
	pod, object := s.Pod.DeepCopy(), convert[api.VerticalPodAutoscaler](t, s.Autoscaler)
	pod.Annotations = map[string]string{"present": ""}
	records, err := func() (records []admission.PatchRecord, err error) {
		defer func() {
			if recover() != nil {
				err = errPanicked
			}
		}()
		return calculator.CalculatePatches(pod, object)
	}()
	if errors.Is(err, errPanicked) {
		return nil
	}
	require.NoError(t, err)
	original, err := json.Marshal(pod)
	require.NoError(t, err)
	patched, err := convert[jsonpatch.Patch](t, &records).Apply(original)
	require.NoError(t, err)
	return convert[corev1.Pod](t, new(json.RawMessage(patched)))
}

var errPanicked = errors.New("upstream panicked")

func admit(t require.TestingT, s testCase) (vpa.Resize, *corev1.Pod) {
	resize, err := vpa.Admit(s.Autoscaler, s.Pod, s.ranges(), s.Config)
	require.NoError(t, err)
	return resize, resize.Apply(s.Pod)
}

// sizes lists each container's request and limit.
func sizes(pod *corev1.Pod, r vpa.Resource) (all [][2]int64) {
	for _, each := range containerResources(pod) {
		all = append(all, [2]int64{amount(r, each.Requests), amount(r, each.Limits)})
	}
	return all
}

// withTarget returns the scene with one of the bounds as the target, and no bounds.
func (s testCase) withTarget(list func(vpa.ContainerResources) corev1.ResourceList) testCase {
	a := *s.Autoscaler
	a.Status.Recommendation = &vpa.RecommendedResources{}
	for _, c := range s.Autoscaler.Status.Recommendation.ContainerRecommendations {
		a.Status.Recommendation.ContainerRecommendations = append(a.Status.Recommendation.ContainerRecommendations,
			vpa.ContainerResources{ContainerName: c.ContainerName, LowerBound: list(c), Target: list(c), UpperBound: list(c)})
	}
	s.Autoscaler = &a
	return s
}

func (s testCase) without(limitType corev1.LimitType) testCase {
	s.LimitRange = s.LimitRange.DeepCopy()
	s.LimitRange.Spec.Limits = slices.DeleteFunc(s.LimitRange.Spec.Limits, func(item corev1.LimitRangeItem) bool { return item.Type == limitType })
	return s
}

// only returns the scene's pod with one resource as it is in sized.
func (s testCase) only(r vpa.Resource, sized *corev1.Pod) *corev1.Pod {
	pod := s.Pod.DeepCopy()
	for i, size := range sizes(sized, r) {
		for j, list := range []*corev1.ResourceList{&pod.Spec.Containers[i].Resources.Requests, &pod.Spec.Containers[i].Resources.Limits} {
			if size[j] > 0 {
				setAmount(list, r, size[j])
			}
		}
	}
	return pod
}

func (s testCase) requestsOnly(container string) bool {
	return slices.ContainsFunc(s.Autoscaler.Spec.ResourcePolicy.ContainerPolicies, func(p vpa.ContainerPolicy) bool {
		return p.ContainerName == container && p.ControlledValues == vpa.RequestsOnly
	})
}

// theirSizes returns upstream's answer for a resource, or the row of docs/upstream.md that excuses ours.
func (s testCase) theirSizes(t require.TestingT, r vpa.Resource) (theirs [][2]int64, difference string) {
	pod := theirAdmission(t, s)
	if pod == nil {
		require.Less(t, len(s.Autoscaler.Status.Recommendation.ContainerRecommendations), len(s.Pod.Spec.Containers))
		return nil, "pod range, container without recommendation"
	}
	theirs = sizes(pod, r)
	if s.admissionError(t, s.only(r, pod)) != nil {
		return nil, "refused by the API server"
	}
	unscaled := theirAdmission(t, s.without(corev1.LimitTypePod))
	unranged := sizes(theirAdmission(t, s.without(corev1.LimitTypePod).without(corev1.LimitTypeContainer)), r)
	for i, size := range sizes(unscaled, r) {
		if size[0] < unranged[i][0] && s.requestsOnly(s.Pod.Spec.Containers[i].Name) {
			return nil, "container maximum under RequestsOnly"
		}
	}
	scaled := s.admissionError(t, s.only(r, unscaled)) != nil || !slices.Equal(theirs, sizes(unscaled, r))
	// Upstream may also scale, and then have a container's own bound hide it.
	free := s.without(corev1.LimitTypeContainer)
	free.Autoscaler = convert[vpa.Autoscaler](t, s.Autoscaler)
	free.Autoscaler.Spec.ResourcePolicy = nil
	plain := len(s.Autoscaler.Status.Recommendation.ContainerRecommendations) == len(s.Pod.Spec.Containers) &&
		!slices.ContainsFunc(s.Pod.Spec.Containers, func(c corev1.Container) bool { return s.requestsOnly(c.Name) }) &&
		slices.Equal(theirs, sizes(theirAdmission(t, free), r)) &&
		slices.Equal(sizes(unscaled, r), sizes(theirAdmission(t, free.without(corev1.LimitTypePod)), r))
	switch {
	case !scaled:
		return theirs, ""
	case !plain:
		return nil, "pod range together with a container's own bound"
	case slices.ContainsFunc(theirs, func(size [2]int64) bool { return size[0] == 0 }):
		return nil, "scaled to zero"
	case r == vpa.Memory && theirs[0][0] > sizes(unscaled, r)[0][0]:
		return nil, "pod minimum, memory rounded down"
	case slices.ContainsFunc(theirs, func(size [2]int64) bool { return size[1] == 0 }):
		return nil, "pod range, container without limit"
	}
	return theirs, ""
}

func TestCappingMatchesUpstream(t *testing.T) {
	counts := map[string]int{}
	rapid.Check(t, func(t *rapid.T) {
		s := drawTestCase(t, vpatest.UpstreamAdmissions())
		resize, ours := admit(t, s)
		for _, r := range resources {
			targets, difference := s.withTarget(func(c vpa.ContainerResources) corev1.ResourceList { return c.Target }).theirSizes(t, r)
			if counts[difference]++; difference != "" {
				continue
			}
			require.Equal(t, targets, sizes(ours, r), "%s from %s\n%s", r, describe(s.Pod), s.describe(t))
			lowers, _ := s.withTarget(func(c vpa.ContainerResources) corev1.ResourceList { return c.LowerBound }).theirSizes(t, r)
			uppers, _ := s.withTarget(func(c vpa.ContainerResources) corev1.ResourceList { return c.UpperBound }).theirSizes(t, r)
			for i, c := range resize.Containers {
				// Differs: upstream's bounds may cross its target.
				size := [...]vpa.Size{c.CPU, c.Memory}[r]
				if size.Target > 0 && lowers != nil {
					require.Equal(t, min(lowers[i][0], size.Target), size.Lower, "%s from %s\n%s", r, describe(s.Pod), s.describe(t))
				}
				if size.Target > 0 && uppers != nil {
					require.Equal(t, max(uppers[i][0], size.Target), size.Upper, "%s from %s\n%s", r, describe(s.Pod), s.describe(t))
				}
			}
		}
	})
	t.Logf("by excuse: %v", counts)
}

func TestBoostMatchesUpstream(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Differs: upstream's boost ignores LimitRanges and maxAllowed.
		s := drawTestCase(t, vpatest.UpstreamAdmissions()).without(corev1.LimitTypePod).without(corev1.LimitTypeContainer)
		for i := range s.Autoscaler.Spec.ResourcePolicy.ContainerPolicies {
			policy := &s.Autoscaler.Spec.ResourcePolicy.ContainerPolicies[i]
			if policy.MaxAllowed = nil; rapid.Bool().Draw(t, "own boost") {
				policy.StartupBoost = vpatest.StartupBoosts().Draw(t, "boost")
			}
		}
		s.Autoscaler.Spec.UpdatePolicy = &vpa.UpdatePolicy{UpdateMode: rapid.SampledFrom([]vpa.UpdateMode{"Off", "Initial"}).Draw(t, "mode")}
		if oneIn(t, 3, "cap") {
			s.Config.MaxBoostMillicores = vpatest.Amounts(13).Draw(t, "cap")
		}
		s.Autoscaler.Spec.StartupBoost = vpatest.StartupBoosts().Draw(t, "boost")
		_, ours := admit(t, s)
		theirs := sizes(theirAdmission(t, s), vpa.CPU)

		s.Autoscaler.Spec.StartupBoost = nil
		for i := range s.Autoscaler.Spec.ResourcePolicy.ContainerPolicies {
			s.Autoscaler.Spec.ResourcePolicy.ContainerPolicies[i].StartupBoost = nil
		}
		_, plain := admit(t, s)
		for i, actual := range sizes(ours, vpa.CPU) {
			switch unboosted := sizes(plain, vpa.CPU)[i]; {
			case unboosted[0] == 0 || theirs[i][0] < unboosted[0]:
				require.Equal(t, unboosted, actual) // Differs: we boost no missing request, and a cap lowers none.
			case actual[0] == actual[1]-1 && theirs[i] == [2]int64{actual[1], actual[1]} && unboosted[1] == actual[1]:
				// Differs: under RequestsOnly, we also stop short of a limit that the boost meets exactly.
			default:
				require.Equal(t, theirs[i], actual)
			}
		}
	})
}

func TestResizedPodIsAdmittedAndDoesNotQualifyAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := drawTestCase(t, vpatest.Admissions())
		if oneIn(t, 4, "boost") {
			s.Autoscaler.Spec.StartupBoost = vpatest.StartupBoosts().Draw(t, "boost")
		}
		resize, pod := admit(t, s)
		require.NoError(t, s.admissionError(t, pod), "from %s\nto   %s\n%s", describe(s.Pod), describe(pod), s.describe(t))
		require.NoError(t, vpatest.CheckResize(resize))
		unboosted, err := vpatest.CheckNoUpdateLoop(vpatest.Admission(s), pod)
		require.NoError(t, err, "from %s\nto   %s\n%s", describe(s.Pod), describe(pod), s.describe(t))
		require.NoError(t, s.admissionError(t, unboosted))
	})
}

func describe(pod *corev1.Pod) string {
	own := valueOrZero(pod.Spec.Resources)
	return fmt.Sprint("cpu ", sizes(pod, vpa.CPU), " memory ", sizes(pod, vpa.Memory), " pod ", amounts(own.Requests, own.Limits))
}

func valueOrZero[T any](p *T) T { return *cmp.Or(p, new(T)) }

func (s testCase) describe(t require.TestingT) []byte {
	data, err := json.Marshal([]any{s.Autoscaler.Spec, s.Autoscaler.Status, s.LimitRange.Spec, s.Config})
	require.NoError(t, err)
	return data
}
