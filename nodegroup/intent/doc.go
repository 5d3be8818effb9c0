// Package intent defines the actions that package nodegroup plans and package actuator executes: a
// [Growth] scales a group up, and a [Removal] drains and deletes a node.
//
// Each action is a small state machine. The planner creates it, the caller saves it, and the actuator
// advances its phase, saving each phase before it acts. So resuming after a crash needs no other code
// than starting. Package nodegroup re-exports these types and constants under the same names.
package intent
