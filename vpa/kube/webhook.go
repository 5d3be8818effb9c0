package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/vpa"
)

// maxReviewBytes is above the API server's limit of 3 MiB for an object.
const maxReviewBytes = 4 << 20

// A patchOperation is one element of a JSON patch (RFC 6902).
type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// WebhookConfiguration returns the object that makes the API server send new pods to
// [Controller.ServeHTTP] at endpoint. Pods are still created while the webhook is down.
func WebhookConfiguration(name string, endpoint registrationv1.WebhookClientConfig) *registrationv1.MutatingWebhookConfiguration {
	return &registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name:         "pods.vpa." + apiGroup,
			ClientConfig: endpoint,
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
			AdmissionReviewVersions: []string{"v1"},
			FailurePolicy:           new(registrationv1.Ignore),
			SideEffects:             new(registrationv1.SideEffectClassNone),
			// A second call sizes the sidecars that later webhooks inject.
			ReinvocationPolicy: new(registrationv1.IfNeededReinvocationPolicy),
		}},
	}
}

// ServeHTTP answers an AdmissionReview for a new pod with a JSON patch that sizes it. It never denies
// a pod: after an error the pod is admitted unchanged, with a warning.
func (c *Controller) ServeHTTP(writer http.ResponseWriter, request *http.Request) {
	var review admissionv1.AdmissionReview
	body, err := io.ReadAll(http.MaxBytesReader(writer, request.Body, maxReviewBytes))
	if err := cmp.Or(err, json.Unmarshal(body, &review)); err != nil {
		http.Error(writer, "invalid AdmissionReview: "+err.Error(), http.StatusBadRequest)
		return
	}
	if review.Request == nil {
		http.Error(writer, "invalid AdmissionReview: request is required", http.StatusBadRequest)
		return
	}
	ctx := request.Context()
	response := &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	response.Patch, err = c.admit(ctx, review.Request)
	if err != nil {
		c.config.Logger.ErrorContext(ctx, "Sizing a new pod failed", "namespace", review.Request.Namespace, "error", err)
		response.Warnings = []string{"the VerticalPodAutoscaler did not size this pod: " + err.Error()}
	}
	if response.Patch != nil {
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	writer.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(writer).Encode(admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: response}); err != nil {
		c.config.Logger.ErrorContext(ctx, "Writing an AdmissionReview failed", "error", err)
	}
}

// admit returns a JSON patch, or nil if the request needs none.
func (c *Controller) admit(ctx context.Context, request *admissionv1.AdmissionRequest) ([]byte, error) {
	if request.Operation != admissionv1.Create || request.Resource.Group != "" || request.Resource.Resource != "pods" || request.SubResource != "" {
		return nil, nil
	}
	if err := c.caches.checkSynced(); err != nil {
		return nil, err
	}
	autoscalers := listCached[cachedAutoscaler](c.caches.autoscalers, request.Namespace)
	if len(autoscalers) == 0 {
		return nil, nil
	}
	pod := &corev1.Pod{}
	if err := decodeJSON(request.Object.Raw, pod); err != nil {
		return nil, err
	}
	pod.Namespace = request.Namespace

	// A ReplicaSet creates its first pods before the cache has it.
	var ownerErr error
	_, autoscaler := newTargetIndex(autoscalers).match(pod, func(namespace string, reference *metav1.OwnerReference) *cachedOwner {
		owner, err := c.fetchOwner(ctx, namespace, reference)
		ownerErr = cmp.Or(ownerErr, err)
		return owner
	})
	if autoscaler == nil || !c.recommender.Serves(autoscaler) {
		return nil, ownerErr
	}
	for _, cached := range autoscalers {
		if &cached.Autoscaler == autoscaler && cached.decodeErr != nil {
			return nil, fmt.Errorf("autoscaler %s: %w", keyOf(cached), cached.decodeErr)
		}
	}
	resize, err := vpa.Admit(autoscaler, pod, listCached[corev1.LimitRange](c.caches.limitRanges, pod.Namespace), c.config.Update.Size)
	if err != nil {
		return nil, err
	}
	operations := diffResources(pod, resize.Apply(pod))
	if len(operations) == 0 {
		return nil, nil
	}
	return json.Marshal(operations)
}

// diffResources returns the operations that give a pod the resources and annotations of after. It
// touches no other field, so those that our Pod type lacks are kept.
func diffResources(before, after *corev1.Pod) []patchOperation {
	var operations []patchOperation
	diffContainers := func(field string, before, after []corev1.Container) {
		for i := range after {
			if !equality.Semantic.DeepEqual(before[i].Resources, after[i].Resources) {
				operations = append(operations, patchOperation{"add", fmt.Sprintf("/spec/%s/%d/resources", field, i), after[i].Resources})
			}
		}
	}
	diffContainers("initContainers", before.Spec.InitContainers, after.Spec.InitContainers)
	diffContainers("containers", before.Spec.Containers, after.Spec.Containers)
	if !equality.Semantic.DeepEqual(before.Spec.Resources, after.Spec.Resources) {
		operations = append(operations, patchOperation{"add", "/spec/resources", after.Spec.Resources})
	}
	if !maps.Equal(before.Annotations, after.Annotations) {
		operations = append(operations, patchOperation{"add", "/metadata/annotations", after.Annotations})
	}
	return operations
}
