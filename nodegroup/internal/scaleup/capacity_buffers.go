package scaleup

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
)

// bufferPodPrefix starts the names of buffer pods. The colon is invalid in a real pod's name.
const bufferPodPrefix = "buffer:"

// Buffer is spare capacity for Replicas copies of Pod.
type Buffer struct {
	Pod      *corev1.Pod
	Replicas int
}

// NewBufferPods returns the synthetic pending pods that represent the capacity buffers.
func (p *Planner) NewBufferPods() (pods []*corev1.Pod) {
	for i, buffer := range p.settings.Buffers {
		ownerName := bufferPodPrefix + strconv.Itoa(i)
		template := corev1.Pod{Spec: buffer.Pod.Spec, ObjectMeta: metav1.ObjectMeta{
			Namespace:       buffer.Pod.Namespace,
			Labels:          buffer.Pod.Labels,
			OwnerReferences: []metav1.OwnerReference{{Kind: podkey.BufferKind, Name: ownerName, Controller: new(true)}},
		}}
		template.Spec.NodeName = ""
		for replica := range buffer.Replicas {
			pod := new(template)
			pod.Name = ownerName + ":" + strconv.Itoa(replica)
			pods = append(pods, pod)
		}
	}
	return pods
}

// splitBufferPods separates the results of NewBufferPods in pods from the real pods.
func (p *Planner) splitBufferPods(pods []*corev1.Pod) (realPods, bufferPods []*corev1.Pod) {
	if len(p.settings.Buffers) == 0 {
		return pods, nil
	}
	for _, pod := range pods {
		if strings.HasPrefix(pod.Name, bufferPodPrefix) {
			bufferPods = append(bufferPods, pod)
		} else {
			realPods = append(realPods, pod)
		}
	}
	return realPods, bufferPods
}
