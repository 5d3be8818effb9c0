// Package drainability decides whether the pods of a node may be evicted.
//
// rules.go has the rules for one pod: its [Role] in a drain, its annotations, its controller and its
// local data. [Rules.ClassifyPods] applies them and the PodDisruptionBudgets (PDBs) to a node's pods.
// [Rules.EvaluateDrain] repeats that for a drain in progress. Whether the pods fit on other nodes is
// left to package simulation.
package drainability
