package actuator_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// This file has the changes to nodes that come from an administrator, a kubelet or the cloud.

func (e *testEnv) updateNode(name string, mutate func(*corev1.Node)) {
	require.NoError(e.t, e.cluster.UpdateNode(name, mutate))
}

// cordonNode behaves like kubectl cordon: it does nothing to a node that is already cordoned.
func (e *testEnv) cordonNode(name string) {
	if e.getNode(name).Spec.Unschedulable {
		return
	}
	e.logf("administrator cordons %s", name)
	e.updateNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = true })
	// If the undo annotation still lists a cordon, this one is indistinguishable from the actuator's.
	e.adminCordons[name] = !strings.Contains(fmt.Sprint(e.getNode(name).Annotations), "cordon")
}

func (e *testEnv) uncordonNode(name string) {
	e.logf("administrator uncordons %s", name)
	e.updateNode(name, func(node *corev1.Node) { node.Spec.Unschedulable = false })
	delete(e.adminCordons, name)
}

// registerNode registers the node of instanceID now, if that instance is running.
func (e *testEnv) registerNode(instanceID string) {
	if slices.ContainsFunc(e.cloud.Nodes(), func(node *corev1.Node) bool { return node.Name == instanceID }) {
		e.unregistered[instanceID] = false
		require.NoError(e.t, e.cluster.RegisterNode(instanceID))
	}
}

// reregisterNode replaces the Node object with a new one, while its pods keep running. It does nothing
// while a deletion of the instance is in flight: no autoscaler could protect pods that bind then.
func (e *testEnv) reregisterNode(name string) {
	if !e.faults.isDeletionInFlight(name) {
		delete(e.adminCordons, name)
		e.registerNode(name)
	}
}

func (e *testEnv) preemptNode(name string) {
	e.checker.checkCloud()
	if e.checker.isMember(name) {
		e.logf("%s is preempted", name)
		require.NoError(e.t, e.cloud.Preempt(name))
		e.checker.recordPreemption(name)
	}
}
