package vpa

import (
	"cmp"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/internal/validation"
)

// defaultRecommender serves the autoscalers that name no recommender.
const defaultRecommender = "default"

// RecommenderConfig tunes a [Recommender]. Its zero value means upstream's defaults.
type RecommenderConfig struct {
	// Name is what autoscalers select it by. The default is "default", which serves those that name none.
	Name string
	// Estimator defaults to Percentile{}.
	Estimator Estimator
	// PodMinimum is the least for a pod, shared equally by its containers. A
	// resource that is absent has the default, 25m or 250Mi; zero means none.
	PodMinimum corev1.ResourceList
	// RoundUpTo makes each value a multiple of a step, such as 10m or 1Mi.
	RoundUpTo corev1.ResourceList
	// MaxAllowed applies where a container policy has no maximum. Set it to
	// what the largest node can hold.
	MaxAllowed corev1.ResourceList
}

// A Recommender turns history into recommendations. It is immutable, and safe
// for concurrent use if its estimator is. Several may read one [History].
type Recommender struct {
	name      string
	estimator Estimator
	// containerEstimator is estimator, if that implements the interface.
	containerEstimator           ContainerEstimator
	podMinimum, step, maxAllowed [resourceCount]int64
}

// A Recommendation holds the sizes of one workload's containers.
type Recommendation struct {
	// Containers is in order of name, and has only those with a target.
	Containers []ContainerRecommendation
	// Reason is Estimated, NoSamples, NotControlled, HorizontallyScaled or OtherRecommender.
	Reason Reason
}

// A ContainerRecommendation holds one container's sizes, in millicores and bytes.
type ContainerRecommendation struct {
	Name        string
	CPU, Memory Size
}

// NewRecommender returns a recommender.
func NewRecommender(config RecommenderConfig) (*Recommender, error) {
	r := &Recommender{name: cmp.Or(config.Name, defaultRecommender), estimator: config.Estimator, podMinimum: [...]int64{25, 250 << 20}}
	if r.estimator == nil {
		r.estimator = Percentile{}
	}
	r.containerEstimator, _ = r.estimator.(ContainerEstimator)
	var c validation.Checker
	validateAmounts(&c, "PodMinimum", config.PodMinimum)
	validateAmounts(&c, "RoundUpTo", config.RoundUpTo)
	validateAmounts(&c, "MaxAllowed", config.MaxAllowed)
	if builtIn, ok := r.estimator.(interface{ validate() field.ErrorList }); ok {
		c.Add(withFieldPrefix("Estimator", builtIn.validate())...)
	}
	if err := toError(withFieldPrefix("RecommenderConfig", c.Errors)); err != nil {
		return nil, err
	}
	for resource := range resourceCount {
		if _, set := config.PodMinimum[resource.Name()]; set {
			r.podMinimum[resource] = resource.in(config.PodMinimum)
		}
		r.step[resource], r.maxAllowed[resource] = resource.in(config.RoundUpTo), resource.in(config.MaxAllowed)
	}
	return r, nil
}

// Recommend sizes the containers of one autoscaler.
//
// The pods are its current ones: a container that none of them has, as after a
// rename, is left out. With no pods, every container in the history counts. The
// pods' CPU limits show whether a container is throttled. For a workload that may
// have an HPA, use [Recommender.RecommendAll].
func (r *Recommender) Recommend(h *History, a *Autoscaler, pods []*corev1.Pod) (Recommendation, error) {
	if err := cmp.Or(r.checkInitialized(), h.checkInitialized(), a.Validate(), kubeobj.ValidateNoNil("pods", pods)); err != nil {
		return Recommendation{}, err
	}
	return r.recommend(h, h.workloads[a.key()], &Workload{Autoscaler: a, Pods: pods}, nil), nil
}

// Serves reports whether the autoscaler's spec.recommenders selects this recommender.
func (r *Recommender) Serves(a *Autoscaler) bool {
	selected := defaultRecommender
	if len(a.Spec.Recommenders) > 0 {
		selected = a.Spec.Recommenders[0].Name
	}
	return selected == r.name
}

// A Result is one workload's part of [Recommender.RecommendAll].
type Result struct {
	Recommendation
	Err error
}

// RecommendAll calls [Recommender.Recommend] with each workload's Autoscaler
// and Pods. Results are in the workloads' order; an error in one affects no other.
// It gives no target for a resource that one of [Workload.HPAs] scales on.
func (r *Recommender) RecommendAll(h *History, workloads []Workload) []Result {
	results, argumentErr := make([]Result, len(workloads)), cmp.Or(r.checkInitialized(), h.checkInitialized())
	// Each step runs over a batch, so that its cache misses overlap.
	var batch [32]*workloadHistory
	for first := 0; first < len(workloads); first += len(batch) {
		workloads, results := workloads[first:min(first+len(batch), len(workloads))], results[first:]
		for i := range workloads {
			results[i].Err = cmp.Or(argumentErr, workloads[i].Autoscaler.Validate(), kubeobj.ValidateNoNil("Workload.Pods", workloads[i].Pods))
		}
		clear(batch[:])
		for i := range workloads {
			if results[i].Err == nil {
				batch[i] = h.workloads[workloads[i].Autoscaler.key()]
			}
		}
		buffer := make([]ContainerRecommendation, countSizableContainers(batch[:], workloads))
		for i := range workloads {
			if results[i].Err == nil {
				results[i].Recommendation = r.recommend(h, batch[i], &workloads[i], buffer)
				buffer = buffer[cap(results[i].Containers):]
			}
		}
	}
	return results
}

// countSizableContainers counts the containers that have samples and are in use.
func countSizableContainers(histories []*workloadHistory, workloads []Workload) (count int) {
	for i, w := range histories {
		if w == nil {
			continue
		}
		for _, u := range w.containers {
			if cpu, memory := u.histograms[CPU].Empty(), u.histograms[Memory].Empty(); (!cpu || !memory) && isContainerInUse(workloads[i].Pods, u.name) {
				count++
			}
		}
	}
	return count
}

func isContainerInUse(pods []*corev1.Pod, container string) bool {
	return len(pods) == 0 || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return findLongRunningContainer(pod, container) != nil })
}

func (r *Recommender) checkInitialized() error {
	if r == nil || r.estimator == nil {
		return errors.New("recommender: required; create it with NewRecommender")
	}
	return nil
}

// recommend stores the containers at the start of buffer, which must be zeroed, if they fit.
func (r *Recommender) recommend(h *History, w *workloadHistory, workload *Workload, buffer []ContainerRecommendation) Recommendation {
	reason := ReasonNoSamples
	switch {
	case !r.Serves(workload.Autoscaler):
		return Recommendation{Reason: ReasonOtherRecommender}
	case w == nil:
		return Recommendation{Reason: reason}
	}
	current := make([]*Usage, 0, 8)
	for _, u := range w.containers {
		if workload.Autoscaler.Spec.findPolicy(u.name).off() {
			reason = ReasonNotControlled
		} else if isContainerInUse(workload.Pods, u.name) {
			current = append(current, u)
		}
	}
	if len(buffer) < len(current) {
		buffer = make([]ContainerRecommendation, len(current))
	}
	sizedCount := 0
	for _, u := range current {
		input := sizeInput{
			workload: workload, usage: u, policy: workload.Autoscaler.Spec.findPolicy(u.name),
			oom: h.findLargestOOM(w, u), containerCount: len(current),
		}
		if len(workload.HPAs) > 0 {
			input.hpaMetrics = workload.findHPAMetrics(toTime(u.latest))
		}
		c := &buffer[sizedCount]
		c.Name = u.name
		r.computeSize(&c.CPU, &input, CPU)
		r.computeSize(&c.Memory, &input, Memory)
		switch {
		case c.CPU.Target > 0 || c.Memory.Target > 0:
			sizedCount, reason = sizedCount+1, ReasonEstimated
		case sizedCount > 0:
		case c.CPU.Reason == ReasonHorizontallyScaled || c.Memory.Reason == ReasonHorizontallyScaled:
			reason = ReasonHorizontallyScaled
		case c.CPU.Reason == c.Memory.Reason:
			reason = c.CPU.Reason
		}
	}
	if sizedCount == 0 {
		return Recommendation{Reason: reason}
	}
	return Recommendation{buffer[:sizedCount:sizedCount], reason}
}

// sizeInput is what the sizes of one container depend on.
type sizeInput struct {
	workload       *Workload
	usage          *Usage
	policy         *ContainerPolicy
	oom            recordedOOM
	hpaMetrics     hpaMetrics
	containerCount int
}

// computeSize fills in s, which is zero except for its Reason.
func (r *Recommender) computeSize(s *Size, input *sizeInput, resource Resource) {
	a, u, policy := input.workload.Autoscaler, input.usage, input.policy
	switch {
	case !policy.controls(resource):
		s.Reason = ReasonNotControlled
		return
	case input.hpaMetrics.covers(u.name, resource):
		s.Reason = ReasonHorizontallyScaled
		return
	case u.histograms[resource].Empty():
		s.Reason = ReasonNoSamples
		return
	}
	var e Estimate
	if r.containerEstimator != nil {
		e = r.containerEstimator.EstimateContainer(describeContainer(a, u.name, input.workload.Pods), u, resource)
	} else {
		e = r.estimator.Estimate(u, resource)
	}
	reason := ReasonEstimated
	if resource == Memory && input.oom.needed > 0 {
		reason = input.oom.raiseMemoryEstimate(&e, u)
	}
	if resource == CPU && !policy.requestsOnly() && avoidThrottling(&e, u, input.workload.Pods) {
		reason = ReasonCPUThrottling
	}
	floor := max(1, r.podMinimum[resource]/int64(input.containerCount))
	if e.Target < floor {
		reason = ReasonPodMinimum
	}
	e = roundUp(e.within(floor, MaxAmount).ordered(), r.step[resource])
	if resource == CPU && len(a.Annotations) > 0 && a.Annotations["vpa-post-processor.kubernetes.io/"+u.name+"_integerCPU"] == "true" {
		e = roundUp(e, 1000)
	}
	s.Estimate, s.Uncapped, s.Reason = e, e.Target, reason
	if policy != nil || r.maxAllowed[resource] > 0 {
		allowed := policy.allowed(resource, r.maxAllowed[resource])
		allowed.clampSize(s)
	}
}

func roundUp(e Estimate, step int64) Estimate {
	if step <= 1 {
		return e
	}
	return e.each(func(amount int64) int64 { return saturate.Mul(saturate.MulDivCeil(amount, 1, step), step) })
}

// Resources returns the recommendation as it goes into [Status]. An unknown
// upper bound is left out. It returns nil if there is nothing to publish.
func (r Recommendation) Resources() *RecommendedResources {
	if len(r.Containers) == 0 {
		return nil
	}
	published := make([]ContainerResources, len(r.Containers))
	for i, c := range r.Containers {
		p := &published[i]
		p.ContainerName = c.Name
		for resource, s := range [...]Size{c.CPU, c.Memory} {
			if s.Target == 0 {
				continue
			}
			Resource(resource).set(&p.Target, s.Target)
			Resource(resource).set(&p.LowerBound, s.Lower)
			Resource(resource).set(&p.UncappedTarget, s.Uncapped)
			if s.Upper != Unbounded {
				Resource(resource).set(&p.UpperBound, s.Upper)
			}
		}
	}
	return &RecommendedResources{ContainerRecommendations: published}
}
