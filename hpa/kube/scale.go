package kube

import (
	"context"
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// maxScaleAttempts bounds the writes of one sync. A workload's status updates cause conflicts.
const maxScaleAttempts = 4

// A scaleClient accesses one workload's scale subresource.
type scaleClient struct {
	resource dynamic.ResourceInterface
	name     string
}

func (c *Controller) newScaleClient(namespace string, target autoscalingv2.CrossVersionObjectReference) (scaleClient, error) {
	discovery := c.metrics.discovery
	mapping, err := discovery.mapper.RESTMapping(schema.FromAPIVersionAndKind(target.APIVersion, target.Kind).GroupKind())
	if err != nil {
		discovery.invalidate()
		return scaleClient{}, err
	}
	if mapping.Scope.Name() != meta.RESTScopeNameNamespace {
		return scaleClient{}, fmt.Errorf("kind %s is not namespaced", target.Kind)
	}
	return scaleClient{c.dynamic.Resource(mapping.Resource).Namespace(namespace), target.Name}, nil
}

func (c scaleClient) get(ctx context.Context) (*autoscalingv1.Scale, error) {
	object, err := c.resource.Get(ctx, c.name, metav1.GetOptions{}, "scale")
	if err != nil {
		return nil, err
	}
	scale := &autoscalingv1.Scale{}
	return scale, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, scale)
}

// setReplicas writes desired, unless someone else has changed the count since observed was read. After
// a failed write it reads the scale again, since the write may have been applied.
func (c scaleClient) setReplicas(ctx context.Context, observed *autoscalingv1.Scale, desired int32) error {
	latest := observed
	for attempt := 1; ; attempt++ {
		updateErr := c.update(ctx, *latest, desired)
		if updateErr == nil {
			return nil
		}
		var err error
		latest, err = c.get(context.WithoutCancel(ctx))
		switch {
		case err != nil || latest.UID != observed.UID:
			return updateErr
		case !apierrors.IsConflict(updateErr) && latest.Spec.Replicas == desired:
			return nil
		case !apierrors.IsConflict(updateErr) || latest.Spec.Replicas != observed.Spec.Replicas || attempt == maxScaleAttempts:
			return updateErr
		}
	}
}

func (c scaleClient) update(ctx context.Context, scale autoscalingv1.Scale, replicas int32) error {
	scale.Spec.Replicas = replicas
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&scale)
	if err != nil {
		return err
	}
	_, err = c.resource.Update(ctx, &unstructured.Unstructured{Object: object}, metav1.UpdateOptions{}, "scale")
	return err
}
