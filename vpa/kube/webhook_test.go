package kube_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/vpa/kube"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

// reviewPod sends a new pod to the webhook, which must allow it.
func reviewPod(t *testing.T, webhook http.Handler, pod *corev1.Pod) *admissionv1.AdmissionResponse {
	body, err := json.Marshal(admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		UID: "1", Namespace: namespace, Operation: admissionv1.Create,
		Resource: metav1.GroupVersionResource{Version: "v1", Resource: "pods"}, Object: runtime.RawExtension{Object: pod},
	}})
	require.NoError(t, err)
	recorder := httptest.NewRecorder()
	webhook.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body)))
	var review admissionv1.AdmissionReview
	require.NoError(t, json.Unmarshal(recorder.Body.Bytes(), &review))
	require.True(t, review.Response.Allowed)
	require.Equal(t, types.UID("1"), review.Response.UID)
	return review.Response
}

func TestServeHTTP_PatchesOnlyResourcesAndAnnotations(t *testing.T) {
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		c.createAutoscaler("a-monitoring", modeOff)
		c.createAutoscaler("web", "updatePolicy: {updateMode: Initial}, resourcePolicy: {containerPolicies: [{containerName: app, maxAllowed: {memory: 1Gi}}]}")
		c.createPod("a")
		sidecar := vpatest.Container("app", nil, nil)
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		pod := vpatest.Pod("", vpatest.Container("main", nil, nil))
		pod.Spec.InitContainers = []corev1.Container{{Name: "setup"}, sidecar}
		assert.Contains(t, reviewPod(t, c.newController(kube.Config{}), pod).Warnings[0], "not synced")

		controller := c.startController(kube.Config{})
		require.NoError(t, c.reconcile(controller))
		assert.JSONEq(t, `[
			{"op": "add", "path": "/spec/initContainers/1/resources", "value": {"requests": {"cpu": "587m", "memory": "1Gi"}}},
			{"op": "add", "path": "/metadata/annotations", "value": {"vpaObservedContainers": "app, main"}}
		]`, string(reviewPod(t, controller, pod).Patch))

		pod.OwnerReferences[0].Name = "missing"
		assert.Contains(t, reviewPod(t, controller, pod).Warnings[0], "get replicasets missing")
		pod.OwnerReferences = nil
		assert.Equal(t, &admissionv1.AdmissionResponse{UID: "1", Allowed: true}, reviewPod(t, controller, pod))
	})
}

func TestServeHTTP_InvalidBodyIsBadRequest(t *testing.T) {
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		for expected, body := range map[string]string{"unexpected end": "{", "request is required": "{}", "too large": strings.Repeat(" ", 5<<20)} {
			recorder := httptest.NewRecorder()
			c.newController(kube.Config{}).ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
			assert.Equal(t, http.StatusBadRequest, recorder.Code)
			assert.Contains(t, recorder.Body.String(), expected)
		}
	})
}
