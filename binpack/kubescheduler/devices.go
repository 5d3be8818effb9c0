package kubescheduler

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/dynamic-resource-allocation/deviceclass/extendedresourcecache"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	resourcedefaults "k8s.io/kubernetes/pkg/apis/resource/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// devices is what the DynamicResources plugin reads. It also fakes the API server, to which
// the plugin writes allocations, and the controller that makes and frees claims.
type devices struct {
	features  structured.Features
	classes   classList
	resolver  *extendedresourcecache.ExtendedResourceCache
	rules     []*resourcev1.DeviceTaintRule
	slices    []*resourcev1.ResourceSlice
	templates map[types.NamespacedName]*resourcev1.ResourceClaimTemplate
	claims    map[types.NamespacedName]*resourcev1.ResourceClaim

	state *structured.AllocatedState // nil when out of date
	// reserved is what the current cycle has allocated, and users are the pods that keep such claims.
	reserved []*resourcev1.ResourceClaim
	users    map[types.NamespacedName]sets.Set[*corev1.Pod]
}

func newNamespacedName(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: cmp.Or(object.GetNamespace(), metav1.NamespaceDefault), Name: object.GetName()}
}

func newDevices(objects binpack.Objects) (*devices, error) {
	if err := errors.Join(
		kubeobj.ValidateNoNil("objects.DeviceClasses", objects.DeviceClasses), kubeobj.ValidateNoNil("objects.DeviceTaintRules", objects.DeviceTaintRules),
		kubeobj.ValidateNoNil("objects.ResourceClaims", objects.ResourceClaims), kubeobj.ValidateNoNil("objects.ResourceClaimTemplates", objects.ResourceClaimTemplates),
	); err != nil {
		return nil, err
	}
	d := &devices{
		features: dynamicresources.AllocatorFeatures(feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate)),
		classes:  slices.Clone(objects.DeviceClasses), rules: slices.Clone(objects.DeviceTaintRules),
		resolver:  extendedresourcecache.NewExtendedResourceCache(klog.Logger{}),
		templates: map[types.NamespacedName]*resourcev1.ResourceClaimTemplate{},
		claims:    map[types.NamespacedName]*resourcev1.ResourceClaim{},
		users:     map[types.NamespacedName]sets.Set[*corev1.Pod]{},
	}
	for _, class := range d.classes {
		d.resolver.OnAdd(class, true)
	}
	for _, template := range objects.ResourceClaimTemplates {
		d.templates[newNamespacedName(template)] = template
	}
	for _, claim := range objects.ResourceClaims {
		d.addClaim(claim.DeepCopy())
	}
	return d, d.addSlices(objects.ResourceSlices)
}

func (d *devices) addSlices(published []*resourcev1.ResourceSlice) error {
	if err := kubeobj.ValidateNoNil("objects.ResourceSlices", published); err != nil || d == nil {
		return err
	}
	d.slices = append(d.slices, applyTaintRules(published, d.rules)...)
	return nil
}

func (d *devices) addClaim(claim *resourcev1.ResourceClaim) {
	name := newNamespacedName(claim)
	claim.Namespace, claim.UID = name.Namespace, cmp.Or(claim.UID, types.UID(name.String()))
	resourcedefaults.SetObjectDefaults_ResourceClaim(claim)
	d.claims[name] = claim
}

// makeClaims gives an admitted pod the claims that are yet to be made from templates.
func (d *devices) makeClaims(pod *corev1.Pod, id string) {
	if d == nil {
		return
	}
	for _, entry := range pod.Spec.ResourceClaims {
		if _, _, err := resourceclaim.Name(pod, &entry); !errors.Is(err, resourceclaim.ErrClaimNotFound) {
			continue
		}
		template := d.templates[types.NamespacedName{Namespace: pod.Namespace, Name: *entry.ResourceClaimTemplateName}]
		if template == nil {
			continue // and the plugin rejects the pod
		}
		claim := &resourcev1.ResourceClaim{Spec: *template.Spec.Spec.DeepCopy()}
		claim.Namespace, claim.Name = pod.Namespace, id+"/"+entry.Name // no real claim has such a name
		claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))}
		if d.users[newNamespacedName(claim)] == nil { // or the pod is on a node already
			d.addClaim(claim)
		}
		pod.Status.ResourceClaimStatuses = append(pod.Status.ResourceClaimStatuses, corev1.PodResourceClaimStatus{Name: entry.Name, ResourceClaimName: &claim.Name})
	}
}

// bind makes the cycle's allocations last for as long as the pod, or another that shares them, is on a node.
func (d *devices) bind(pod *corev1.Pod) {
	if d == nil {
		return
	}
	for _, claim := range d.reserved {
		if claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] != "" { // the plugin gives them all one name
			claim.Name = string(claim.UID)
		}
		d.claims[newNamespacedName(claim)], d.users[newNamespacedName(claim)] = claim, sets.New(pod)
		d.recordClaim(claim)
	}
	d.reserved = nil
	for _, entry := range pod.Spec.ResourceClaims {
		if name, _, _ := resourceclaim.Name(pod, &entry); name != nil {
			if users := d.users[types.NamespacedName{Namespace: pod.Namespace, Name: *name}]; users != nil {
				users.Insert(pod)
			}
		}
	}
}

// release frees what was allocated here for the pod alone.
func (d *devices) release(pod *corev1.Pod) {
	if d == nil {
		return
	}
	for name, users := range d.users {
		if users.Delete(pod).Len() == 0 {
			delete(d.users, name)
			d.claims[name].Status.Allocation, d.state = nil, nil
		}
	}
}

func (d *devices) recordClaim(claim *resourcev1.ResourceClaim) {
	if allocation := claim.Status.Allocation; allocation != nil && d.state != nil {
		for i := range allocation.Devices.Results {
			recordAllocation(d.state, &allocation.Devices.Results[i], d.features)
		}
	}
}

// allocateForBound gives devices to the nodes' pods that have none, such as a new node's daemons.
func (s *Scheduler) allocateForBound(ctx context.Context, nodes []*corev1.Node) {
	if s.snapshot.devices == nil {
		return
	}
	at := slices.IndexFunc(s.runner.plugins, func(plugin fwk.Plugin) bool { return plugin.Name() == names.DynamicResources })
	plugin := s.runner.plugins[at].(*dynamicresources.DynamicResources)
	for _, node := range nodes {
		info := s.snapshot.hosts[node.Name].info
		for _, bound := range slices.SortedStableFunc(slices.Values(info.Pods), func(a, b fwk.PodInfo) int {
			return cmp.Or(cmp.Compare(a.GetPod().Namespace, b.GetPod().Namespace), cmp.Compare(a.GetPod().Name, b.GetPod().Name))
		}) {
			pod, state := bound.GetPod(), framework.NewCycleState()
			if len(pod.Spec.ResourceClaims) == 0 {
				continue
			}
			if _, status := plugin.PreFilter(ctx, state, pod, nil); status.IsSuccess() &&
				plugin.Filter(ctx, state, pod, info).IsSuccess() && plugin.Reserve(ctx, state, pod, node.Name).IsSuccess() {
				s.snapshot.devices.bind(pod)
			}
		}
	}
}

// The rest is fwk.SharedDRAManager.

func (d *devices) ResourceClaims() fwk.ResourceClaimTracker     { return d }
func (d *devices) ResourceSlices() fwk.ResourceSliceLister      { return d }
func (d *devices) DeviceClasses() fwk.DeviceClassLister         { return d.classes }
func (d *devices) DeviceClassResolver() fwk.DeviceClassResolver { return d.resolver }

func (d *devices) ListWithDeviceTaintRules() ([]*resourcev1.ResourceSlice, error) {
	return d.slices, nil
}

func (d *devices) List() ([]*resourcev1.ResourceClaim, error) {
	return slices.Collect(maps.Values(d.claims)), nil
}

func (d *devices) Get(namespace, name string) (*resourcev1.ResourceClaim, error) {
	if claim := d.claims[types.NamespacedName{Namespace: namespace, Name: name}]; claim != nil {
		return claim, nil
	}
	return nil, apierrors.NewNotFound(resourcev1.Resource("resourceclaims"), name)
}

func (d *devices) GatherAllocatedState() (*structured.AllocatedState, error) {
	if d.state == nil {
		d.state = newAllocatedState()
		for _, claim := range d.claims {
			d.recordClaim(claim)
		}
	}
	return d.state, nil
}

func (d *devices) ListAllAllocatedDevices() (sets.Set[structured.DeviceID], error) {
	state, err := d.GatherAllocatedState()
	return state.AllocatedDevices, err
}

func (d *devices) SignalClaimPendingAllocation(_ types.UID, claim *resourcev1.ResourceClaim) error {
	d.reserved = append(d.reserved, claim)
	return nil
}

// MaybeRemoveClaimPendingAllocation is called for each claim of a cycle whose Reserve has failed.
func (d *devices) MaybeRemoveClaimPendingAllocation(types.UID, bool) bool {
	d.reserved = nil
	return false
}

// A pod is bound as soon as it is reserved, so no other finds an allocation pending.

func (*devices) GetPendingAllocation(types.UID) *resourcev1.AllocationResult { return nil }
func (*devices) AssumeClaimAfterAPICall(*resourcev1.ResourceClaim) error     { return errNoServer }
func (*devices) AssumedClaimRestore(string, string)                          {}
