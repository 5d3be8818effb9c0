// Package binpacktest helps to test code that uses package binpack. It has three parts:
//
//   - Builders for pods, nodes and offers, such as [NewPod] and [NewOffer].
//   - Generators for property-based tests with pgregory.net/rapid: [Pods], [Nodes] and [Offers].
//   - [CheckPacking], which verifies what binpack guarantees of a Packing.
//
// The builders take labels and resources as text of the form "cpu=1 memory=2Gi". In labels, the key "zone"
// stands for topology.kubernetes.io/zone, and "hostname" for kubernetes.io/hostname. Like resource.MustParse,
// they panic on an invalid quantity.
package binpacktest
