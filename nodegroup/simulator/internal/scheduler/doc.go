// Package scheduler models the filters and scores of kube-scheduler's default profile.
//
// It shares no logic with binpack, so that a simulation can reveal a plan that the scheduler would
// not follow. It does not model preemption, volumes, resource claims or image locality.
//
// Pods with equal labels and spec share a [Class], which is parsed once. The [Scheduler] counts the
// pods of each class on each [Node], and evaluates label selectors against classes, not pods.
package scheduler
