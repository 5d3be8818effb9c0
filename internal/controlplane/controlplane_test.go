package controlplane_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/autoscale/autoscale/internal/controlplane"
)

const manifests = `
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: reader, namespace: default}]
---
apiVersion: v1
kind: Node
metadata: {name: only}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: none}]}
`

func TestStart_SchedulesPodsAndEnforcesRBAC(t *testing.T) {
	plane := controlplane.Start(t, controlplane.Config{Scheduler: true, Controllers: []string{"replicaset"}})
	plane.Apply(t, []byte(manifests))
	_, err := plane.Client.CoreV1().Nodes().PatchStatus(t.Context(), "only", []byte(`{"status":{"allocatable":{"pods":"1"}}}`))
	require.NoError(t, err)

	config, err := clientcmd.BuildConfigFromFlags("", plane.ServiceAccount(t, "default", "reader").Kubeconfig)
	require.NoError(t, err)
	reader, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		pods, err := reader.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=only"})
		require.NoError(c, err)
		assert.Len(c, pods.Items, 1)
	}, 2*time.Minute, 200*time.Millisecond)

	_, err = reader.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	assert.True(t, apierrors.IsForbidden(err), "%v", err)
}
