package vpa

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// maxRounds bounds iterateToFixedPoint. Nearly every pod takes one round.
const maxRounds = 16

// iterateToFixedPoint turns the initial targets into final sizes, such that a pod that has them needs no further update.
//
// A resize can change the ratios that limits are kept in, and where a pod's
// containers are bound together, that changes how they divide that bound. So the
// resized pod is sized again, until it stays as it is.
func (s *podResources) iterateToFixedPoint() error {
	s.fitResource(CPU)
	s.fitResource(Memory)
	if !s.hasPodWideBounds(CPU) && !s.hasPodWideBounds(Memory) || !s.assessChange().changed {
		return nil
	}
	for range maxRounds {
		next, err := s.readPod(s.buildResizedPod())
		if err != nil {
			return err
		}
		for r := range resourceCount {
			for i := range s.containers {
				if !s.containers[i].resources[r].hasTarget() {
					next.containers[i].resources[r].size = Size{}
				}
			}
			next.fitResource(r)
		}
		s.reusable = next
		if !next.assessChange().changed {
			break
		}
		for r := range resourceCount {
			for i := range s.containers {
				s.containers[i].resources[r].copySizeFrom(&next.containers[i].resources[r])
			}
			if s.podLevel[r].copySizeFrom(&next.podLevel[r]) {
				s.podLimit[r] = next.podLimit[r]
			}
		}
	}
	return nil
}

// buildResizedPod returns as much of the pod as readPod needs, with the new resources in effect.
func (s *podResources) buildResizedPod() *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{InitContainers: slices.Clone(s.pod.Spec.InitContainers), Containers: slices.Clone(s.pod.Spec.Containers), Resources: s.pod.Spec.Resources}}
	pod.Namespace, pod.Name, pod.GenerateName, pod.Annotations = s.pod.Namespace, s.pod.Name, s.pod.GenerateName, s.pod.Annotations
	if len(s.endedBoosts) > 0 {
		pod.Annotations = maps.Clone(pod.Annotations)
	}
	s.buildResize().applyInPlace(pod)
	return pod
}

func (p *containerResource) copySizeFrom(next *containerResource) bool {
	if next.hasTarget() {
		p.size, p.rule = next.size, next.rule
	}
	return next.hasTarget()
}
