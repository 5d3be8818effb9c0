package clusterstate

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup/internal/zones"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// Group is a node group, or an entry of the catalog. Other packages only read its exported fields.
type Group struct {
	*cloud.Group
	// Exists is false for an entry of the catalog.
	Exists   bool
	Settings GroupSettings
	// OptionsError is set if one of the provider's options is invalid.
	OptionsError error
	// Nodes is sorted by name, and excludes the nodes whose instances are deleted.
	Nodes []*Node

	// ReadyCount and UnreadyCount count Nodes. Starting nodes are in neither, unless they are being removed.
	ReadyCount, UnreadyCount int
	// FailedCount counts the capacity that has failed to become a node.
	FailedCount int
	// OutdatedCount counts the instances of another revision than the group's.
	OutdatedCount int
	// DriverlessCount counts the newest ready nodes whose extended resources or devices did not appear in time.
	DriverlessCount int
	// CleanupBlockedBy says why failed instances are not deleted.
	CleanupBlockedBy reason.Cause

	cluster *Cluster
	state   GroupState

	size, upcomingCount, remainingNodeCount int
	// plannedSize is the target of a growth whose outcome is unknown, or 0.
	plannedSize     int
	isScalingToZero bool
	isInOutage      bool

	hasOverdueInstance bool
	// lastFailedLaunch is when the newest of the failed instances was created, or else first seen.
	lastFailedLaunch time.Time

	expectedResources                  corev1.ResourceList         // extended resources; nil if no node is ready
	expectedSlices                     []*resourcev1.ResourceSlice // the devices that each node should publish
	excludeGPUs, excludeResourceSlices bool                        // from the offer, because their driver has failed

	// Computed on first use.
	offer               *binpack.Offer
	isOfferBuilt        bool
	offerByZone         map[string]*binpack.Offer
	distribution        *zones.Distribution
	isDistributionBuilt bool
}

// Size returns the target size, including the growths and deletions that the cloud does not show yet.
func (g *Group) Size() int { return g.size }

// UpcomingCount returns the number of nodes that are requested or still starting.
func (g *Group) UpcomingCount() int { return g.upcomingCount }

// RemainingNodeCount returns the number of Nodes that are not being removed.
func (g *Group) RemainingNodeCount() int { return g.remainingNodeCount }

// NodesUntilMaxSize returns how many nodes MaxSize allows the group to add.
func (g *Group) NodesUntilMaxSize() int { return max(0, min(g.MaxSize, MaxGroupSize)-g.size) }

// ScalesDownAtomically reports whether the group's nodes can only be removed all at once.
func (g *Group) ScalesDownAtomically() bool { return g.Settings.ZeroOrMaxNodeScaling || !g.Can.Delete }

// NeedsCreation reports whether the group is a catalog entry for which no node has been requested.
func (g *Group) NeedsCreation() bool { return !g.Exists && g.size == 0 }

// Price returns the hourly price of one node, or 0 if it is unknown.
func (g *Group) Price() float64 { return ptr.Deref(g.HourlyPrice, 0) }

// CountByGroup counts newNodes by the group that their offer names.
func (c *Cluster) CountByGroup(newNodes []binpack.NewNode) map[*Group]int {
	counts := map[*Group]int{}
	for _, newNode := range newNodes {
		counts[c.groupByID[newNode.Offer]]++
	}
	return counts
}
