package kubescheduler

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	storagedefaults "k8s.io/kubernetes/pkg/apis/storage/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

var errNoServer = errors.New("kubescheduler has no API server")

// stores are the caches behind the plugins' listers. Their informers are never started: objects
// are written straight into them, so nothing has to be waited for.
type stores struct {
	client      kubernetes.Interface
	factory     informers.SharedInformerFactory
	nodes, pods cache.Store
}

func newStores() *stores {
	// A plugin that calls the API gets an error, not an empty list that it might take for a yes.
	client := &fake.Clientset{}
	client.AddReactor("*", "*", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, errNoServer
	})
	factory := informers.NewSharedInformerFactory(client, 0)
	return &stores{
		client:  client,
		factory: factory,
		nodes:   factory.Core().V1().Nodes().Informer().GetStore(),
		pods:    factory.Core().V1().Pods().Informer().GetStore(),
	}
}

// load replaces the kinds that are not nil, other than nodes and pods.
func (s *stores) load(objects binpack.Objects) error {
	core, storage := s.factory.Core().V1(), s.factory.Storage().V1()
	admitClaim := func(claim *corev1.PersistentVolumeClaim) {
		claim.Namespace = kubeobj.Namespace(&claim.ObjectMeta)
		coredefaults.SetObjectDefaults_PersistentVolumeClaim(claim)
	}
	return errors.Join(
		replace("Namespaces", objects.Namespaces, core.Namespaces(), coredefaults.SetObjectDefaults_Namespace),
		replace("PersistentVolumeClaims", objects.PersistentVolumeClaims, core.PersistentVolumeClaims(), admitClaim),
		replace("PersistentVolumes", objects.PersistentVolumes, core.PersistentVolumes(), coredefaults.SetObjectDefaults_PersistentVolume),
		replace("StorageClasses", objects.StorageClasses, storage.StorageClasses(), storagedefaults.SetObjectDefaults_StorageClass),
		replace("CSIDrivers", objects.CSIDrivers, storage.CSIDrivers(), storagedefaults.SetObjectDefaults_CSIDriver),
		replace("CSINodes", objects.CSINodes, storage.CSINodes(), nil),
		replace("CSIStorageCapacities", objects.CSIStorageCapacities, storage.CSIStorageCapacities(), nil),
		replace("VolumeAttachments", objects.VolumeAttachments, storage.VolumeAttachments(), nil),
	)
}

func (s *stores) addCSINodes(csiNodes []*storagev1.CSINode) error {
	if err := kubeobj.ValidateNoNil("objects.CSINodes", csiNodes); err != nil {
		return err
	}
	for _, csiNode := range csiNodes {
		if err := s.factory.Storage().V1().CSINodes().Informer().GetStore().Add(csiNode.DeepCopy()); err != nil {
			return err
		}
	}
	return nil
}

type copier[T any] interface {
	*T
	DeepCopy() *T
}

type informed interface {
	Informer() cache.SharedIndexInformer
}

func replace[T any, P copier[T]](field string, objects []P, into informed, admit func(*T)) error {
	if objects == nil {
		return nil
	}
	copies := make([]any, len(objects))
	for i, object := range objects {
		if object == nil {
			return fmt.Errorf("objects.%s[%d] is nil", field, i)
		}
		stored := object.DeepCopy()
		if admit != nil {
			admit(stored)
		}
		copies[i] = stored
	}
	return into.Informer().GetStore().Replace(copies, "")
}
