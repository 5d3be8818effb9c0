package nodegroup

import (
	"errors"
	"time"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// Observation is the input of a pass. The planner modifies nothing in it.
type Observation struct {
	Now time.Time
	// Groups are the node groups that may be resized, with their instances.
	Groups []cloud.Group
	// Catalog lists the groups that may be created (node auto-provisioning).
	Catalog []cloud.Group
	// Objects holds all nodes and pods, pending ones included, and the other kinds that scheduling
	// reads. A nil list means "not supplied", as in binpack.
	Objects binpack.Objects
	// Budgets holds the PodDisruptionBudgets, which are needed to remove a node that has pods. Nil means
	// "not supplied".
	Budgets []*policyv1.PodDisruptionBudget
	// Cluster is optional, and saves building one in each pass. Of Objects, only the pending Pods and
	// the ResourceSlices are then read. A pass modifies it, and rolls it back before returning.
	Cluster *binpack.Cluster

	// Chosen is optional, and is the group that the caller picked from Planner.Options. No other group
	// is scaled up for pending pods in this pass, and none is if it names no option.
	Chosen *string
	// Packing is optional, and replaces the planner's own packing of the pending pods. It must come
	// from binpack.Pack on the same cluster, with offers whose names are group IDs. A new node whose
	// pods are all backed off is not requested, and they are in Plan.Ignored.
	Packing *binpack.Packing
}

func (o *Observation) validate() error {
	if o.Now.IsZero() {
		return errors.New("Observation.Now is not set")
	}
	return kubeobj.ValidateNoNil("Observation.Objects.Pods", o.Objects.Pods)
}
