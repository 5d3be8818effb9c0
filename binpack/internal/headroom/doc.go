// Package headroom turns a minimal packing into one that still works when kube-scheduler, and not the
// caller, places the pods. It implements binpack.Config.Rounds.
//
// It runs trials with package scoring, and has four remedies for the pods that a trial leaves pending:
//
//   - overprovision.go adds nodes until several queue orders place every pod.
//   - rounds.go provisions only some nodes now, and defers the pods of the others to a later round.
//   - homogeneous.go changes the mix of offers: one offer only, or equal cost in each zone.
//   - large_pods.go provisions for the small pods first, when no affordable plan places the large ones too.
//
// In this package a list of nodes is a []*placement.Offer called nodeOffers, with one element for each node.
package headroom
