// Package nodetemplate derives the template of a group's next node from existing nodes or from the
// provider's template: its labels and taints, allocatable resources, devices and static pods.
//
// Its functions do not modify their arguments. Results may share maps with them.
package nodetemplate
