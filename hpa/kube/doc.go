// Package kube runs the hpa package against a Kubernetes cluster, with client-go.
//
// [Controller.Run] is a complete controller for autoscaling/v2 HorizontalPodAutoscalers. It
// reads the scale subresource of a target of any kind and the three metrics APIs, decides,
// writes the scale and the status, and saves the history. [ClusterRules] lists the
// permissions that it needs.
//
// The parts also work alone. [Controller.Sync] handles one object and leaves the status to the
// caller, which suits a custom resource that embeds the spec. A [MetricsReader] only fetches
// readings, for a controller that writes the count in its own way.
//
// kube-controller-manager acts on every HorizontalPodAutoscaler too. Where Run replaces it,
// start it with --controllers=*,-horizontalpodautoscaling. Run does no leader election.
package kube
