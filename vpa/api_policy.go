package vpa

import (
	"cmp"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// Controlling returns the autoscaler that governs a workload, or nil. Of several with
// that target it is the oldest, and then the first by name. One that changes no pods,
// in mode Off without a startup boost, is returned only if there is no other.
func Controlling(autoscalers []*Autoscaler, namespace string, target autoscalingv1.CrossVersionObjectReference) *Autoscaler {
	namespace = cmp.Or(namespace, corev1.NamespaceDefault)
	var best *Autoscaler
	for _, a := range autoscalers {
		if a == nil || kubeobj.Namespace(&a.ObjectMeta) != namespace || !a.targets(target.APIVersion, target.Kind, target.Name) {
			continue
		}
		if best == nil || a.takesPrecedence(best) {
			best = a
		}
	}
	return best
}

func (a *Autoscaler) takesPrecedence(other *Autoscaler) bool {
	if a.ChangesPods() != other.ChangesPods() {
		return a.ChangesPods()
	}
	return cmp.Or(a.CreationTimestamp.Compare(other.CreationTimestamp.Time), cmp.Compare(a.Name, other.Name)) < 0
}

// ChangesPods reports whether the autoscaler does more than recommend: its mode is not Off, or it has a startup boost.
func (a *Autoscaler) ChangesPods() bool {
	return a.Spec.updatePolicy().UpdateMode != ModeOff || a.Spec.StartupBoost != nil ||
		slices.ContainsFunc(a.Spec.containerPolicies(), func(p ContainerPolicy) bool { return p.StartupBoost != nil })
}

func (a *Autoscaler) targets(apiVersion, kind, name string) bool {
	ref := a.Spec.TargetRef
	if ref == nil || ref.Kind != kind || ref.Name != name {
		return false
	}
	// Two groups may have a kind of one name, as StatefulSet shows.
	return ref.APIVersion == "" || apiVersion == "" || group(ref.APIVersion) == group(apiVersion)
}

func group(apiVersion string) string { return schema.FromAPIVersionAndKind(apiVersion, "").Group }

func (s *Spec) updatePolicy() UpdatePolicy {
	var policy UpdatePolicy
	if s.UpdatePolicy != nil {
		policy = *s.UpdatePolicy
	}
	if policy.UpdateMode == "" || policy.UpdateMode == ModeAuto {
		policy.UpdateMode = ModeRecreate
	}
	return policy
}

func (s *Spec) containerPolicies() []ContainerPolicy {
	if s.ResourcePolicy == nil {
		return nil
	}
	return s.ResourcePolicy.ContainerPolicies
}

// findPolicy returns a container's policy, or nil, which the methods below accept.
func (s *Spec) findPolicy(container string) *ContainerPolicy {
	var fallback *ContainerPolicy
	policies := s.containerPolicies()
	for i := range policies {
		switch policies[i].ContainerName {
		case container:
			return &policies[i]
		case AnyContainer:
			fallback = &policies[i]
		}
	}
	return fallback
}

func (p *ContainerPolicy) off() bool { return p != nil && p.Mode == ContainerOff }

func (p *ContainerPolicy) requestsOnly() bool { return p != nil && p.ControlledValues == RequestsOnly }

func (p *ContainerPolicy) controls(r Resource) bool {
	return p == nil || !p.off() && (p.ControlledResources == nil || slices.Contains(p.ControlledResources, r.Name()))
}

// allowed returns the policy's bounds, with defaultMax where it has no maximum.
func (p *ContainerPolicy) allowed(r Resource, defaultMax int64) interval {
	var low, high int64
	if p != nil {
		low, high = r.in(p.MinAllowed), r.in(p.MaxAllowed)
	}
	return between(low, ReasonMinAllowed, cmp.Or(high, defaultMax), ReasonMaxAllowed)
}
