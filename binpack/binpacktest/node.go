package binpacktest

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
)

// NewNode returns a node whose hostname label is name, with a NoSchedule taint for each of taintKeys. It
// allows 110 pods, unless allocatable has a value for "pods".
func NewNode(name, allocatable, nodeLabels string, taintKeys ...string) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: ParseLabels("hostname=" + name + " " + nodeLabels)},
		Status:     corev1.NodeStatus{Allocatable: ParseResources("pods=110 " + allocatable)},
	}
	for _, key := range taintKeys {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return node
}

// NewOffer returns an offer whose template is built as by NewNode.
func NewOffer(name string, price float64, allocatable, nodeLabels string, taintKeys ...string) binpack.Offer {
	return binpack.Offer{Name: name, Price: &price, Template: NewNode("template", allocatable, nodeLabels, taintKeys...)}
}

// NewZonalOffers returns one offer for each of zones, named after it.
func NewZonalOffers(price float64, allocatable string, zones ...string) []binpack.Offer {
	var offers []binpack.Offer
	for _, zone := range zones {
		offers = append(offers, NewOffer(zone, price, allocatable, "zone="+zone))
	}
	return offers
}

// LimitOffer returns a copy of offer with MaxNodes set to maxNodes.
func LimitOffer(maxNodes int, offer binpack.Offer) binpack.Offer {
	offer.MaxNodes = &maxNodes
	return offer
}
