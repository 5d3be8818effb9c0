package main

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/addonresizer"
)

const addonName = "metrics-server"

// An addon is one pod whose needs grow with the number of nodes.
type addon struct {
	*deployment
	formula    addonresizer.Formula
	lastChange time.Time
}

func newAddon(c *cluster) (*addon, error) {
	a := &addon{formula: addonresizer.Formula{
		corev1.ResourceCPU:    {Base: resource.MustParse("80m"), Extra: resource.MustParse("2m")},
		corev1.ResourceMemory: {Base: resource.MustParse("100Mi"), Extra: resource.MustParse("8Mi")},
	}}
	initial, err := addonresizer.Estimate(0, a.formula, addonresizer.Config{})
	if err != nil {
		return nil, err
	}
	owner, err := c.newApp()
	if err != nil {
		return nil, err
	}
	a.deployment, err = c.newDeployment(owner, addonName, onDemand, corev1.ResourceRequirements{Requests: initial, Limits: initial})
	if err != nil {
		return nil, err
	}
	return a, a.setReplicas(1)
}

func (a *addon) resources() corev1.ResourceRequirements {
	return a.template.Spec.Containers[0].Resources
}

func (a *addon) step() error {
	c := a.cluster
	// Each resize is a restart, so a burst of nodes should cause only one, and a scale-down can wait.
	config := addonresizer.Config{ScaleUpDelay: 5 * time.Minute, ScaleDownDelay: 3 * time.Hour}
	decision, err := addonresizer.Decide(c.Now(), a.lastChange, int64(c.nodeCount), a.formula, a.resources(), config)
	if err != nil || !decision.Resize {
		return err
	}
	template := a.template.DeepCopy()
	template.Spec.Containers[0].Resources, a.lastChange = decision.Resources, c.Now()
	if err := a.setTemplate(template); err != nil {
		return err
	}
	for _, pod := range a.pods {
		if err := c.DeletePod(pod.Namespace, pod.Name, nil); err != nil {
			return err
		}
	}
	requests := decision.Resources.Requests
	c.record.addDecision(c.Now(), byAddonResizer, addonName, string(decision.Reason),
		fmt.Sprintf("restarted with %s CPU and %d MiB for %s", requests.Cpu(), requests.Memory().Value()>>20, formatCount(c.nodeCount, "node")))
	return nil
}
