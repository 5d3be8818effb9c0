package cloud

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

// Group is a set of like instances that is resized as one, as read at one moment.
type Group struct {
	// ID is unique among a driver's groups, and stable.
	ID      string `json:"id"`
	MinSize int    `json:"minSize"`
	MaxSize int    `json:"maxSize"`
	// TargetSize is the number of instances that the provider aims for: those that are not
	// [Deleting], plus the capacity that it has accepted and not yet delivered.
	TargetSize int        `json:"targetSize"`
	Instances  []Instance `json:"instances,omitempty"`

	// Template is the node that a new instance would register as. It is nil if the provider
	// cannot tell, and TemplateError then says why if something went wrong.
	Template      *corev1.Node `json:"template,omitempty"`
	TemplateError string       `json:"templateError,omitempty"`
	// Zones are set if the group spans several, and the provider puts each new instance in the one with
	// the fewest. They are spelled as in the nodes' zone label. The Template is that of one of them.
	Zones []string `json:"zones,omitempty"`
	// HourlyPrice is the price of one instance, or nil if it is not known.
	HourlyPrice *float64 `json:"hourlyPrice,omitempty"`
	// Revision names what new instances are built from. Empty means not known. See [Group.Drifted].
	Revision string `json:"revision,omitempty"`
	// Options holds Cluster Autoscaler's per-group settings by lower-case name, such as
	// "scaledownunneededtime".
	Options map[string]string `json:"options,omitempty"`
	// Surge is the provider's own upgrade setting, if it has one.
	Surge *Surge `json:"surge,omitempty"`

	Can Capabilities `json:"can"`
	// Frozen, if not empty, says why the group must not be resized now: it is rolling out, has
	// the provider's own autoscaler on, or counts its size in something other than nodes.
	Frozen string `json:"frozen,omitempty"`
	// Failures are what keeps accepted capacity from being delivered, where no instance can
	// carry the blame. A failure is dropped once the group no longer waits for that capacity.
	Failures []Failure `json:"failures,omitempty"`

	// Version is the driver's token for a conditional write, such as an ETag.
	Version string `json:"version,omitempty"`
	// Native carries what a driver read to its own write, which receives this Group. It is
	// never changed after the read.
	Native any `json:"-"`
}

// Capabilities are what can be done to a group besides growing it. The zero value is a group
// that only grows.
type Capabilities struct {
	// Delete is the removal of named instances. See [Deleter].
	Delete bool `json:"delete,omitempty"`
	// Empty is the removal of all instances at once. See [Emptier].
	Empty bool `json:"empty,omitempty"`
	// Cancel is the withdrawal of capacity that was never delivered. See [Canceler].
	Cancel bool `json:"cancel,omitempty"`
	// DeleteGroup marks a group that was created from the catalogue. See [Provisioner].
	DeleteGroup bool `json:"deleteGroup,omitempty"`
}

// Surge limits an upgrade: how many nodes it may add, and how many it may take away early.
type Surge struct {
	MaxSurge       int `json:"maxSurge"`
	MaxUnavailable int `json:"maxUnavailable"`
}

// State is where an instance is in its life.
type State string

// The states of an instance. One that has ended is not listed.
const (
	// Creating is an instance that has been named and does not run yet, or failed to start.
	Creating State = "Creating"
	// Running is an instance that has started. Its node may not have registered.
	Running State = "Running"
	// Deleting is an instance on its way out. It does not count towards the target size.
	Deleting State = "Deleting"
)

// Instance is one machine of a group.
type Instance struct {
	// ID is unique among all of a driver's instances, and is never reused while it is listed.
	ID string `json:"id"`
	// ProviderID is the spec.providerID of the instance's node, in any spelling that
	// [ProviderKey] takes for the same. It may be empty while the instance is being created.
	ProviderID string `json:"providerID,omitempty"`
	// NodeName is set by providers that know it. It identifies the node if ProviderID is empty.
	NodeName string `json:"nodeName,omitempty"`
	State    State  `json:"state"`
	// Revision is the group's revision that the instance was built from. Empty means not known.
	Revision string `json:"revision,omitempty"`
	// Created is zero if the provider does not say.
	Created time.Time `json:"created,omitzero"`
	// Failure says why the instance could not be created. It is never set on a machine that
	// runs, since such an instance is deleted without a drain.
	Failure *Failure `json:"failure,omitempty"`
}

// Failure is an error that arrived after a resize was accepted.
type Failure struct {
	Code Code `json:"code"`
	// Message is the provider's own text.
	Message string `json:"message,omitempty"`
	// At is zero if the provider does not say.
	At time.Time `json:"at,omitzero"`
}

// Members returns the instances that count towards the target size.
func (g Group) Members() []Instance {
	return sliceutil.Filter(g.Instances, func(i Instance) bool { return i.State != Deleting })
}

// Unfulfilled returns how much of the target size has no instance yet.
func (g Group) Unfulfilled() int {
	missing := g.TargetSize
	for _, instance := range g.Instances {
		if instance.State != Deleting {
			missing--
		}
	}
	return max(missing, 0)
}

// Instance returns the instance with that ID.
func (g Group) Instance(id string) (Instance, bool) {
	i := slices.IndexFunc(g.Instances, func(i Instance) bool { return i.ID == id })
	if i < 0 {
		return Instance{}, false
	}
	return g.Instances[i], true
}

// Drifted reports whether the instance is known to be built from another revision than the
// group's.
func (g Group) Drifted(instance Instance) bool {
	return g.Revision != "" && instance.Revision != "" && g.Revision != instance.Revision
}

// Clone returns a copy that shares nothing with g but Native.
func (g Group) Clone() Group {
	g.Instances = slices.Clone(g.Instances)
	for i := range g.Instances {
		g.Instances[i].Failure = clonePointer(g.Instances[i].Failure)
	}
	g.Template = g.Template.DeepCopy()
	g.Zones = slices.Clone(g.Zones)
	g.HourlyPrice = clonePointer(g.HourlyPrice)
	g.Options = maps.Clone(g.Options)
	g.Surge = clonePointer(g.Surge)
	g.Failures = slices.Clone(g.Failures)
	return g
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
