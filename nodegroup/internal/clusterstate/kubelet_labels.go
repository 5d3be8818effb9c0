package clusterstate

import (
	"cmp"

	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
)

// labelValue is what a set of nodes shows about a label. It is zero if none has the label.
type labelValue struct {
	// unanimous is the value on which the nodes with the label agree, or "".
	unanimous string
	isMixed   bool
}

func findLabelValue(nodes []*Node, key string) (result labelValue) {
	for _, node := range nodes {
		value := node.Object.Labels[key] // View is invalid once the simulation has removed the node
		if value != "" && result.unanimous != "" && value != result.unanimous {
			return labelValue{isMixed: true}
		}
		result.unanimous = cmp.Or(result.unanimous, value)
	}
	return result
}

// inferKubeletLabel returns the value of label on the group's nodes, or else the one on which the cluster's nodes
// agree, or else its default. It returns "" if the group's nodes disagree, since the next may have either value.
func (g *Group) inferKubeletLabel(label nodetemplate.KubeletLabel) string {
	if inGroup := findLabelValue(g.Nodes, label.Key); inGroup != (labelValue{}) {
		return inGroup.unanimous
	}
	c := g.cluster
	inCluster, isCached := c.labelValues[label.Key]
	if !isCached {
		inCluster = findLabelValue(c.Nodes, label.Key)
		c.labelValues[label.Key] = inCluster
	}
	return cmp.Or(inCluster.unanimous, label.DefaultValue)
}
