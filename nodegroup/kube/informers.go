package kube

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
)

// Object is a Kubernetes object. It has the methods of controller-runtime's client.Object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Informer is the common subset of client-go's and controller-runtime's informers. It may call the
// handler from any goroutine.
type Informer interface {
	AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error)
}

// Informers returns the informer for the type of kind, which is an empty object. The informer must
// cover all namespaces and have no selector: the requests of a pod that the Observer does not see
// count as available capacity.
type Informers func(kind Object) (Informer, error)

// FromFactory returns the informers of factory. Start factory after calling [NewObserver].
func FromFactory(factory informers.SharedInformerFactory) Informers {
	if factory == nil {
		return nil
	}
	return func(kind Object) (Informer, error) {
		kinds, _, err := scheme.Scheme.ObjectKinds(kind)
		if err != nil {
			return nil, err
		}
		resource, _ := meta.UnsafeGuessKindToResource(kinds[0]) // correct for every kind that Observer watches
		informer, err := factory.ForResource(resource)
		if err != nil {
			return nil, err
		}
		return informer.Informer(), nil
	}
}
