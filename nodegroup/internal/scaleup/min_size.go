package scaleup

import "github.com/autoscale/autoscale/nodegroup/reason"

// RestoreGroupSizes plans the growths that no pod triggers: for nodes that were removed before their
// replacements existed, and with EnforceMinSize for groups below their minimum size.
func (p *Planner) RestoreGroupSizes() {
	for _, group := range p.cluster.Groups {
		if restoreSize := min(group.RestoreSize(), group.MaxSize); restoreSize > 0 {
			replacements := group.CountReplacements()
			if replacements.BaseSize >= restoreSize && replacements.Unavailable == 0 && group.UpcomingCount() == 0 {
				group.SetRestoreSize(0)
			}
			growWithinLimits(group, restoreSize-replacements.BaseSize, reason.RestoreSize)
		}
		if p.settings.EnforceMinSize && group.Exists {
			growWithinLimits(group, group.MinSize-group.Size(), reason.BelowMinimum)
		}
	}
}
