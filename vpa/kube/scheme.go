package kube

import (
	"bytes"
	jsonv1 "encoding/json"
	"encoding/json/v2"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/vpa"
)

const (
	apiGroup           = "autoscaling.k8s.io"
	autoscalerKind     = "VerticalPodAutoscaler"
	checkpointKind     = "VerticalPodAutoscalerCheckpoint"
	autoscalerResource = "verticalpodautoscalers"
	checkpointResource = "verticalpodautoscalercheckpoints"
)

func groupVersion() schema.GroupVersion { return schema.GroupVersion{Group: apiGroup, Version: "v1"} }

// AddToScheme registers [vpa.Autoscaler], [vpa.UpstreamCheckpoint] and their lists under upstream's
// kinds in autoscaling.k8s.io/v1. A scheme cannot also hold upstream's Go types.
func AddToScheme(scheme *runtime.Scheme) error {
	version := groupVersion()
	scheme.AddKnownTypeWithName(version.WithKind(autoscalerKind), &vpa.Autoscaler{})
	scheme.AddKnownTypeWithName(version.WithKind(autoscalerKind+"List"), &vpa.AutoscalerList{})
	scheme.AddKnownTypeWithName(version.WithKind(checkpointKind), &vpa.UpstreamCheckpoint{})
	scheme.AddKnownTypeWithName(version.WithKind(checkpointKind+"List"), &vpa.UpstreamCheckpointList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}

// decodeJSON rejects a quantity such as 1e-999999999, which a CustomResourceDefinition admits and
// Quantity's own decoder would take hours to parse.
func decodeJSON[T any](data []byte, object *T) error {
	decodeQuantity := func(text []byte, quantity *resource.Quantity) (err error) {
		*quantity, err = saturate.ParseQuantity(string(bytes.Trim(text, `" `)))
		return err
	}
	return json.Unmarshal(data, object, jsonv1.DefaultOptionsV1(), json.WithUnmarshalers(json.UnmarshalFunc(decodeQuantity)))
}

func decodeUnstructured[T any](source *unstructured.Unstructured, object *T) error {
	data, err := source.MarshalJSON()
	if err != nil {
		return err
	}
	return decodeJSON(data, object)
}
