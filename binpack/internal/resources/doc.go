// Package resources computes the requests that kube-scheduler counts for a pod, and stores resource
// quantities in compact integer form.
//
// An [Index] numbers resource names. A node's resources are then a dense [Vector], and a pod's are
// sparse [Requests]. Values are millicores for CPU, and whole units for other resources.
package resources
