package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	autoscalinginformers "k8s.io/client-go/informers/autoscaling/v2"
	coreinformers "k8s.io/client-go/informers/core/v1"
	policyinformers "k8s.io/client-go/informers/policy/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/autoscale/autoscale/vpa"
)

// caches holds an informer for each kind that the controller reads.
type caches struct {
	autoscalers, pods, evictionEvents, limitRanges, budgets, hpas cache.SharedIndexInformer
	owners                                                        map[schema.GroupKind]cache.SharedIndexInformer

	all       []cache.SharedIndexInformer
	startOnce sync.Once
	// permanentErrs holds the first list error that a retry is unlikely to fix.
	permanentErrs chan error
}

// A cachedAutoscaler that failed to decode has only its identity, target and status conditions.
type cachedAutoscaler struct {
	vpa.Autoscaler
	decodeErr error
}

func newCaches(clients Clients, namespace string) (*caches, error) {
	c := &caches{owners: map[schema.GroupKind]cache.SharedIndexInformer{}, permanentErrs: make(chan error, 1)}
	var errs []error
	register := func(informer cache.SharedIndexInformer, transform cache.TransformFunc) cache.SharedIndexInformer {
		c.all = append(c.all, informer)
		errs = append(errs, informer.SetTransform(transform), informer.SetWatchErrorHandlerWithContext(c.handleWatchError))
		return informer
	}
	byNamespace := func() cache.Indexers { return cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc} }
	newDynamicInformer := func(resource schema.GroupVersionResource) cache.SharedIndexInformer {
		return dynamicinformer.NewFilteredDynamicInformer(clients.Dynamic, resource, namespace, 0, byNamespace(), nil).Informer()
	}
	onlyEvictions := func(options *metav1.ListOptions) { options.FieldSelector = "reason=Evicted" }

	typed := clients.Kubernetes
	c.autoscalers = register(newDynamicInformer(groupVersion().WithResource(autoscalerResource)), transformAutoscaler)
	c.pods = register(coreinformers.NewPodInformer(typed, namespace, 0, byNamespace()), stripManagedFields)
	c.evictionEvents = register(coreinformers.NewFilteredEventInformer(typed, namespace, 0, nil, onlyEvictions), stripManagedFields)
	c.limitRanges = register(coreinformers.NewLimitRangeInformer(typed, namespace, 0, byNamespace()), stripManagedFields)
	c.budgets = register(policyinformers.NewPodDisruptionBudgetInformer(typed, namespace, 0, byNamespace()), stripManagedFields)
	c.hpas = register(autoscalinginformers.NewHorizontalPodAutoscalerInformer(typed, namespace, 0, byNamespace()), stripManagedFields)
	for kind, resource := range builtInOwners() {
		c.owners[kind] = register(newDynamicInformer(resource), transformOwner)
	}
	return c, errors.Join(errs...)
}

func (c *caches) handleWatchError(ctx context.Context, reflector *cache.Reflector, err error) {
	cache.DefaultWatchErrorHandler(ctx, reflector, err)
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || apierrors.IsNotFound(err) {
		select {
		case c.permanentErrs <- err:
		default:
		}
	}
}

func (c *caches) start(ctx context.Context) error {
	c.startOnce.Do(func() {
		for _, informer := range c.all {
			go informer.RunWithContext(ctx)
		}
	})
	for _, informer := range c.all {
		if informer.HasSynced() {
			continue
		}
		select {
		case <-informer.HasSyncedChecker().Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-c.permanentErrs:
			return fmt.Errorf("the controller needs its RBAC rules and the VerticalPodAutoscaler CustomResourceDefinitions: %w", err)
		}
	}
	return nil
}

func (c *caches) checkSynced() error {
	for _, informer := range c.all {
		if !informer.HasSynced() {
			return errors.New("the caches are not synced: Start has not finished")
		}
	}
	return nil
}

// listCached returns the informer's objects in a namespace. The result is never nil.
func listCached[T any](informer cache.SharedIndexInformer, namespace string) []*T {
	// The only error is for an index that does not exist.
	items, _ := informer.GetIndexer().ByIndex(cache.NamespaceIndex, namespace)
	objects := make([]*T, len(items))
	for i, item := range items {
		objects[i] = item.(*T)
	}
	return objects
}

// getCached returns the informer's object with the given name, or nil.
func getCached[T any](informer cache.SharedIndexInformer, namespace, name string) *T {
	// An informer's store returns no error.
	item, _, _ := informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	object, _ := item.(*T)
	return object
}

func stripManagedFields(object any) (any, error) {
	if accessor, err := meta.Accessor(object); err == nil {
		accessor.SetManagedFields(nil)
	}
	return object, nil
}

// transformAutoscaler keeps an object that does not decode, since an error would stop the informer for all others.
func transformAutoscaler(object any) (any, error) {
	source, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object, nil
	}
	source.SetManagedFields(nil)
	cached := &cachedAutoscaler{}
	if err := decodeUnstructured(source, &cached.Autoscaler); err != nil {
		unstructured.RemoveNestedField(source.Object, "spec", "resourcePolicy")
		unstructured.RemoveNestedField(source.Object, "spec", "startupBoost")
		unstructured.RemoveNestedField(source.Object, "status", "recommendation")
		cached = &cachedAutoscaler{decodeErr: err}
		// Any further error leaves the fields that precede it, and decodeErr is already set.
		_ = decodeUnstructured(source, &cached.Autoscaler)
	}
	return cached, nil
}
