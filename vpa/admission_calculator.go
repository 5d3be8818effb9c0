package vpa

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/validation"
)

// A resourceCalculator holds what is the same for all of an autoscaler's pods.
type resourceCalculator struct {
	spec   *Spec
	ranges limitRanges
	config SizeConfig
	// hasDirection says that some rule has a Direction.
	hasDirection bool
	// off says that the update mode is Off.
	off bool
	// hpaMetrics names the requests that are left to an HPA.
	hpaMetrics hpaMetrics
	// published holds the status by container name, with MaxAmount for an unknown upper bound.
	published map[string][resourceCount]Estimate
	// settings are those of the last pod's containers, which the next pod mostly shares.
	settings []*containerSettings
	// observed is the last [ObservedAnnotation] that was split.
	observedText string
	observed     []string
	// reusable is a podResources that is no longer needed, or nil.
	reusable *podResources
}

// containerSettings are what the autoscaler and the config say of one container name.
type containerSettings struct {
	name, boostKey string
	policy         *ContainerPolicy
	rules          ContainerRules
	allowed        [resourceCount]interval
	published      [resourceCount]Estimate
}

func (z *resourceCalculator) lookUpSettings(index int, name string) *containerSettings {
	if index == len(z.settings) {
		z.settings = append(z.settings, nil)
	}
	if t := z.settings[index]; t != nil && t.name == name {
		return t
	}
	t := &containerSettings{name: name, boostKey: boostAnnotation + name, policy: z.spec.findPolicy(name), rules: z.config.findRules(name), published: z.published[name]}
	for r := range resourceCount {
		t.allowed[r] = t.policy.allowed(r, 0)
	}
	z.settings[index] = t
	return t
}

// newResourceCalculator takes a valid config, and ranges of which none is nil.
func newResourceCalculator(a *Autoscaler, ranges []*corev1.LimitRange, config SizeConfig) (s *resourceCalculator, err error) {
	if err := a.Validate(); err != nil {
		return nil, err
	}
	s = &resourceCalculator{spec: &a.Spec, config: config, off: a.Spec.updatePolicy().UpdateMode == ModeOff, published: map[string][resourceCount]Estimate{}}
	s.ranges, err = mergeLimitRanges(a, ranges)
	if err != nil {
		return nil, err
	}
	for _, rules := range config.Containers {
		s.hasDirection = s.hasDirection || rules.CPU.Direction != "" || rules.Memory.Direction != ""
	}
	for i, c := range ptr.Deref(a.Status.Recommendation, RecommendedResources{}).ContainerRecommendations {
		var checker validation.Checker
		validateAmounts(&checker, "target", c.Target)
		validateAmounts(&checker, "lowerBound", c.LowerBound)
		validateAmounts(&checker, "upperBound", c.UpperBound)
		if err := toError(withIndexPrefix("status.recommendation.containerRecommendations", i, checker.Errors)); err != nil {
			return nil, a.wrapError(err)
		}
		var estimates [resourceCount]Estimate
		for r := range resourceCount {
			e := Estimate{r.in(c.LowerBound), r.in(c.Target), cmp.Or(r.in(c.UpperBound), Unbounded)}
			estimates[r] = e.ordered().within(0, MaxAmount)
		}
		s.published[c.ContainerName] = estimates
	}
	return s, nil
}
