package kube

import (
	"cmp"
	"context"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// A Store keeps each autoscaler's history as JSON. It must be safe for concurrent use.
type Store interface {
	// Load returns nil if nothing was saved for an object with this UID.
	Load(ctx context.Context, object *autoscalingv2.HorizontalPodAutoscaler) ([]byte, error)
	Save(ctx context.Context, object *autoscalingv2.HorizontalPodAutoscaler, history []byte) error
}

const historyKey = "history"

// A configMapStore keeps a history in a ConfigMap that the autoscaler owns, so that it is
// garbage-collected with it.
type configMapStore struct{ client typedcorev1.ConfigMapsGetter }

func getConfigMapName(object *autoscalingv2.HorizontalPodAutoscaler) string {
	return "hpa-history-" + string(object.UID)
}

func (s configMapStore) Load(ctx context.Context, object *autoscalingv2.HorizontalPodAutoscaler) ([]byte, error) {
	configMap, err := s.client.ConfigMaps(object.Namespace).Get(ctx, getConfigMapName(object), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return []byte(configMap.Data[historyKey]), nil
}

func (s configMapStore) Save(ctx context.Context, object *autoscalingv2.HorizontalPodAutoscaler, history []byte) error {
	configMap := &corev1.ConfigMap{
		Name: getConfigMapName(object),
		OwnerReferences: []metav1.OwnerReference{{
			// Typed clients leave the TypeMeta of a real HorizontalPodAutoscaler empty.
			APIVersion: cmp.Or(object.APIVersion, autoscalingv2.SchemeGroupVersion.String()),
			Kind:       cmp.Or(object.Kind, "HorizontalPodAutoscaler"),
			Name:       object.Name,
			UID:        object.UID,
		}},
		Data: map[string]string{historyKey: string(history)},
	}
	configMaps := s.client.ConfigMaps(object.Namespace)
	_, err := configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = configMaps.Create(ctx, configMap, metav1.CreateOptions{})
	}
	return err
}
