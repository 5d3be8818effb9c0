package vpa

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// ObservedAnnotation lists the containers that [Admit] saw. One that a
// later webhook injects cannot be sized at admission, so it causes no update.
const ObservedAnnotation = "vpaObservedContainers"

// A Resize holds a pod's new resources.
type Resize struct {
	// Containers has every container and native sidecar, sized or not.
	Containers []ContainerResize
	// PodResources replaces spec.resources, unless it is nil.
	PodResources *corev1.ResourceRequirements
	// SetAnnotations and RemoveAnnotations are the changes to the pod's annotations.
	SetAnnotations    map[string]string
	RemoveAnnotations []string
}

// A ContainerResize holds one container's new resources, and what set them.
type ContainerResize struct {
	Name string
	// Resources is complete: it also has what is not sized.
	Resources   corev1.ResourceRequirements
	CPU, Memory Size
}

// Admit returns the resources for a pod that is being created: the
// recommendation in the autoscaler's status, within its policy and the
// namespace's LimitRanges, plus any startup boost. A pod that passed the
// LimitRanges still does. Admitting the result again compounds no boost.
func Admit(a *Autoscaler, pod *corev1.Pod, limitRanges []*corev1.LimitRange, config SizeConfig) (Resize, error) {
	if err := cmp.Or(toError(withFieldPrefix("SizeConfig", config.validate())), kubeobj.ValidateNoNil("limitRanges", limitRanges)); err != nil {
		return Resize{}, err
	}
	calculator, err := newResourceCalculator(a, limitRanges, config)
	if err != nil {
		return Resize{}, err
	}
	if pod == nil {
		return Resize{}, errors.New("pod: required")
	}
	s, err := calculator.readPod(pod)
	if err != nil {
		return Resize{}, err
	}
	if err := s.iterateToFixedPoint(); err != nil {
		return Resize{}, err
	}
	annotations, err := s.applyBoosts()
	if err != nil {
		return Resize{}, err
	}
	resize := s.buildResize()
	names := make([]string, len(resize.Containers))
	for i := range names {
		names[i] = resize.Containers[i].Name
	}
	annotations[ObservedAnnotation] = strings.Join(names, ", ")
	resize.SetAnnotations = annotations
	return resize, nil
}

// Apply returns a copy of the pod with the new resources and annotations.
func (r Resize) Apply(pod *corev1.Pod) *corev1.Pod {
	if pod == nil {
		return nil
	}
	pod = pod.DeepCopy()
	r.Containers, r.PodResources = slices.Clone(r.Containers), r.PodResources.DeepCopy()
	for i := range r.Containers {
		r.Containers[i].Resources = *r.Containers[i].Resources.DeepCopy()
	}
	r.applyInPlace(pod)
	return pod
}

// applyInPlace changes the pod, which then shares the resize's lists.
func (r Resize) applyInPlace(pod *corev1.Pod) {
	for i := range r.Containers {
		if c := findLongRunningContainer(pod, r.Containers[i].Name); c != nil {
			c.Resources = r.Containers[i].Resources
		}
	}
	pod.Spec.Resources = cmp.Or(r.PodResources, pod.Spec.Resources)
	if pod.Annotations == nil && len(r.SetAnnotations) > 0 {
		pod.Annotations = map[string]string{}
	}
	maps.Copy(pod.Annotations, r.SetAnnotations)
	for _, key := range r.RemoveAnnotations {
		delete(pod.Annotations, key)
	}
}

func (s *podResources) buildResize() Resize {
	resize := Resize{Containers: make([]ContainerResize, 0, len(s.containers)), RemoveAnnotations: s.endedBoosts}
	for i := range s.containers {
		if m := &s.containers[i]; !m.isInitContainer {
			c := ContainerResize{m.spec.Name, *m.spec.Resources.DeepCopy(), m.resources[CPU].size, m.resources[Memory].size}
			for r := range resourceCount {
				if p := &m.resources[r]; p.hasTarget() && !p.usesPodLevel {
					p.write(&c.Resources, r, p.rule.limit(p.size.Target))
				}
			}
			resize.Containers = append(resize.Containers, c)
		}
	}
	for r := range resourceCount {
		if p := &s.podLevel[r]; p.hasTarget() {
			if resize.PodResources == nil {
				resize.PodResources = s.pod.Spec.Resources.DeepCopy()
			}
			p.write(resize.PodResources, r, s.podLimit[r])
		}
	}
	return resize
}

func (p *containerResource) write(resources *corev1.ResourceRequirements, r Resource, limit int64) {
	r.set(&resources.Requests, p.size.Target)
	if p.rule.isProportional() {
		r.set(&resources.Limits, limit)
	}
}

// ignoreUnobserved leaves alone the containers that the webhook did not see.
func (s *podResources) ignoreUnobserved() {
	list, found := s.pod.Annotations[ObservedAnnotation]
	if !found {
		return
	}
	if list != s.observedText {
		s.observedText, s.observed = list, strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
	}
	for i := range s.containers {
		if m := &s.containers[i]; !slices.Contains(s.observed, m.spec.Name) {
			m.policy = &ContainerPolicy{Mode: ContainerOff}
			m.resources[CPU].size, m.resources[Memory].size = Size{Reason: ReasonNotControlled}, Size{Reason: ReasonNotControlled}
		}
	}
}
