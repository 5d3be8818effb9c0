package groupfile

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/autoscale/autoscale/internal/labelindex"
)

// Members returns each group's existing nodes. A node that two groups select is an error.
func Members(groups []Group, nodes []*corev1.Node) ([][]*corev1.Node, error) {
	var selecting labelindex.Index[int]
	for i := range groups {
		if selector := groups[i].NodeSelector; len(selector) > 0 {
			selecting.Add("", labels.SelectorFromSet(selector), i)
		}
	}
	members := make([][]*corev1.Node, len(groups))
	for _, node := range nodes {
		switch owners := slices.Sorted(selecting.Matching("", node.Labels)); len(owners) {
		case 0:
		case 1:
			members[owners[0]] = append(members[owners[0]], node)
		default:
			return nil, fmt.Errorf("groups %q and %q: nodeSelector: both select node %q", groups[owners[0]].Name, groups[owners[1]].Name, node.Name)
		}
	}
	return members, nil
}

// Headroom is how many nodes a group of that size may add. Nil means no limit.
func (g *Group) Headroom(size int) *int {
	if g.MaxSize == nil {
		return nil
	}
	return new(max(0, *g.MaxSize-size))
}
