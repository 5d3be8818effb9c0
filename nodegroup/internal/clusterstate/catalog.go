package clusterstate

import "time"

// CountCreatableGroups returns how many more groups may be created from the catalog.
func (c *Cluster) CountCreatableGroups() int {
	count := c.Settings.MaxCreatedGroups
	for _, group := range c.Groups {
		wasCreated := group.Exists && group.Can.DeleteGroup
		isBeingCreated := !group.Exists && !group.NeedsCreation()
		if wasCreated || isBeingCreated {
			count--
		}
	}
	return max(0, count)
}

// TrackEmptyGroups updates how long each group that was created from the catalog has been empty. It returns
// the IDs of those that can be deleted.
func (c *Cluster) TrackEmptyGroups() (deletableIDs []string) {
	for _, group := range c.Groups {
		switch {
		case c.isUnhealthy || !group.isEmptyAndDeletable():
			group.state.EmptySince = time.Time{}
		case group.state.EmptySince.IsZero():
			group.state.EmptySince = c.Now
		case !c.IsWithin(max(group.Settings.UnneededTime, maxCacheLag), group.state.EmptySince):
			deletableIDs = append(deletableIDs, group.ID)
		}
	}
	return deletableIDs
}

func (g *Group) isEmptyAndDeletable() bool {
	isEmpty := g.size == 0 && len(g.Instances) == 0
	return isEmpty && g.Exists && g.Can.DeleteGroup && g.MinSize == 0 && g.Frozen == "" && g.OptionsError == nil
}
