// Package hpatest helps to test code that is built on the hpa package.
//
// The builders, such as [Spec], [CPU] and [Observe], make inputs in one line. Those
// that take a quantity as text panic if it does not parse.
//
// For property-based tests with pgregory.net/rapid, [Setups] and [Observations]
// generate valid inputs, and [RunSyncs] drives a [DecideFunc] through a random
// sequence of syncs. Each Check method of a [Sync] verifies one invariant that hpa
// guarantees, so a controller that adds its own stages can test that it keeps them.
package hpatest
