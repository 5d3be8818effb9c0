package binpack_test

import bt "github.com/autoscale/autoscale/binpack/binpacktest"

// The examples' shorthands for building Kubernetes objects.
var (
	newNode   = bt.NewNode
	newPod    = bt.NewPod
	replicas  = bt.NewReplicas
	daemonSet = bt.NewDaemonSet
	on        = bt.BoundTo
)
