package clusterstate

import (
	"time"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/internal/undo"
	"github.com/autoscale/autoscale/nodegroup/intent"
	"github.com/autoscale/autoscale/nodegroup/internal/expectations"
	"github.com/autoscale/autoscale/nodegroup/internal/timewindow"
)

// Input is what a Cluster is built from. New modifies only the maps of State.
type Input struct {
	Now time.Time
	// Groups exist, and those of Catalog may be created.
	Groups, Catalog []cloud.Group
	// Snapshot holds the nodes and their pods.
	Snapshot       *binpack.Cluster
	ResourceSlices []*resourcev1.ResourceSlice

	// Growths, Removals and State come from the previous pass.
	Growths  []intent.Growth
	Removals []intent.Removal
	State    State
}

// Cluster holds the groups, nodes and actions of one pass. Other packages only read its exported fields.
type Cluster struct {
	Now      time.Time
	Settings *Settings
	// Groups is sorted by ID, and includes the catalog's.
	Groups []*Group
	// Nodes is sorted by name.
	Nodes []*Node
	// UndoLog records the changes that a transaction can roll back.
	UndoLog *undo.Log

	state        State // the current state of each observed group is in Group.state
	expectations *expectations.List

	groupByID    map[string]*Group
	nodeByName   map[string]*Node
	instanceByID map[string]instanceEntry

	// labelValues caches findLabelValue for all nodes, by key.
	labelValues map[string]labelValue

	isUnhealthy bool
	// unobservedGroupID names a group that was scaled up, but is missing from the input.
	unobservedGroupID    string
	maxLimits, minLimits []limitMargin

	earlierGrowths, newGrowths []intent.Growth
	cancellations              []Cancellation
	removals                   []*Removal
	removalsByGroupID          map[string][]*Removal
	newRemovals                []intent.Removal
}

// New builds the cluster state. It invalidates those of scaleUpExpectations whose scale-up has failed.
func New(input Input, settings *Settings, scaleUpExpectations *expectations.List) (*Cluster, error) {
	c := &Cluster{Now: input.Now, Settings: settings, UndoLog: &undo.Log{}, state: input.State, expectations: scaleUpExpectations}
	c.labelValues = map[string]labelValue{}
	if err := c.indexGroups(input.Groups, input.Catalog); err != nil {
		return nil, err
	}
	c.indexNodes(input.Snapshot)
	if err := c.indexInstances(); err != nil {
		return nil, err
	}
	if err := c.indexResourceSlices(input.ResourceSlices); err != nil {
		return nil, err
	}

	c.migrateCooldowns()
	for _, group := range c.Groups {
		group.discountUnobservedTime()
	}
	c.processActionResults(input.Growths, input.Removals)

	c.inferExtendedResources()
	c.updateNodeConditions()
	c.updateClusterHealth()
	c.updateGroupStatuses()
	c.computeLimitMargins()
	return c, nil
}

// updateGroupStatuses derives each group's size, upcoming capacity and backoffs, and starts the removal of
// instances that failed to register.
func (c *Cluster) updateGroupStatuses() {
	removalByInstanceID := make(map[string]*Removal, len(c.removals))
	for _, removal := range c.removals {
		removalByInstanceID[removal.Instance] = removal
	}
	unregisteredSince := map[string]time.Time{}
	for _, group := range c.Groups {
		group.observeAllocatable()
		group.updateDriverBackoffs()
		group.updateObservedMismatch()
		wasCapacityRequested := len(group.state.PendingCapacity) > 0 || group.plannedSize > 0 || group.state.ExpectedSize.Size > 0
		unregistered := group.updateSize(removalByInstanceID)
		if wasCapacityRequested {
			c.recordLaunchTimes(unregistered)
		}
		failed := group.trackUnregistered(unregistered, removalByInstanceID, unregisteredSince)
		if len(failed) > 0 && !c.isUnhealthy {
			group.removeFailedInstances(failed)
		}
	}
	c.state.UnregisteredSince = unregisteredSince
}

// GroupByID returns the group with id, or nil.
func (c *Cluster) GroupByID(id string) *Group { return c.groupByID[id] }

// NodeByName returns the observed node with name, or nil.
func (c *Cluster) NodeByName(name string) *Node { return c.nodeByName[name] }

// IsWithin reports whether since is set and less than period before Now.
func (c *Cluster) IsWithin(period time.Duration, since time.Time) bool {
	return timewindow.IsOpen(since, period, c.Now)
}

// FindNewestNodeTime returns the latest creation time of any node, or the zero time.
func (c *Cluster) FindNewestNodeTime() (newest time.Time) {
	for _, node := range c.Nodes {
		newest = timewindow.Latest(newest, node.CreationTime())
	}
	return newest
}
