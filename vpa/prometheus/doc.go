// Package prometheus reads containers' past CPU and memory usage from a Prometheus server, so that
// a recommender does not start with an empty history.
//
// A [Source] queries the metrics that the kubelet's cAdvisor exports. [Source.LoadHistory] adds the
// usage of one autoscaler's pods to a [vpa.History], and makes a Source the HistorySource of a
// vpa/kube controller. [Source.ReadUsage] streams the usage of a whole namespace.
//
// Most pods in a week of history no longer exist, so the API server cannot name their workload. A
// Source takes it from the owner metrics of kube-state-metrics. For a pod that these do not cover,
// it uses the pod's name: see [InferWorkload].
package prometheus
