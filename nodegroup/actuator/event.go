package actuator

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup"
)

// Kind is the type of an Event.
type Kind string

// The kinds of event about a group.
const (
	// GroupCreated means that a group from the provider's catalog was created (node auto-provisioning).
	GroupCreated Kind = "GroupCreated"
	// Grown is a successful scale-up: the provider raised the target size by Count.
	Grown Kind = "Grown"
	// GrowthRefused is a failed scale-up: the provider rejected it with Err, and the group is backed off.
	GrowthRefused Kind = "GrowthRefused"
	// GrowthStale is a scale-up that was dropped because the group changed after planning. The next
	// step plans again.
	GrowthStale Kind = "GrowthStale"
	// Canceled means that the target size was lowered by Count nodes that were never provisioned.
	Canceled Kind = "Canceled"
	// GroupDeleted means that an empty group from the catalog was deleted.
	GroupDeleted Kind = "GroupDeleted"
)

// The kinds of event about the removal (scale-down) of a node.
const (
	// Tainted means that the node was tainted and cordoned.
	Tainted Kind = "Tainted"
	// Evicted means that the API server accepted the eviction of Pod.
	Evicted Kind = "Evicted"
	// EvictionRefused means that the API server rejected the eviction of Pod, for example because of a
	// PodDisruptionBudget. The eviction is retried until the drain times out.
	EvictionRefused Kind = "EvictionRefused"
	// Deleted means that the provider accepted the deletion of the instance.
	Deleted Kind = "Deleted"
	// Aborted means that the removal is being rolled back. Detail has the cause.
	Aborted Kind = "Aborted"
	// Restored means that the actuator's taint and cordon were removed from the node.
	Restored Kind = "Restored"
)

// Failed is an operation that returned Err, and will be retried. Detail names the operation.
const Failed Kind = "Failed"

// Event is an action of a step, or a failure. Fields that do not apply to its Kind are zero.
type Event struct {
	Time time.Time
	Kind Kind
	// Reason is why the scale-up or the removal was planned.
	Reason nodegroup.Reason

	// Group and Instance are the provider's IDs, and Node is the node's name.
	Group, Node, Instance string
	Pod                   *corev1.Pod
	// Count is a number of nodes.
	Count int

	// Detail is text for logs. Its wording may change.
	Detail string
	Err    error
}

// newRemovalEvent returns an event with the fields that describe removal.
func newRemovalEvent(removal *nodegroup.Removal) Event {
	return Event{Reason: removal.Reason, Group: removal.Group, Node: removal.Node, Instance: removal.Instance, Detail: removal.Failure}
}

// Warning reports whether the event is an error or an aborted removal.
func (e Event) Warning() bool { return e.Err != nil || e.Kind == Aborted }

// String formats the event as one line: its kind, and then key=value pairs. A value is quoted if it
// has a space, a quotation mark or a character outside printable ASCII.
func (e Event) String() string {
	var line strings.Builder
	line.WriteString(string(e.Kind))
	writeField := func(key, value string) {
		if strings.ContainsFunc(value, needsQuoting) {
			fmt.Fprintf(&line, " %s=%q", key, value)
		} else if value != "" {
			fmt.Fprintf(&line, " %s=%s", key, value)
		}
	}
	writeField("group", e.Group)
	writeField("node", e.Node)
	if e.Node == "" {
		writeField("instance", e.Instance)
	}
	if e.Pod != nil {
		writeField("pod", podName(e.Pod))
	}
	if e.Count != 0 {
		fmt.Fprintf(&line, " count=%d", e.Count)
	}
	writeField("reason", string(e.Reason))
	writeField("detail", e.Detail)
	if e.Err != nil {
		writeField("error", e.Err.Error())
	}
	return line.String()
}

func needsQuoting(r rune) bool { return r <= ' ' || r > '~' || r == '"' }

func podName(pod *corev1.Pod) string { return kubeobj.NamespacedName(&pod.ObjectMeta) }
