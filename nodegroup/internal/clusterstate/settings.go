package clusterstate

import (
	"time"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup/internal/backoff"
)

const (
	// MaxGroupSize bounds all node counts, so that arithmetic on them cannot overflow.
	MaxGroupSize = 1_000_000
	// maxCacheLag is how long a read of the cloud may lag behind a write.
	maxCacheLag = 2 * time.Minute
	// finishedRemovalTTL is how long a finished removal stays in the state. The node of one that was
	// rolled back is not retried in that time.
	finishedRemovalTTL = 5 * time.Minute
)

// Settings holds the resolved settings of this package. nodegroup.Config documents them.
type Settings struct {
	Backoff backoff.Policy
	// Nodes are unhealthy as a set if more than OKUnreadyCount and more than MaxUnreadyFraction are unready.
	MaxUnreadyFraction float64
	OKUnreadyCount     int

	ProvisionTimeout, StartupTimeout time.Duration
	// MaxCooldown is the longest of the scale-down cooldowns.
	MaxCooldown time.Duration
	// StartupTaints holds key prefixes, the well-known ones included.
	StartupTaints []string

	// MaxLimits and MinLimits bound the total capacity of the cluster's nodes.
	MaxLimits, MinLimits []Limit
	MaxCreatedGroups     int

	// ResolveGroup returns the settings of a group, and an error if one of its options is invalid.
	// The settings are usable for a scale-up even with an error.
	ResolveGroup func(*cloud.Group) (GroupSettings, error)
}

// GroupSettings holds the resolved settings of one group.
type GroupSettings struct {
	Thresholds
	ProvisionTimeout     time.Duration
	ZeroOrMaxNodeScaling bool
	PreferTemplate       bool
	// UpgradeLimits applies if Upgrade is true.
	Upgrade       bool
	UpgradeLimits cloud.Surge
	// ResourceSlices are the devices of one node. Nil means those of the group's nodes.
	ResourceSlices []*resourcev1.ResourceSlice
}

// Thresholds says when a node is underutilized, and how long it must be unneeded before its removal.
type Thresholds struct {
	Utilization, GPUUtilization float64
	IgnoreDaemons               bool
	UnneededTime, UnreadyTime   time.Duration
}
