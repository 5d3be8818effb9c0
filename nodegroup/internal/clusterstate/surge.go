package clusterstate

import "github.com/autoscale/autoscale/nodegroup/intent"

// Replacements counts the nodes of a group that are being replaced.
type Replacements struct {
	// Surging counts the nodes whose replacements were requested first, and Waiting those of them whose
	// replacements are not ready yet.
	Surging, Waiting int
	// Unavailable counts the nodes that are removed before their replacements are requested.
	Unavailable int
	// BaseSize is the group's size without surge nodes, failed capacity and nodes that are removed permanently.
	BaseSize int
}

// CountReplacements summarizes the group's active removals.
func (g *Group) CountReplacements() Replacements {
	counts := Replacements{BaseSize: g.size - g.FailedCount}
	for _, removal := range g.Removals() {
		switch {
		case removal.Surge && !removal.IsActive() && removal.Phase != intent.RemovalDeleted && !removal.ResultRecorded:
			counts.Surging++ // its surge node exists, and UnusedSurgeNodes counts it only after the rollback
		case !removal.IsActive() || removal.Node == "":
		case removal.IsReplacedAfterDeletion():
			counts.Unavailable++
		default:
			counts.BaseSize--
			if removal.Surge {
				counts.Surging++
			}
			if removal.Surge && removal.Phase == intent.RemovalWaiting {
				counts.Waiting++
			}
		}
	}
	return counts
}

// UnusedSurgeNodes returns how many nodes were added to replace others whose removal was then rolled back.
// The next replacements use them instead of requesting more.
func (g *Group) UnusedSurgeNodes() int { return g.state.UnusedSurgeNodes }

// ConsumeUnusedSurgeNode decrements UnusedSurgeNodes, if it is positive.
func (g *Group) ConsumeUnusedSurgeNode() {
	g.state.UnusedSurgeNodes = max(0, g.state.UnusedSurgeNodes-1)
}

// ReconcileUnusedSurgeNodes deducts the nodes that the group has lost since the last pass from
// UnusedSurgeNodes, and caps it at the number of nodes above MinSize.
func (g *Group) ReconcileUnusedSurgeNodes() {
	if g.state.UnusedSurgeNodes == 0 {
		return
	}
	counts := g.CountReplacements()
	lostCount := max(0, g.state.SizeWithUnusedSurge-counts.BaseSize)
	aboveMinSize := counts.BaseSize - counts.Unavailable - g.MinSize
	g.state.UnusedSurgeNodes = max(0, min(g.state.UnusedSurgeNodes-lostCount, aboveMinSize))
}

func (g *Group) recordSizeWithUnusedSurge() {
	g.state.SizeWithUnusedSurge = 0
	if g.state.UnusedSurgeNodes > 0 {
		g.state.SizeWithUnusedSurge = g.CountReplacements().BaseSize
	}
}

// RestoreSize returns the size to return to after nodes were removed before their replacements existed, or 0.
func (g *Group) RestoreSize() int { return g.state.RestoreSize }

// SetRestoreSize sets RestoreSize. A negative size means 0.
func (g *Group) SetRestoreSize(size int) { g.state.RestoreSize = max(0, size) }
