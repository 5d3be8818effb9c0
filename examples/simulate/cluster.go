package main

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// A cluster is the simulator's, with the deployments that the scenario has on it.
type cluster struct {
	*simulator.Cluster
	deployments []*deployment
	appCount    int
	record      *record

	nodeCount           int
	allocatableMilliCPU int64
}

func newCluster(start time.Time, seed uint64, record *record) (*cluster, error) {
	simulated, err := simulator.New(simulator.Config{Start: start, Tick: tick, Seed: seed, PodShutdown: new(time.Duration(0))})
	if err != nil {
		return nil, err
	}
	c := &cluster{Cluster: simulated, record: record}
	c.Watch(c.trackNodes)
	return c, nil
}

// elapsed is negative during the warm-up.
func (c *cluster) elapsed() time.Duration { return c.Now().Sub(c.record.Start) }

func (c *cluster) trackNodes(event simulator.Event) {
	if node, ok := event.New.(*corev1.Node); ok && event.Old == nil {
		c.nodeCount++
		c.allocatableMilliCPU += node.Status.Allocatable.Cpu().MilliValue()
		c.record.countAddedNode(c.Now())
	}
	if node, ok := event.Old.(*corev1.Node); ok && event.New == nil {
		c.nodeCount--
		c.allocatableMilliCPU -= node.Status.Allocatable.Cpu().MilliValue()
		c.record.countRemovedNode(node, c.Now())
	}
}

// refreshDeployments reads the pods of all deployments again.
func (c *cluster) refreshDeployments() {
	for _, d := range c.deployments {
		d.refresh()
	}
}

// An app is the deployments that share a disruption budget.
type app struct {
	labels      map[string]string
	deployments []*deployment
}

// newApp lets a tenth of the app's pods be unavailable, rounded up.
func (c *cluster) newApp() (*app, error) {
	// A workload's name need not be a valid label.
	name := fmt.Sprint("app-", c.appCount)
	c.appCount++
	a := &app{labels: map[string]string{"app": name}}
	return a, c.SetBudget(&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:       &metav1.LabelSelector{MatchLabels: a.labels},
			MaxUnavailable: new(intstr.FromString("10%")),
		},
	})
}

func (a *app) countReadyPods() int {
	readyCount := 0
	for _, d := range a.deployments {
		readyCount += d.readyCount
	}
	return readyCount
}
