// Package reason defines the codes with which package nodegroup explains its decisions.
//
// A [Code] says why a group is scaled up or a node is removed, or why that does not happen. A [Cause]
// adds the object that the code is about. Package nodegroup re-exports both, as Reason and Cause, and
// each code with the prefix Reason, so most programs do not import this package.
package reason
