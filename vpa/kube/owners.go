package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/autoscale/autoscale/vpa"
)

// maxOwnerDepth ends the search if owner references form a cycle.
const maxOwnerDepth = 8

// builtInOwners returns the kinds whose own controllers and replica counts are watched. An
// autoscaler may target one of these, or any kind that controls one of them or a pod.
func builtInOwners() map[schema.GroupKind]schema.GroupVersionResource {
	return map[schema.GroupKind]schema.GroupVersionResource{
		{Kind: "ReplicationController"}:      {Version: "v1", Resource: "replicationcontrollers"},
		{Group: "apps", Kind: "ReplicaSet"}:  {Group: "apps", Version: "v1", Resource: "replicasets"},
		{Group: "apps", Kind: "Deployment"}:  {Group: "apps", Version: "v1", Resource: "deployments"},
		{Group: "apps", Kind: "StatefulSet"}: {Group: "apps", Version: "v1", Resource: "statefulsets"},
		{Group: "apps", Kind: "DaemonSet"}:   {Group: "apps", Version: "v1", Resource: "daemonsets"},
		{Group: "batch", Kind: "Job"}:        {Group: "batch", Version: "v1", Resource: "jobs"},
	}
}

// cachedOwner is the part of a workload object that the controller needs.
type cachedOwner struct {
	metav1.ObjectMeta
	replicas int32
}

func transformOwner(object any) (any, error) {
	if source, ok := object.(*unstructured.Unstructured); ok {
		return newCachedOwner(source), nil
	}
	return object, nil
}

// newCachedOwner also reads a Scale.
func newCachedOwner(source *unstructured.Unstructured) *cachedOwner {
	path := []string{"spec", "replicas"}
	if source.GetKind() == "DaemonSet" {
		path = []string{"status", "desiredNumberScheduled"}
	}
	replicas, _, _ := unstructured.NestedInt64(source.Object, path...) // 0 if absent
	return &cachedOwner{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: source.GetNamespace(), Name: source.GetName(),
			ResourceVersion: source.GetResourceVersion(), OwnerReferences: source.GetOwnerReferences(),
		},
		replicas: int32(replicas),
	}
}

func groupKindOf(reference *metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind()
}

// An ownerGetter returns the object that a reference names, or nil if it is unknown.
type ownerGetter func(namespace string, reference *metav1.OwnerReference) *cachedOwner

func (c *caches) getOwner(namespace string, reference *metav1.OwnerReference) *cachedOwner {
	informer := c.owners[groupKindOf(reference)]
	if informer == nil {
		return nil
	}
	return getCached[cachedOwner](informer, namespace, reference.Name)
}

// fetchOwner asks the API server for a built-in owner that is not cached. It returns nil for other kinds.
func (c *Controller) fetchOwner(ctx context.Context, namespace string, reference *metav1.OwnerReference) (*cachedOwner, error) {
	if owner := c.caches.getOwner(namespace, reference); owner != nil {
		return owner, nil
	}
	resource, isBuiltIn := builtInOwners()[groupKindOf(reference)]
	if !isBuiltIn {
		return nil, nil
	}
	return c.getOwnerObject(ctx, resource, namespace, reference.Name)
}

func (c *Controller) getOwnerObject(ctx context.Context, resource schema.GroupVersionResource, namespace, name string, subresources ...string) (*cachedOwner, error) {
	object, err := withTimeout(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return c.clients.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{}, subresources...)
	})
	if err != nil {
		return nil, fmt.Errorf("get %s %s: %w", resource.Resource, name, err)
	}
	return newCachedOwner(object), nil
}

// listControllers returns the pod's controller, that object's controller and so on, topmost first.
func listControllers(pod *corev1.Pod, getOwner ownerGetter) []autoscalingv1.CrossVersionObjectReference {
	var chain []autoscalingv1.CrossVersionObjectReference
	for reference := metav1.GetControllerOfNoCopy(pod); reference != nil && len(chain) < maxOwnerDepth; {
		chain = append(chain, autoscalingv1.CrossVersionObjectReference{APIVersion: reference.APIVersion, Kind: reference.Kind, Name: reference.Name})
		owner := getOwner(pod.Namespace, reference)
		if owner == nil {
			break
		}
		reference = metav1.GetControllerOfNoCopy(owner)
	}
	slices.Reverse(chain)
	return chain
}

// A targetIndex holds one namespace's autoscalers by the name of their target.
type targetIndex map[string][]*vpa.Autoscaler

func newTargetIndex(autoscalers []*cachedAutoscaler) targetIndex {
	index := targetIndex{}
	for _, cached := range autoscalers {
		if target := cached.Spec.TargetRef; target != nil {
			index[target.Name] = append(index[target.Name], &cached.Autoscaler)
		}
	}
	return index
}

// match returns the autoscalers that target one of the pod's controllers, and the one that may
// change the pod, if any: the controlling autoscaler of the topmost target that has such a one.
func (index targetIndex) match(pod *corev1.Pod, getOwner ownerGetter) (matching []*vpa.Autoscaler, controlling *vpa.Autoscaler) {
	for _, target := range listControllers(pod, getOwner) {
		candidates := index[target.Name]
		for i := range candidates {
			if vpa.Controlling(candidates[i:i+1], pod.Namespace, target) != nil {
				matching = append(matching, candidates[i])
			}
		}
		if best := vpa.Controlling(candidates, pod.Namespace, target); controlling == nil && best != nil && best.ChangesPods() {
			controlling = best
		}
	}
	return matching, controlling
}

// fetchReplicas returns the desired replicas of the pods' direct controllers. For a custom kind it
// reads the scale subresource. An owner that cannot be read is left out, so its pods are kept.
func (c *Controller) fetchReplicas(ctx context.Context, pods []*corev1.Pod) (map[vpa.Owner]int32, error) {
	replicas := map[vpa.Owner]int32{}
	var errs []error
	for _, pod := range pods {
		reference := metav1.GetControllerOfNoCopy(pod)
		key := vpa.Owner{Kind: reference.Kind, Name: reference.Name}
		if _, isKnown := replicas[key]; isKnown {
			continue
		}
		owner := c.caches.getOwner(pod.Namespace, reference)
		if c.caches.owners[groupKindOf(reference)] == nil {
			var err error
			owner, err = c.fetchScale(ctx, pod.Namespace, reference)
			errs = append(errs, err)
		}
		replicas[key] = 0
		if owner != nil {
			replicas[key] = owner.replicas
		}
	}
	return replicas, errors.Join(errs...)
}

func (c *Controller) fetchScale(ctx context.Context, namespace string, reference *metav1.OwnerReference) (*cachedOwner, error) {
	mapping, err := c.mapper.RESTMapping(groupKindOf(reference))
	if meta.IsNoMatchError(err) {
		c.mapper.Reset() // The kind may be new, so the next pass repeats discovery.
	}
	if err != nil {
		return nil, err
	}
	return c.getOwnerObject(ctx, mapping.Resource, namespace, reference.Name, "scale")
}
