package e2e

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	vpakube "github.com/autoscale/autoscale/vpa/kube"
)

func TestVerticalPodAutoscaler_WebhookSizesReplacements(t *testing.T) {
	t.Parallel()
	c := start(t, "rbac-vpa.yaml")
	c.Apply(t, must(os.ReadFile("../../../vpa/kube/testdata/crds.yaml")))
	node := group("", "4", 0).Template
	node.Name = "fixed"
	must(c.Client.CoreV1().Nodes().Create(t.Context(), node, create))
	c.deploy("web", 2, "100m")
	c.awaitServing(2)
	reportUsage(c, "500m", "1Gi")
	c.Apply(t, []byte(`
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: web}
spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, updatePolicy: {updateMode: Initial}}`))

	address, certDirectory := freeAddress(), t.TempDir()
	host, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(certDirectory, "tls.crt"), certificate, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(certDirectory, "tls.key"), key, 0o600))
	must(c.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(t.Context(),
		vpakube.WebhookConfiguration("vpa", registrationv1.WebhookClientConfig{URL: new("https://" + address), CABundle: certificate}), create))
	c.run("-vpa-certs="+certDirectory, "-vpa-port="+port)

	isSized := func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue() == 587 }
	existing := c.pods(serving)[0]
	probe := &corev1.Pod{ObjectMeta: named("probe"), Spec: existing.Spec}
	probe.OwnerReferences = existing.OwnerReferences
	c.await("the webhook has a recommendation", func() bool {
		return isSized(must(c.Client.CoreV1().Pods(namespace).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})))
	})
	require.NoError(t, c.Client.CoreV1().Pods(namespace).Delete(t.Context(), existing.Name, metav1.DeleteOptions{}))
	c.await("the replacement is sized", func() bool { return len(c.pods(isSized)) == 1 })
}
