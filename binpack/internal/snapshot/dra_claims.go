package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// DeviceClaim is a resource claim of a pod that has no allocation in the snapshot's objects.
type DeviceClaim struct {
	// ID has an empty Name if the claim is yet to be generated from a template.
	ID   ObjectID
	Spec *ClaimSpec
}

// ClaimSpec is an interned ResourceClaimSpec: claims with equal specs have equal pointers.
type ClaimSpec struct {
	spec  *resourcev1.ResourceClaimSpec
	index int
}

// DeviceClaims returns the unallocated resource claims that ReadPod found.
func (p *PodInfo) DeviceClaims() []DeviceClaim {
	if p.volumes == nil {
		return nil
	}
	return p.volumes.deviceClaims
}

func (t *allocationTracker) internClaimSpec(spec *resourcev1.ResourceClaimSpec) *ClaimSpec {
	var key intern.Key
	key.AddMessage(spec)
	return t.claimSpecs.Intern(key, func() *ClaimSpec { return &ClaimSpec{spec, t.claimSpecs.Len()} })
}

// appendSharableResourceClaims appends the resource claims that pod refers to by name. Their IDs have a
// prefix that is invalid in an object name, so they cannot collide with PersistentVolumeClaims.
func appendSharableResourceClaims(ids []ObjectID, pod *corev1.Pod) []ObjectID {
	for _, podClaim := range pod.Spec.ResourceClaims {
		if podClaim.ResourceClaimName != nil {
			ids = append(ids, ObjectID{kubeobj.Namespace(&pod.ObjectMeta), "devices/" + *podClaim.ResourceClaimName})
		}
	}
	return ids
}

// resolvedClaims is the result of looking up a pod's resource claims.
type resolvedClaims struct {
	unallocated []DeviceClaim
	allocated   []*resourcev1.ResourceClaim
	rejection   Status // the first claim that is not ready
}

func (r *resolvedClaims) reject(subject string) {
	if r.rejection.OK() {
		r.rejection = Status{Reason: ReasonDeviceNotReady, Subject: subject}
	}
}

// resolveClaims looks up the resource claims of pod. recreated is as for ReadPod.
func (t *allocationTracker) resolveClaims(pod *corev1.Pod, recreated bool) (resolved resolvedClaims) {
	statuses := pod.Status.ResourceClaimStatuses
	for _, podClaim := range pod.Spec.ResourceClaims {
		statusIndex := slices.IndexFunc(statuses, func(status corev1.PodResourceClaimStatus) bool { return status.Name == podClaim.Name })
		switch {
		case podClaim.ResourceClaimName != nil:
			t.resolveClaim(&resolved, pod, *podClaim.ResourceClaimName, false)
		case podClaim.ResourceClaimTemplateName == nil:
			resolved.reject(podClaim.Name + " names neither a claim nor a template")
		case recreated || statusIndex < 0:
			t.resolveClaimTemplate(&resolved, ObjectID{kubeobj.Namespace(&pod.ObjectMeta), *podClaim.ResourceClaimTemplateName})
		case statuses[statusIndex].ResourceClaimName != nil: // nil means that no claim was needed
			t.resolveClaim(&resolved, pod, *statuses[statusIndex].ResourceClaimName, true)
		}
	}
	return resolved
}

func (t *allocationTracker) resolveClaimTemplate(resolved *resolvedClaims, id ObjectID) {
	if template := t.claimTemplates[id]; template != nil {
		resolved.unallocated = append(resolved.unallocated, DeviceClaim{Spec: t.internClaimSpec(&template.Spec.Spec)})
	} else {
		resolved.reject("template " + id.Name + " does not exist")
	}
}

// resolveClaim adds the claim called name to resolved. If generated is true, pod must control the claim.
func (t *allocationTracker) resolveClaim(resolved *resolvedClaims, pod *corev1.Pod, name string, generated bool) {
	id := ObjectID{kubeobj.Namespace(&pod.ObjectMeta), name}
	switch claim := t.claims[id]; {
	case claim == nil:
		resolved.reject(name + " does not exist")
	case generated && !metav1.IsControlledBy(claim, pod):
		resolved.reject(name + " belongs to another pod")
	case claim.Status.Allocation != nil:
		resolved.allocated = append(resolved.allocated, claim)
	case claim.DeletionTimestamp != nil:
		resolved.reject(name + " is being deleted")
	case slices.ContainsFunc(resolved.unallocated, func(other DeviceClaim) bool { return other.ID == id }):
		resolved.reject(name + " is named twice") // kube-scheduler would allocate it twice
	default:
		resolved.unallocated = append(resolved.unallocated, DeviceClaim{id, t.internClaimSpec(&claim.Spec)})
	}
}

// findUnallocatedClaims returns the claims to simulate for a pod on node. A pod whose spec.nodeName names
// another node stands for its replacement.
func (t *allocationTracker) findUnallocatedClaims(pod *PodInfo, node *NodeInfo) ([]DeviceClaim, Status) {
	if pod.volumes.deviceClaims != nil && pod.volumes.deviceClaimsReadBy == t {
		return pod.volumes.deviceClaims, Status{}
	}
	nodeName := pod.object.Spec.NodeName
	resolved := t.resolveClaims(pod.object, nodeName != "" && nodeName != node.name)
	return resolved.unallocated, resolved.rejection
}

// readResourceClaims adds what pod's resource claims require of a node.
func (r *volumeReader) readResourceClaims(pod *corev1.Pod, recreated bool) {
	s := r.snapshot
	if len(pod.Spec.ResourceClaims) == 0 {
		return
	}
	if s.config.Devices == nil {
		r.rejection = Status{Reason: ReasonUnknown, Subject: "spec.resourceClaims"}
		return
	}
	r.requireKind("ResourceClaims", s.objects.ResourceClaims != nil)
	r.requireKind("ResourceClaimTemplates", s.objects.ResourceClaimTemplates != nil)
	r.requireKind("ResourceSlices", s.objects.ResourceSlices != nil)
	r.requireKind("DeviceClasses", s.objects.DeviceClasses != nil)
	r.requireKind("DeviceTaintRules", s.objects.DeviceTaintRules != nil)
	tracker := s.allocationTracker()
	resolved := tracker.resolveClaims(pod, recreated)
	for _, claim := range resolved.allocated {
		allocation := claim.Status.Allocation
		if claim.DeletionTimestamp != nil {
			resolved.reject(claim.Name + " is being deleted")
		}
		if slices.ContainsFunc(allocation.Devices.Results, hasBindingConditions) {
			r.reject(ReasonUnknown, "the binding conditions of resource claim "+claim.Name)
		}
		r.addPredicate(s.internNodeSelectorPredicate(ReasonDeviceTopology, nil, allocation.NodeSelector))
	}
	for _, claim := range resolved.unallocated {
		r.constraints.claimSpecs = append(r.constraints.claimSpecs, claim.Spec)
		for _, className := range listDeviceClassNames(claim.Spec.spec) {
			if !slices.ContainsFunc(s.objects.DeviceClasses, func(class *resourcev1.DeviceClass) bool { return class.Name == className }) {
				resolved.reject("needs the device class " + className + ", which does not exist")
			}
		}
	}
	r.reject(resolved.rejection.Reason, resolved.rejection.Subject)
	r.podVolumes.claims = appendSharableResourceClaims(r.podVolumes.claims, pod)
	r.podVolumes.deviceClaims, r.podVolumes.deviceClaimsReadBy = resolved.unallocated, tracker
}

func hasBindingConditions(device resourcev1.DeviceRequestAllocationResult) bool {
	return len(device.BindingConditions) > 0
}

func listDeviceClassNames(spec *resourcev1.ResourceClaimSpec) (names []string) {
	for _, request := range spec.Devices.Requests {
		if request.Exactly != nil {
			names = append(names, request.Exactly.DeviceClassName)
		}
		for _, subrequest := range request.FirstAvailable {
			names = append(names, subrequest.DeviceClassName)
		}
	}
	return names
}
