package hpa

import (
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// A PodClass says how a pod counts toward a metric.
type PodClass uint8

const (
	// Ignored pods play no part.
	Ignored PodClass = iota
	// Ready pods are measured. As in Kubernetes, they include pods that have a
	// sample and have since failed their readiness probe.
	Ready
	// Unready pods count as idle against scaling up, and not at all otherwise.
	Unready
	// Missing pods have no sample. They count as idle against scaling up, and as
	// busy against scaling down.
	Missing
)

// String returns the constant's name.
func (c PodClass) String() string {
	return [...]string{"Ignored", "Ready", "Unready", "Missing", "Unknown"}[min(c, Missing+1)]
}

// A Verdict is how one pod counts toward a per-pod metric.
type Verdict struct {
	// Pod is the pod's name.
	Pod   string
	Class PodClass
	// Reason says why the pod is not Ready.
	Reason Reason
	// MilliValue is the pod's sample, if it has one.
	MilliValue int64
	// MilliRequest is set for a Utilization target.
	MilliRequest int64
	// Err is set if the pod lacks that request, which fails the metric unless the
	// pod is Ignored.
	Err error

	// lacksReadyCondition marks a pod that a CPU metric measures although its
	// Ready condition is not True.
	lacksReadyCondition bool
}

// PodCounts is the number of pods in each [PodClass].
type PodCounts struct{ Ready, Unready, Missing, Ignored int32 }

func (c PodCounts) liveCount() int32 { return c.Ready + c.Unready + c.Missing }

// A Census sums the verdicts on a workload's pods. The zero value is empty. It is
// not safe for concurrent use.
type Census struct {
	counts   [Missing + 1]int32
	usage    int128 // of the Ready pods
	requests [Missing + 1]int128
	err      error
	errPod   string
	// measuredUnreadyCount counts the verdicts with lacksReadyCondition.
	measuredUnreadyCount int32
}

// Add counts one pod. With [Metric.Verdicts], it lets a caller classify pods by
// rules of their own.
func (c *Census) Add(verdict Verdict) {
	class := verdict.Class
	if class == Ignored || class > Missing {
		c.counts[Ignored]++
		return
	}
	c.add(class, verdict.MilliValue, max(0, verdict.MilliRequest))
	if class == Ready && verdict.lacksReadyCondition {
		c.measuredUnreadyCount++
	}
	// The first pod by name is reported, whatever the order of the pods.
	if verdict.Err != nil && (c.err == nil || verdict.Pod < c.errPod) {
		c.err, c.errPod = verdict.Err, verdict.Pod
	}
}

func (c *Census) add(class PodClass, value, request int64) {
	c.counts[class]++
	c.requests[class] = c.requests[class].add(toInt128(request))
	if class == Ready {
		c.usage = c.usage.add(toInt128(value))
	}
}

// Classify is the first stage: it counts the pods by class, and sums their samples
// and requests. An invalid observation is reported by [Metric.Propose].
//
// An Object or External metric has no samples, so the pods that are running and
// ready are Ready. With an AverageValue target and no Windows it counts no pods.
func (m *Metric) Classify(observation Observation) Census {
	census := Census{err: m.validateObservation(&observation)}
	if census.err == nil {
		m.classify(&observation, &census)
	}
	return census
}

// classify has a loop for each amount of work that a pod takes, so that the lighter ones make no calls.
func (m *Metric) classify(observation *Observation, census *Census) {
	samples := observation.Readings[m.index].Samples
	switch {
	case m.resource == corev1.ResourceCPU || m.targetType == autoscalingv2.UtilizationMetricType:
		m.classifyResource(observation, samples, census)
	case m.perPod:
		var usage int128
		for i, pod := range observation.Pods {
			sample := sampleAt(samples, i)
			class, _ := classifyBySample(pod, sample)
			census.counts[class]++
			if class == Ready {
				usage = usage.add(toInt128(sample.MilliValue))
			}
		}
		census.usage = usage
	case m.targetType == autoscalingv2.ValueMetricType || m.windows != nil:
		for _, pod := range observation.Pods {
			if isServing(pod) {
				census.counts[Ready]++
			} else {
				class, _ := classifyNonServingPod(pod)
				census.counts[class]++
			}
		}
	}
}

func (m *Metric) classifyResource(observation *Observation, samples []*Sample, census *Census) {
	usesRequest := m.targetType == autoscalingv2.UtilizationMetricType
	var missingRequest *corev1.Pod
	for i, pod := range observation.Pods {
		if i%prefetchBatch == 0 && usesRequest && len(observation.Pods) > prefetchAbove {
			prefetch(observation.Pods[i:min(i+prefetchBatch, len(observation.Pods))])
		}
		var value, request int64
		sample := sampleAt(samples, i)
		if sample != nil {
			value = sample.MilliValue
		}
		class, _, lacksReadyCondition := m.classifyPod(pod, sample, observation)
		if lacksReadyCondition {
			census.measuredUnreadyCount++
		}
		if usesRequest && class != Ignored {
			var ok bool
			request, _, ok = m.getRequest(pod)
			if !ok && (missingRequest == nil || pod.Name < missingRequest.Name) {
				missingRequest = pod
			}
		}
		census.add(class, value, request)
	}
	if missingRequest != nil {
		_, census.err = m.getRequestOrError(missingRequest)
		census.errPod = missingRequest.Name
	}
}

// Verdicts returns what [Metric.Classify] sums: the class of each pod and the
// reason for it, in the order of the pods.
func (m *Metric) Verdicts(observation Observation) ([]Verdict, error) {
	if err := m.validateObservation(&observation); err != nil {
		return nil, err
	}
	verdicts := make([]Verdict, len(observation.Pods))
	for i, pod := range observation.Pods {
		v, sample := &verdicts[i], sampleAt(observation.Readings[m.index].Samples, i)
		v.Pod, v.MilliValue = pod.Name, ptr.Deref(sample, Sample{}).MilliValue
		v.Class, v.Reason, v.lacksReadyCondition = m.classifyPod(pod, sample, &observation)
		if m.targetType == autoscalingv2.UtilizationMetricType {
			v.MilliRequest, v.Err = m.getRequestOrError(pod)
		}
	}
	return verdicts, nil
}

func sampleAt(samples []*Sample, i int) *Sample {
	if i < len(samples) {
		return samples[i]
	}
	return nil
}

// isServing is what counts for an Object or External metric. A terminating pod serves
// load until it turns unready.
func isServing(pod *corev1.Pod) bool {
	ready := kubeobj.Condition(pod, corev1.PodReady)
	return ready != nil && ready.Status == corev1.ConditionTrue && pod.Status.Phase == corev1.PodRunning
}

// classifyNonServingPod is for a pod that is not serving.
func classifyNonServingPod(pod *corev1.Pod) (PodClass, Reason) {
	if kubeobj.Finished(pod) {
		return Ignored, ReasonPodFinished
	}
	return Unready, ReasonPodNotReady
}

// classifyBySample has the rules that all per-pod metrics share.
func classifyBySample(pod *corev1.Pod, sample *Sample) (PodClass, Reason) {
	switch {
	case kubeobj.Finished(pod):
		return Ignored, ReasonPodFinished
	case pod.DeletionTimestamp != nil:
		return Ignored, ReasonPodTerminating
	case pod.Status.Phase == corev1.PodPending:
		return Unready, ReasonPodPending
	case sample == nil:
		return Missing, ReasonPodNotSampled
	}
	return Ready, ""
}

func (m *Metric) classifyPod(pod *corev1.Pod, sample *Sample, observation *Observation) (class PodClass, reason Reason, lacksReadyCondition bool) {
	if !m.perPod {
		if isServing(pod) {
			return Ready, "", false
		}
		class, reason = classifyNonServingPod(pod)
		return class, reason, false
	}
	class, reason = classifyBySample(pod, sample)
	if class != Ready || m.resource != corev1.ResourceCPU {
		return class, reason, false
	}

	// CPU usage during startup does not reflect the load.
	ready, started := kubeobj.Condition(pod, corev1.PodReady), pod.Status.StartTime
	if ready == nil || started == nil {
		return Unready, ReasonPodStarting, false
	}
	isReady := ready.Status == corev1.ConditionTrue
	isUnready, lastTransition := !isReady && ready.Status == corev1.ConditionFalse, &ready.LastTransitionTime
	if isWithin(m.autoscaler.cpuInitialization, started.Time, observation.Now) {
		sampleTime := sample.Time
		if sampleTime.IsZero() {
			sampleTime = observation.Now
		}
		if isUnready || isWithin(sample.Window, lastTransition.Time, sampleTime) {
			return Unready, ReasonPodStarting, false
		}
	} else if isUnready && isWithin(m.autoscaler.readinessDelay, started.Time, lastTransition.Time) {
		return Unready, ReasonPodNeverReady, false
	}
	return Ready, "", !isReady
}

// isWithin reports whether less than span passes from start to end. Whole seconds
// decide most cases, at a fraction of the cost of Sub.
func isWithin(span time.Duration, start, end time.Time) bool {
	return end.Unix()-start.Unix() <= int64(span/time.Second)+1 && end.Round(0).Sub(start) < span
}
