// Package autoscale is a library of Kubernetes autoscaling algorithms, for people who write their own
// controllers. It has no code itself; each job has a package.
//
// How many replicas:
//
//   - [github.com/autoscale/autoscale/hpa]: the Horizontal Pod Autoscaler's decision, schedules, queues and a backtest.
//   - [github.com/autoscale/autoscale/hpa/forecast]: replicas for the predicted load.
//   - [github.com/autoscale/autoscale/hpa/kube]: a complete HPA controller on client-go.
//   - [github.com/autoscale/autoscale/balancer]: replicas across several targets.
//   - [github.com/autoscale/autoscale/addonresizer/proportional]: replicas from the cluster's size.
//
// How large a pod:
//
//   - [github.com/autoscale/autoscale/vpa]: the Vertical Pod Autoscaler's history, recommender and updater.
//   - [github.com/autoscale/autoscale/vpa/kube]: a complete Vertical Pod Autoscaler on client-go, with its webhook.
//   - [github.com/autoscale/autoscale/vpa/prometheus]: its usage history from a Prometheus server.
//   - [github.com/autoscale/autoscale/addonresizer]: resources from the cluster's size.
//
// Which nodes:
//
//   - [github.com/autoscale/autoscale/binpack]: the scheduler's filters, and the cheapest nodes for pending pods.
//   - [github.com/autoscale/autoscale/nodegroup]: what to add, remove, replace and upgrade.
//   - [github.com/autoscale/autoscale/nodegroup/actuator]: carries that out safely.
//   - [github.com/autoscale/autoscale/nodegroup/simulator]: a cluster on a virtual clock, to test and compare autoscalers.
//   - [github.com/autoscale/autoscale/cloud]: the node-group interface, with an adapter for each provider below it.
//
// The algorithms take values and return a decision that explains itself. They do no I/O, read no
// clock and change no input. Required values are arguments, and the rest is a Config whose zero value
// gives the defaults. State belongs to the caller, and is saved as versioned JSON. The kube packages,
// vpa/prometheus, the actuator and the cloud adapters do the I/O around them.
package autoscale
