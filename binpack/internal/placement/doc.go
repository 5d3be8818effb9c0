// Package placement holds a packing under construction: the offers, the pending pods, the new nodes
// and the bindings made so far.
//
// A caller creates a [State] inside a snapshot transaction, and calls [State.ReadOffers],
// [State.ReadPods] and [State.Prepare], in that order. Pending pods that scheduling cannot distinguish
// form a [PodClass]. A [Demand] asks for some pods of a class to be placed, and is the argument of the
// placing functions.
//
// The State binds pods in the snapshot itself, each after running all filters. So the approximations of
// the packages above can make a packing more expensive, but never invalid. A later node can still
// invalidate an earlier binding, by adding a topology domain, and [State.Validate] repairs that.
package placement
