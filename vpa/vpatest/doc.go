// Package vpatest helps to test code that is built on the vpa package.
//
// The builders, such as [Autoscaler], [Pod] and [Workload], make inputs in one line.
//
// For property-based tests with pgregory.net/rapid, [Admissions] and [Workloads] generate valid
// inputs. Each Check function returns an error if a result breaks an invariant that vpa guarantees,
// so an estimator, a webhook or an updater of your own can be tested for the same.
package vpatest
