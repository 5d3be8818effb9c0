package actuator

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/internal/drainability"
)

// The value of undoAnnotation is a comma-separated list of the changes that the actuator made to a
// node. It is written in the same patch as those changes, so it is accurate after a crash, a delayed
// write or the loss of the state. These strings are a saved format: see testdata/nodes-v1.json.
const (
	undoAnnotation = drainability.UndoAnnotation
	changeTaint    = "taint"
	changeCordon   = "cordon"
)

func hasUndoAnnotation(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, undoAnnotation)
}

// hasRecordedChange reports whether the undo annotation of node lists change.
func hasRecordedChange(node *corev1.Node, change string) bool {
	return slices.Contains(strings.Split(node.Annotations[undoAnnotation], ","), change)
}

func isTaintedAndCordoned(node *corev1.Node) bool {
	return node.Spec.Unschedulable && hasTaint(node, nodegroup.LeavingTaint)
}

// taintAndCordon makes node unschedulable, and adds its changes to the undo annotation. It reports
// whether it modified node.
func taintAndCordon(node *corev1.Node, now time.Time) bool {
	if isTaintedAndCordoned(node) {
		return false
	}
	var changes []string
	taintAdded := addTaint(node, nodegroup.LeavingTaint, corev1.TaintEffectNoSchedule, now)
	if taintAdded || hasRecordedChange(node, changeTaint) {
		changes = append(changes, changeTaint)
	}
	if !node.Spec.Unschedulable || hasRecordedChange(node, changeCordon) {
		changes = append(changes, changeCordon)
	}
	node.Spec.Unschedulable = true
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, undoAnnotation, strings.Join(changes, ","))
	return true
}

// untaintAndUncordon reverts only the changes in the undo annotation of node, and removes the
// annotation. It reports whether it modified node.
func untaintAndUncordon(node *corev1.Node) bool {
	if !hasUndoAnnotation(node) {
		return false
	}
	if hasRecordedChange(node, changeTaint) {
		removeTaint(node, nodegroup.LeavingTaint)
	}
	if hasRecordedChange(node, changeCordon) {
		node.Spec.Unschedulable = false
	}
	delete(node.Annotations, undoAnnotation)
	return true
}

func hasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// addTaint adds a taint to node unless it has one with key, and reports whether it did. The taint's
// value is now in Unix seconds, as in Cluster Autoscaler.
func addTaint(node *corev1.Node, key string, effect corev1.TaintEffect, now time.Time) bool {
	if hasTaint(node, key) {
		return false
	}
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: strconv.FormatInt(now.Unix(), 10), Effect: effect})
	return true
}

// removeTaint removes the taints with key from node, and reports whether there was one.
func removeTaint(node *corev1.Node, key string) bool {
	previousCount := len(node.Spec.Taints)
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
	return len(node.Spec.Taints) < previousCount
}
