package nodegroup

import "github.com/autoscale/autoscale/nodegroup/intent"

// The actions in a State. Package intent documents their fields.
type (
	// Growth is a scale-up: it raises a group's target size.
	Growth = intent.Growth
	// GrowthPhase is the progress of a Growth.
	GrowthPhase = intent.GrowthPhase
	// Removal is the scale-down of one node: it drains the node and deletes its instance.
	Removal = intent.Removal
	// RemovalPhase is the progress of a Removal.
	RemovalPhase = intent.RemovalPhase
	// Move is a pod to evict, and a node with capacity for its replacement pod.
	Move = intent.Move
)

// The phases of a Growth.
const (
	GrowthPlanned  = intent.GrowthPlanned
	GrowthAccepted = intent.GrowthAccepted
	GrowthStale    = intent.GrowthStale
	GrowthRefused  = intent.GrowthRefused
)

// The phases of a Removal.
const (
	RemovalWaiting     = intent.RemovalWaiting
	RemovalPlanned     = intent.RemovalPlanned
	RemovalTainting    = intent.RemovalTainting
	RemovalEvicting    = intent.RemovalEvicting
	RemovalDeleting    = intent.RemovalDeleting
	RemovalDeleted     = intent.RemovalDeleted
	RemovalRollingBack = intent.RemovalRollingBack
	RemovalRolledBack  = intent.RemovalRolledBack
)
