package clusterstate

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/internal/validation"
)

// instanceEntry is an instance with its node, which is nil if it has not registered.
type instanceEntry struct {
	instance *cloud.Instance
	node     *Node
}

func (c *Cluster) indexGroups(existing, catalog []cloud.Group) error {
	c.groupByID = make(map[string]*Group, len(existing)+len(catalog))
	storage := make([]Group, 0, len(existing)+len(catalog)) // one allocation for all groups
	add := func(source *cloud.Group, exists bool) {
		storage = append(storage, Group{Group: source, Exists: exists, cluster: c, state: c.state.Groups[source.ID]})
		group := &storage[len(storage)-1]
		group.Settings, group.OptionsError = c.Settings.ResolveGroup(source)
		c.Groups = append(c.Groups, group)
		c.groupByID[group.ID] = group
	}
	for i := range existing {
		if err := c.validateGroup(&existing[i], "Groups", i); err != nil {
			return err
		}
		add(&existing[i], true)
	}
	for i := range catalog {
		if created := c.groupByID[catalog[i].ID]; created != nil && created.Exists {
			continue
		}
		if err := c.validateGroup(&catalog[i], "Catalog", i); err != nil {
			return err
		}
		add(&catalog[i], false)
	}
	slices.SortFunc(c.Groups, func(a, b *Group) int { return cmp.Compare(a.ID, b.ID) })
	return nil
}

// validateGroup checks group, which is at index in the observation's list called listName.
func (c *Cluster) validateGroup(group *cloud.Group, listName string, index int) error {
	switch {
	case group.ID == "" || c.groupByID[group.ID] != nil:
		return fmt.Errorf("Observation.%s[%d].ID must be unique and not empty, got %q", listName, index, group.ID)
	case min(group.MinSize, group.MaxSize, group.TargetSize) < 0 || max(group.MinSize, group.TargetSize) > MaxGroupSize:
		return fmt.Errorf("group %s: MinSize (%d) and TargetSize (%d) must be from 0 to %d, and MaxSize (%d) must be non-negative",
			group.ID, group.MinSize, group.TargetSize, MaxGroupSize, group.MaxSize)
	case group.HourlyPrice != nil && !validation.IsFiniteNonNegative(*group.HourlyPrice):
		return fmt.Errorf("group %s: HourlyPrice must be finite and non-negative, got %v", group.ID, *group.HourlyPrice)
	}
	return nil
}

func (c *Cluster) indexNodes(snapshot *binpack.Cluster) {
	nodeCount := 0
	for range snapshot.Nodes() {
		nodeCount++
	}
	storage := make([]Node, nodeCount) // one allocation for all nodes
	c.Nodes = make([]*Node, 0, nodeCount)
	c.nodeByName = make(map[string]*Node, nodeCount)
	for view := range snapshot.Nodes() {
		index, allocatable := len(c.Nodes), view.Allocatable()
		zone, _ := view.Label(corev1.LabelTopologyZone)
		node := &storage[index]
		*node = Node{
			Index: index, Name: view.Name(), Object: view.Node(), View: view, Zone: zone,
			Requested: allocatable.Sub(view.Free()), gpuCount: allocatable.GPUs,
		}
		c.Nodes = append(c.Nodes, node)
		c.nodeByName[node.Name] = node
	}
}

// indexInstances matches instances to nodes, by provider ID or else by node name.
func (c *Cluster) indexInstances() error {
	var nodeByProviderKey map[string]*Node // built on first use
	c.instanceByID = make(map[string]instanceEntry, len(c.Nodes))
	for _, group := range c.Groups {
		for i := range group.Instances {
			instance := &group.Instances[i]
			if nodeByProviderKey == nil && instance.ProviderID != "" {
				nodeByProviderKey = c.indexNodesByProviderKey()
			}
			node := nodeByProviderKey[cloud.ProviderKey(instance.ProviderID)]
			if named := c.nodeByName[instance.NodeName]; node == nil && named != nil && instance.Is(named.Object) {
				node = named
			}
			if _, isDuplicate := c.instanceByID[instance.ID]; isDuplicate || instance.ID == "" {
				return fmt.Errorf("group %s: Instances[%d].ID must be unique and not empty, got %q", group.ID, i, instance.ID)
			}
			c.instanceByID[instance.ID] = instanceEntry{instance: instance, node: node}
			// A new instance may reuse the node name of one that is being deleted.
			if node != nil && (node.Instance == nil || node.Instance.State == cloud.Deleting) {
				node.Group, node.Instance = group, instance
			}
		}
	}
	return nil
}

// indexNodesByProviderKey keeps the newer node if an instance has registered twice.
func (c *Cluster) indexNodesByProviderKey() map[string]*Node {
	nodeByKey := make(map[string]*Node, len(c.Nodes))
	for _, node := range c.Nodes {
		if providerID := node.Object.Spec.ProviderID; providerID != "" {
			key := cloud.ProviderKey(providerID)
			if other := nodeByKey[key]; other == nil || CompareOldestFirst(other, node) < 0 {
				nodeByKey[key] = node
			}
		}
	}
	return nodeByKey
}
