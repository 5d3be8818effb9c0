package intent

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// Removal is the scale-down of one node: it drains the node and deletes its instance.
type Removal struct {
	// Node is empty for an instance that never registered.
	Node    string    `json:"node,omitempty"`
	NodeUID types.UID `json:"nodeUID,omitempty"`
	Group   string    `json:"group"`
	// Instance is the cloud's instance ID.
	Instance string      `json:"instance"`
	Reason   reason.Code `json:"reason"`
	// Moves lists the node's workload pods at planning time, each with a destination.
	Moves []Move `json:"moves,omitempty"`
	// Atomic means that all nodes of the group are removed or none: delete them in one call, after all
	// are drained.
	Atomic bool `json:"together,omitempty"`

	Phase RemovalPhase `json:"phase"`
	// Since is when Phase began.
	Since time.Time `json:"since"`
	// Failure says why the removal is rolled back.
	Failure string `json:"failure,omitempty"`
	// Stalled means that the removal is rolled back because its evictions or its deletion kept failing.
	// The planner starts a backoff for it, and clears the field.
	Stalled bool `json:"stalled,omitempty"`
	// Progress belongs to the caller that executes the removal.
	Progress Progress `json:"progress,omitzero"`

	// Started is when the removal was planned. Only the planner writes it and the fields below.
	Started time.Time `json:"started"`
	// WasCordoned means that the node was already cordoned at Started.
	WasCordoned bool `json:"wasCordoned,omitempty"`
	// Surge means that a replacement node in the same group was requested in advance.
	Surge bool `json:"surge,omitempty"`
	// RequiredReadyNodes is the number of ready nodes, by group ID, that ends RemovalWaiting.
	RequiredReadyNodes map[string]int `json:"awaits,omitempty"`
	// ResultRecorded means that a pass has processed the removal's final phase.
	ResultRecorded bool `json:"digested,omitempty"`
}

// Progress is the state of a drain at its last check, and the timer on which its timeouts run.
type Progress struct {
	// UnevictedPods and TerminatingPods count the workload pods on the node.
	UnevictedPods   int `json:"unevictedPods,omitempty"`
	TerminatingPods int `json:"terminatingPods,omitempty"`
	// GracePeriod is the longest one among the terminating pods.
	GracePeriod time.Duration `json:"gracePeriod,omitempty"`
	// Elapsed is the time since the phase or one of the counts changed. It is summed step by step, so
	// that a clock jump does not expire a timeout.
	Elapsed time.Duration `json:"elapsed,omitempty"`
	// UpdatedAt is when Elapsed was last updated. The zero time stands for the removal's Since.
	UpdatedAt time.Time `json:"updatedAt,omitzero"`
}

// RemovalPhase is the stage that a Removal has reached.
type RemovalPhase string

// The phases of a removal, in order. Save each phase before performing its action. These values are
// part of the saved state.
const (
	RemovalWaiting  RemovalPhase = "Waiting"  // for replacement nodes; only the planner advances it
	RemovalPlanned  RemovalPhase = "Intended" // the node is still unmodified
	RemovalTainting RemovalPhase = "Tainting" // taint, cordon, read the pods and evaluate the drain again
	RemovalEvicting RemovalPhase = "Evicting" // evict, and wait until no workload pod is left
	RemovalDeleting RemovalPhase = "Deleting" // delete the instance, which is irreversible
	RemovalDeleted  RemovalPhase = "Deleted"  // retained for some minutes, so that stale reads do no harm

	// RemovalRollingBack may follow any phase before RemovalDeleting, and also that phase if the cloud
	// has certainly not deleted the instance. The planner sets it too, when a node is needed again.
	RemovalRollingBack RemovalPhase = "Undoing" // remove the autoscaler's taint and cordon
	RemovalRolledBack  RemovalPhase = "Undone"  // retained for some minutes, in which the node is not retried
)

// Move is a pod to evict, and a node with capacity for its replacement pod. The scheduler may choose
// another node.
type Move struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
	// To is the destination node. It is empty for an expendable pod, which needs none.
	To string `json:"to"`
	// Owner identifies the pod's controller as "namespace/Kind/name".
	Owner string `json:"owner,omitempty"`
	// MilliCPU and Memory are reserved on To from the eviction until the replacement pod can exist.
	MilliCPU int64 `json:"milliCPU,omitempty"`
	Memory   int64 `json:"memory,omitempty"`
}

// Advance sets the removal's phase, which begins at now.
func (r *Removal) Advance(phase RemovalPhase, now time.Time) {
	r.Phase, r.Since = phase, now
	r.Progress.Elapsed, r.Progress.UpdatedAt = 0, time.Time{}
}

// IsActive reports whether the removal is in progress: neither completed nor canceled.
func (r *Removal) IsActive() bool {
	return r.Phase != RemovalRollingBack && r.Phase != RemovalRolledBack && r.Phase != RemovalDeleted
}

// IsCancelable reports whether the removal is active and has not reached RemovalDeleting.
func (r *Removal) IsCancelable() bool { return r.IsActive() && r.Phase != RemovalDeleting }

// IsReplacedAfterDeletion reports whether the node's replacement is requested only after the node is deleted.
func (r *Removal) IsReplacedAfterDeletion() bool { return r.Reason.Replaces() && !r.Surge }

// MatchesPod reports whether the move is that of pod.
func (m *Move) MatchesPod(pod *corev1.Pod) bool {
	return m.Name == pod.Name && m.UID == pod.UID && m.Namespace == kubeobj.Namespace(&pod.ObjectMeta)
}
