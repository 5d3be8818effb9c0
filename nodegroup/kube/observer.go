package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/tools/cache"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup"
)

// deviceTaintRuleMinorVersion is the first minor version of Kubernetes that serves DeviceTaintRule in
// resource.k8s.io/v1.
const deviceTaintRuleMinorVersion = 37

// Observer implements actuator.Observer. It updates a binpack.Cluster incrementally from informers.
// Their events are buffered until the next call of Observe, so the cluster does not change while the
// planner uses it.
//
// It is not safe for concurrent use. An observation is valid until the next call of Observe.
type Observer struct {
	cluster *binpack.Cluster
	// unsynced has, by kind, the handlers that have not received their initial list yet.
	unsynced map[string]cache.ResourceEventHandlerRegistration

	nodeEvents  eventBuffer[*corev1.Node]
	podEvents   eventBuffer[*corev1.Pod]
	pendingPods map[cache.ObjectName]*corev1.Pod
	pdbs        objectCache[*policyv1.PodDisruptionBudget]

	// objects has the current list of every other kind.
	objects binpack.Objects
	// unapplied has the lists that have changed since the last successful cluster.Refresh.
	unapplied    binpack.Objects
	hasUnapplied bool
	// syncFuncs has one function for each kind in objects. It updates objects and unapplied.
	syncFuncs []func()
}

// NewObserver adds event handlers to the informers of every kind that the planner reads. The caller
// starts the informers. The argument config must equal the planner's cluster config. Its PodID is
// ignored, because pod names are unique in one cluster. The DRA kinds are watched only if
// config.Devices is set, and need [DeviceRules].
func NewObserver(informers Informers, config binpack.ClusterConfig) (*Observer, error) {
	if informers == nil {
		return nil, errors.New("informers is nil")
	}
	config.PodID = nil
	cluster, err := binpack.NewCluster(binpack.Objects{}, config)
	if err != nil {
		return nil, err
	}
	o := &Observer{
		cluster:     cluster,
		unsynced:    map[string]cache.ResourceEventHandlerRegistration{},
		pendingPods: map[cache.ObjectName]*corev1.Pod{},
	}
	// A namespace change rebuilds the cluster, so ignore updates that leave the labels unchanged.
	haveEqualLabels := func(a, b *corev1.Namespace) bool { return maps.Equal(a.Labels, b.Labels) }
	err = errors.Join(
		addEventHandler(o, informers, &o.nodeEvents),
		addEventHandler(o, informers, &o.podEvents),
		addEventHandler(o, informers, &o.pdbs.buffer),
		watchKind(o, informers, haveEqualLabels, func(objects *binpack.Objects) *[]*corev1.Namespace { return &objects.Namespaces }),
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*appsv1.DaemonSet { return &objects.DaemonSets }),
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*corev1.LimitRange { return &objects.LimitRanges }),
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*nodev1.RuntimeClass { return &objects.RuntimeClasses }),
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*corev1.PersistentVolumeClaim {
			return &objects.PersistentVolumeClaims
		}),
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*corev1.PersistentVolume { return &objects.PersistentVolumes }),
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*storagev1.StorageClass { return &objects.StorageClasses }),
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*storagev1.CSINode { return &objects.CSINodes }),
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*storagev1.CSIDriver { return &objects.CSIDrivers }),
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*storagev1.CSIStorageCapacity { return &objects.CSIStorageCapacities }),
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*storagev1.VolumeAttachment { return &objects.VolumeAttachments }),
	)
	if err == nil && config.Devices != nil {
		err = o.watchDeviceKinds(informers, config.Version)
	}
	if err != nil {
		return nil, err
	}
	return o, nil
}

// watchDeviceKinds watches the DRA kinds that a cluster of serverVersion serves.
func (o *Observer) watchDeviceKinds(informers Informers, serverVersion string) error {
	err := errors.Join(
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*resourcev1.ResourceClaim { return &objects.ResourceClaims }),
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*resourcev1.ResourceClaimTemplate {
			return &objects.ResourceClaimTemplates
		}),
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*resourcev1.ResourceSlice { return &objects.ResourceSlices }),
		watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*resourcev1.DeviceClass { return &objects.DeviceClasses }),
	)
	// On an older API server the DeviceTaintRule informer would never sync. Supply an empty list.
	if parsed, parseErr := version.ParseGeneric(serverVersion); parseErr == nil && parsed.Minor() < deviceTaintRuleMinorVersion {
		o.objects.DeviceTaintRules = []*resourcev1.DeviceTaintRule{}
		o.unapplied.DeviceTaintRules = o.objects.DeviceTaintRules
		return err
	}
	return errors.Join(err, watchKind(o, informers, nil, func(objects *binpack.Objects) *[]*resourcev1.DeviceTaintRule { return &objects.DeviceTaintRules }))
}

// objectPointer constrains P to *T, so that a generic function can allocate an empty object.
type objectPointer[T any] interface {
	*T
	Object
}

// addEventHandler sends the events of the kind T to buffer.
func addEventHandler[T any, P objectPointer[T]](o *Observer, informers Informers, buffer *eventBuffer[P]) error {
	kind := reflect.TypeFor[T]().Name()
	informer, err := informers(P(new(T)))
	if err == nil {
		o.unsynced[kind], err = informer.AddEventHandler(buffer)
	}
	if err != nil {
		return fmt.Errorf("informer for %s: %w", kind, err)
	}
	return nil
}

// watchKind keeps the list that selectField selects in o.objects up to date. The argument equivalent
// is optional: see objectCache.
func watchKind[T any, P objectPointer[T]](o *Observer, informers Informers, equivalent func(a, b P) bool, selectField func(*binpack.Objects) *[]P) error {
	objects := &objectCache[P]{equivalent: equivalent}
	o.syncFuncs = append(o.syncFuncs, func() {
		if list, changed := objects.sync(); changed {
			*selectField(&o.objects) = list
			*selectField(&o.unapplied) = list
			o.hasUnapplied = true
		}
	})
	return addEventHandler(o, informers, &objects.buffer)
}

// Observe returns the Kubernetes fields of an observation. Its Cluster has the nodes and their pods.
// Its Objects have the unbound pods and all other kinds.
//
// Observe waits up to 30 seconds for the informers to sync, and then returns an error that names the
// unsynced kinds. An invalid object makes every call fail until it is corrected or deleted.
func (o *Observer) Observe(ctx context.Context) (nodegroup.Observation, error) {
	if err := o.waitForSync(ctx); err != nil {
		return nodegroup.Observation{}, err
	}
	err := errors.Join(o.refreshObjects(), o.nodeEvents.processEvents(o.applyNodeEvent), o.podEvents.processEvents(o.applyPodEvent))
	if err != nil {
		return nodegroup.Observation{}, err
	}
	observation := nodegroup.Observation{Objects: o.objects, Cluster: o.cluster}
	observation.Objects.Pods = slices.AppendSeq(make([]*corev1.Pod, 0, len(o.pendingPods)), maps.Values(o.pendingPods))
	observation.Budgets, _ = o.pdbs.sync()
	return observation, nil
}

func (o *Observer) waitForSync(ctx context.Context) error {
	if len(o.unsynced) == 0 {
		return nil
	}
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	synced := cache.WaitForCacheSync(ctx.Done(), func() bool {
		maps.DeleteFunc(o.unsynced, func(_ string, r cache.ResourceEventHandlerRegistration) bool { return r.HasSynced() })
		return len(o.unsynced) == 0
	})
	if !synced {
		kinds := strings.Join(slices.Sorted(maps.Keys(o.unsynced)), ", ")
		return fmt.Errorf("informers for %s have not synced (check that they are started and that RBAC allows list and watch): %w", kinds, ctx.Err())
	}
	return nil
}

// refreshObjects applies the changes of all kinds in o.objects to the cluster. After an error, the next
// call retries them.
func (o *Observer) refreshObjects() error {
	for _, syncKind := range o.syncFuncs {
		syncKind()
	}
	if !o.hasUnapplied {
		return nil
	}
	if err := o.cluster.Refresh(o.unapplied); err != nil {
		return err
	}
	o.unapplied = binpack.Objects{}
	o.hasUnapplied = false
	return nil
}

func (o *Observer) applyNodeEvent(_ cache.ObjectName, node *corev1.Node, deleted bool) error {
	if deleted {
		o.cluster.RemoveNode(node.Name)
		return nil
	}
	return o.cluster.AddNode(node)
}

func (o *Observer) applyPodEvent(name cache.ObjectName, pod *corev1.Pod, deleted bool) error {
	delete(o.pendingPods, name)
	if deleted {
		o.cluster.RemovePod(pod)
		return nil
	}
	if pod.Spec.NodeName == "" {
		o.pendingPods[name] = pod
	}
	return o.cluster.AddPod(pod)
}
