package actuator_test

import (
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// nodeDefect is a fault of a group's new nodes that neither its template nor its provider reports.
type nodeDefect string

const (
	noDefect       nodeDefect = ""
	cordoned       nodeDefect = "cordoned"
	diskPressure   nodeDefect = "under disk pressure"
	extraTaint     nodeDefect = "tainted"
	missingLabel   nodeDefect = "without the pool label"
	neverReady     nodeDefect = "never ready"
	neverRegisters nodeDefect = "never registered"
)

func drawNodeDefect(t *rapid.T) nodeDefect {
	return rapid.SampledFrom([]nodeDefect{neverRegisters, cordoned, extraTaint, missingLabel, neverReady, diskPressure}).Draw(t, "defect")
}

// decideRegistration gives an instance the defect that its group has when it boots. The defect stays with
// the instance, except that a repeated registration is free of it.
func (e *testEnv) decideRegistration(groupID string, node *corev1.Node) simulator.Registration {
	defect := noDefect
	if _, booted := e.unregistered[node.Name]; !booted {
		defect = e.nodeDefects[groupID]
		e.unregistered[node.Name] = defect == neverRegisters
		e.checker.recordBoot(groupID, defect)
	}
	if e.unregistered[node.Name] {
		return simulator.RegisterLater
	}
	switch defect {
	case cordoned:
		node.Spec.Unschedulable = true
		e.adminCordons[node.Name] = true
	case diskPressure:
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeDiskPressure, Effect: corev1.TaintEffectNoSchedule})
	case extraTaint:
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule})
	case missingLabel:
		delete(node.Labels, poolLabel)
	case neverReady:
		return simulator.RegisterNotReady
	}
	return simulator.RegisterReady
}

// setNodeRemovalDelay sets how long a Node object outlives its instance.
func (e *testEnv) setNodeRemovalDelay(delay time.Duration) {
	e.logf("Node objects outlive their instances by %v", delay)
	e.cluster.Faults.NodeRemovalDelay = delay
}

// deleteTerminatedNodes deletes the Node objects that have outlived their instances.
func (e *testEnv) deleteTerminatedNodes() {
	e.checker.checkCloud()
	for _, node := range e.listNodes() {
		if !e.checker.isMember(node.Name) {
			require.NoError(e.t, e.cluster.DeleteNode(node.Name))
		}
	}
}
