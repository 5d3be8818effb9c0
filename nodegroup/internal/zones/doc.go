// Package zones models a node group that spans several zones.
//
// A caller cannot request a node in a particular zone of such a group. The provider launches each node
// in the zone with the fewest, and breaks ties arbitrarily. A [Distribution] predicts the resulting
// zone spread (spread.go). [States] detects zones that are out of capacity from nodes that launch
// elsewhere, and backs them off (backoff.go). [Relabel] moves a node template to another zone.
package zones
