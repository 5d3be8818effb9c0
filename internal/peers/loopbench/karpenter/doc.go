// Package karpenter runs Karpenter's provisioning, consolidation and pod deletion cost controllers on
// a simulated cluster.
//
// The decisions are Karpenter's own code. This package replaces what needs an API server or a
// controller manager: the client and its informers, the NodeClaim lifecycle, and node termination.
// Expiration, drift and repair do not run, and a failed launch is an error.
//
// Each tick applies the simulator's changes to Karpenter's cluster state, provisions, ranks pods for
// deletion, resumes the disruption loop, executes its commands, and drains. Draining comes last
// because the simulator replaces an evicted pod only at the next tick, and consolidation would take
// the missing pods for free capacity.
package karpenter
