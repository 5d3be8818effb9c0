package kube_test

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup/actuator"
	"github.com/autoscale/autoscale/nodegroup/kube"
)

var (
	_ actuator.Cluster  = (*kube.Cluster)(nil)
	_ actuator.Store    = (*kube.Store)(nil)
	_ actuator.Observer = (*kube.Observer)(nil)
)

// newNode returns a node with 4 CPUs and 16 GiB of memory.
func newNode(name string) *corev1.Node {
	node, err := cloud.NewTemplate(cloud.InstanceType{CPUs: 4, MemoryBytes: 16 << 30}, cloud.NodeSettings{})
	check(err)
	node.Name = name
	return node
}

// newCloud returns a cloud with one group, "pool", that has size nodes like newNode's.
func newCloud(now func() time.Time, size int) *memory.Cloud {
	fakeCloud, err := memory.New(now, memory.Config{})
	check(err)
	check(fakeCloud.AddGroup(memory.GroupSpec{ID: "pool", MaxSize: 10_000, Template: newNode("template")}, size))
	return fakeCloud
}

// newPod returns a ReplicaSet's pod that runs on node, or is unschedulable if node is empty.
func newPod(name, node string, milliCPU int64) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: name, Labels: map[string]string{"app": "web"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "web", Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{
			Name: "main", Image: "none",
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(milliCPU, resource.DecimalSI)}},
		}}},
		Status: newRunningStatus(corev1.ConditionTrue),
	}
	if node == "" {
		pod.Status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
		}}
	}
	return pod
}

func newRunningStatus(ready corev1.ConditionStatus) corev1.PodStatus {
	return corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}}
}
