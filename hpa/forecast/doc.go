// Package forecast sizes a workload for the load that it will have when new pods
// are ready. The caller states the pods' startup time and the fraction of the load
// that may go unserved. Everything else is learned from the load.
//
// To use it with an autoscaling/v2 spec, set Forecast in the hpa package's
// MetricConfig. To use it alone, create a [Forecaster], keep one [State] for each
// workload, and call [Forecaster.Recommend] with the workload's total load in
// every sync.
//
// # Method
//
// Once a minute, a linear regression predicts the load one startup time ahead,
// from recent levels and from daily and weekly profiles.
//
// Sixteen policies turn load into capacity. Each takes the peak of either the
// predictions or the observed load over a window, and adds a multiple of an error
// scale. The four that use the observed load are reactive, like an HPA with a
// utilization target and a scale-down window.
//
// Every policy is simulated on the observed load at 40 multiples, with the startup
// delay. That gives the lowest multiple at which it would have kept unserved load
// within the limit, and its cost at that multiple. A multiple that only a few spikes
// determine gets a margin. The cheapest policy sets the replica count, which is
// never less than the present load needs.
//
// The package does no I/O and reads no clock. A Forecaster is safe for concurrent
// use; a State is not.
package forecast
