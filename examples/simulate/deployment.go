package main

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/nodegroup/simulator"
)

const (
	// capacityLabel is on each node, and is "spot" or "on-demand".
	capacityLabel  = "example.com/capacity"
	spot, onDemand = "spot", "on-demand"
	container      = "app"
)

// A deployment is a Deployment of the simulator, on one capacity type.
type deployment struct {
	cluster  *cluster
	name     string
	template *corev1.Pod
	replicas int32

	// These are as of the last refresh.
	pods                     []*corev1.Pod // oldest first
	readyCount, pendingCount int
}

func (c *cluster) newDeployment(a *app, name, capacity string, resources corev1.ResourceRequirements) (*deployment, error) {
	d := &deployment{cluster: c, name: name}
	a.deployments, c.deployments = append(a.deployments, d), append(c.deployments, d)
	return d, d.setTemplate(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Labels: a.labels},
		Spec: corev1.PodSpec{
			NodeSelector: map[string]string{capacityLabel: capacity},
			Containers:   []corev1.Container{{Name: container, Resources: resources}},
		},
	})
}

// setTemplate applies to the pods that are created from now on.
func (d *deployment) setTemplate(template *corev1.Pod) error {
	d.template = template
	return d.cluster.SetWorkload(simulator.Workload{
		Name:     d.name,
		Replicas: int(d.replicas),
		Template: corev1.PodTemplateSpec{ObjectMeta: template.ObjectMeta, Spec: template.Spec},
		OnDelete: true,
	})
}

func (d *deployment) setReplicas(replicas int32) error {
	d.replicas = replicas
	return d.cluster.Scale(d.name, int(replicas))
}

func (d *deployment) refresh() {
	d.pods, d.readyCount, d.pendingCount = d.cluster.WorkloadPods(d.name), 0, 0
	for _, pod := range d.pods {
		if isReady(pod) {
			d.readyCount++
		} else if pod.Spec.NodeName == "" {
			d.pendingCount++
		}
	}
}

func (d *deployment) capacity() string { return d.template.Spec.NodeSelector[capacityLabel] }

// isReady relies on the simulator's pods being ready as soon as they run.
func isReady(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }

func requestsOf(pod *corev1.Pod) *corev1.ResourceList {
	return &pod.Spec.Containers[0].Resources.Requests
}
