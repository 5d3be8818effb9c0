package simulation

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

// ListGangMembers returns those of pods that are in the gang of member, or only member if it has no gang.
func (s *Simulation) ListGangMembers(member *corev1.Pod, pods []*corev1.Pod) []*corev1.Pod {
	getGang := s.settings.Gang
	if getGang == nil || getGang(member) == "" {
		return []*corev1.Pod{member}
	}
	gang := getGang(member)
	return sliceutil.Filter(pods, func(pod *corev1.Pod) bool { return getGang(pod) == gang })
}
