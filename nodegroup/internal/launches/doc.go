// Package launches remembers whether scale-ups gave their pods a node, and backs off those that did not.
//
// Each scale-up of a group adds a pending [Record]. Once its nodes are ready, package scaleup resolves it
// with an [Outcome]. Pods that still fit on no node then get a [Restriction]: the group is not offered to
// them, except for a probe of one pod after each backoff. The backoff doubles, so the launches for a pod that
// never binds grow only logarithmically with time, whatever the cause.
//
// A restriction applies to pods, identified by podkey.HashTemplate, and not to the whole group, because the
// cause may lie in the pod. It widens to all groups once a second group has failed for the same pods.
package launches
