package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
	"github.com/autoscale/autoscale/internal/controlplane"
)

// The annotations make kubectl use each of YAML's ways to write a string.
const liveWorkloads = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: kube-system}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec: {containers: [{name: c, image: logs, resources: {requests: {cpu: 1}}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 10
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web, canary: "no", version: "1.10"}
      annotations:
        script: "items:\n- run &job *all\n---\n\n"
        config: '{"apiVersion": "v1", "kind": "List", "items": []}'
        folded: "a sentence: one that is so long that kubectl has to fold it, with 'quotes' in it, and then goes on for a while"
        symbols: "größer 🚀 <<\t\r\u2028"
    spec: {containers: [{name: c, image: web, ports: [{containerPort: 80}], resources: {requests: {cpu: 1}}}]}
`

func TestWhatKubectlPrints(t *testing.T) {
	plane := controlplane.Start(t, controlplane.Config{Controllers: []string{"daemonset", "deployment", "replicaset"}})
	var first corev1.Node
	require.NoError(t, yaml.Unmarshal([]byte(node("first", "pool: general", "")), &first))
	first.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	_, err := plane.Client.CoreV1().Nodes().Create(t.Context(), &first, metav1.CreateOptions{})
	require.NoError(t, err)
	plane.Apply(t, []byte("---"+liveWorkloads))
	var served *corev1.PodList
	require.Eventually(t, func() bool {
		served, err = plane.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
		return err == nil && len(served.Items) == 11
	}, 3*time.Minute, 100*time.Millisecond)
	daemon := served.Items[0]
	require.NoError(t, plane.Client.CoreV1().Pods(daemon.Namespace).Bind(t.Context(),
		&corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: daemon.Name}, Target: corev1.ObjectReference{Name: first.Name}}, metav1.CreateOptions{}))
	served, err = plane.Client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)

	for _, flags := range []string{"-o json", "-o yaml", "-o json --show-managed-fields", "-o yaml --show-managed-fields"} {
		t.Run(flags, func(t *testing.T) {
			var stderr strings.Builder
			args := append([]string{"--kubeconfig", plane.Admin.Kubeconfig}, strings.Fields(kubectlGet + " " + flags)[1:]...)
			kubectl := exec.CommandContext(t.Context(), filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kubectl"), args...)
			kubectl.Env, kubectl.Stderr = []string{"HOME=" + t.TempDir()}, &stderr
			printed, err := kubectl.Output()
			require.NoError(t, err, stderr.String())

			var got []*corev1.Pod
			_, err = manifest.Read("kubectl", bytes.NewReader(printed), manifest.Into("v1", "Pod", &got))
			require.NoError(t, err)
			require.Len(t, got, len(served.Items))
			for i, want := range served.Items {
				want.APIVersion, want.Kind, want.ManagedFields = "v1", "Pod", nil
				assert.JSONEq(t, marshalled(t, &want), marshalled(t, got[i]))
			}

			// Each node has room for three pods beside the daemon's.
			stdout, notes, code := execute(string(printed), "-o", "json", "-cluster", "-")
			require.Zero(t, code, notes)
			var r report
			require.NoError(t, json.Unmarshal([]byte(stdout), &r))
			assert.Equal(t, map[string]int{"general": 3}, grown(r))
			assert.Empty(t, r.Unplaced)
		})
	}
}

func marshalled(t *testing.T, pod *corev1.Pod) string {
	text, err := json.Marshal(pod)
	require.NoError(t, err)
	return string(text)
}
