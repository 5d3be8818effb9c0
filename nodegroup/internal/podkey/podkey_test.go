package podkey_test

import (
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
)

func newPod(namespace, name, ownerName string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	if ownerName != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: ownerName, Controller: new(true)}}
	}
	return pod
}

// The hashed text is part of the saved state. One hasher serves all rows, so that a stale cache fails the test.
func TestOwnerHasher_HashesSavedKeyFormat(t *testing.T) {
	var hasher podkey.OwnerHasher
	for _, test := range []struct {
		pod         *corev1.Pod
		expectedKey string
	}{
		{newPod("", "web-1", "web"), "default/ReplicaSet/web"},
		{newPod("", "web-2", "web"), "default/ReplicaSet/web"},
		{newPod("team", "web-1", "web"), "team/ReplicaSet/web"},
		{newPod("team", "db-1", "db"), "team/ReplicaSet/db"},
		{newPod("team", "first", ""), "team/first"},
		{newPod("team", "second", ""), "team/second"},
	} {
		assert.Equal(t, crc32.ChecksumIEEE([]byte(test.expectedKey)), hasher.Hash(test.pod), test.expectedKey)
	}
}
