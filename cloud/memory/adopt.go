package memory

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
)

// Adopt adds a running instance for a node that exists already, and raises the group's size by one.
// A program that registers the cloud's nodes uses it to recover them after a restart. The instance
// has the node's name, provider ID and age, and no later one takes that name.
func (c *Cloud) Adopt(id, revision string, node *corev1.Node) error {
	if node == nil || node.Name == "" {
		return cloud.Errorf(cloud.Invalid, "node: required, with a name")
	}
	return c.withGroup(id, func(g *group, _ time.Time) error {
		for _, other := range c.groups {
			if slices.ContainsFunc(other.instances, func(i *instance) bool { return i.ID == node.Name }) {
				return cloud.Errorf(cloud.Conflict, "instance %q exists", node.Name)
			}
		}
		_, suffix, _ := strings.CutLast(node.Name, "-")
		if number, err := strconv.ParseInt(suffix, 10, 32); err == nil {
			c.launched = max(c.launched, int(number))
		}
		created := node.CreationTimestamp.Time
		adopted := cloud.Instance{ID: node.Name, ProviderID: node.Spec.ProviderID, State: cloud.Running, Revision: revision, Created: created}
		if adopted.ProviderID == "" {
			adopted.NodeName = node.Name
		}
		g.instances = append(g.instances, &instance{Instance: adopted, template: node.DeepCopy(), registers: true, initial: true, due: created})
		c.bumpVersion(g)
		return nil
	})
}
