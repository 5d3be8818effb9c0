// Package expander holds strategies for choosing which node group to scale up.
//
// The planner needs none: by default it chooses across all groups at once, which finds cheaper
// clusters. An [Expander] is for a policy of another kind, such as "spot before on-demand". The
// planner then computes an [Option] for each group alone, calls the expander, and repeats that
// for the remaining pods.
//
// A custom expander is any function of that type. [Chain] lets one break the ties
// of another. One that does I/O belongs outside the planner: see Options in package nodegroup.
//
// The expanders here are safe for concurrent use, except that [Random] is only as safe as its source.
package expander
