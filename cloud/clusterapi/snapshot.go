package clusterapi

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

const (
	minSizeKey = "cluster-api-autoscaler-node-group-min-size"
	maxSizeKey = "cluster-api-autoscaler-node-group-max-size"
	optionsKey = "autoscaling-options-"
	markKey    = "delete-machine"

	// recordAnnotation lists the tokens of a group's last write and of its unfinished deletions.
	recordAnnotation = "autoscale.autoscale.github.io/writes"
	tokenPrefix      = "autoscale-"
)

// snapshot is a group's objects as read. It is never changed.
type snapshot struct {
	driver   *Driver
	object   *scalable
	sets     []*scalable
	machines []*machine
	// bare are the provider IDs of a pool's instances that have no Machine.
	bare []string
}

func (d *Driver) snapshot(object *scalable, f family) *snapshot {
	s := &snapshot{driver: d, object: object, sets: f.sets[object.Metadata.UID]}
	s.machines = slices.Clone(f.machines[object.Metadata.UID])
	for _, set := range s.sets {
		s.machines = append(s.machines, f.machines[set.Metadata.UID]...)
	}
	known := map[string]bool{"": true}
	for _, m := range s.machines {
		known[cloud.ProviderKey(m.Spec.ProviderID)] = true
	}
	for _, providerID := range object.Spec.ProviderIDList {
		if key := cloud.ProviderKey(providerID); !known[key] {
			known[key], s.bare = true, append(s.bare, providerID)
		}
	}
	return s
}

func (s *snapshot) replicas() int { return ptr.Deref(s.object.Spec.Replicas, 0) }

func (s *snapshot) group() cloud.Group {
	object := s.object
	group := cloud.Group{
		ID:         object.Kind + "/" + object.Metadata.Namespace + "/" + object.Metadata.Name,
		TargetSize: s.replicas(),
		Instances:  s.instances(),
		Revision:   s.revision(object.Spec.Template.Spec),
		Options:    s.options(),
		Frozen:     s.frozen(),
		Version:    object.Metadata.ResourceVersion,
		Native:     s,
	}
	bounds, err := adapter.ParseBounds(object.Metadata.Annotations, s.driver.key(minSizeKey), s.driver.key(maxSizeKey))
	if err != nil {
		bounds, group.Frozen = cloud.Bounds{Min: group.TargetSize, Max: group.TargetSize}, "its annotations: "+err.Error()
	}
	group.MinSize, group.MaxSize = bounds.Min, bounds.Max
	if !s.rollingOut() {
		group.Can.Delete = s.honorsMarks() && !s.markedByOthers()
		group.Can.Empty = object.Kind == kindPool && !group.Can.Delete
	}
	if failure := object.Status.failure(); failure != nil && group.Unfulfilled() > 0 {
		group.Failures = []cloud.Failure{*failure}
	}
	return group
}

func (s *snapshot) instances() []cloud.Instance {
	var instances []cloud.Instance
	going := s.victimsWillGo()
	for _, m := range s.machines {
		instance := cloud.Instance{
			ID: m.id(), ProviderID: m.Spec.ProviderID, NodeName: m.Status.NodeRef.Name,
			State: cloud.Running, Revision: s.revision(m.Spec), Created: m.Metadata.CreationTimestamp.UTC(),
		}
		switch {
		case !m.live() || s.emptied() || going && s.isVictim(m):
			instance.State = cloud.Deleting
		case instance.NodeName == "" && !m.Status.InfrastructureReady && !m.Status.Initialization.InfrastructureProvisioned:
			instance.State, instance.Failure = cloud.Creating, m.Status.failure()
		}
		instances = append(instances, instance)
	}
	for _, providerID := range s.bare {
		instance := cloud.Instance{ID: cloud.ProviderKey(providerID), ProviderID: providerID, State: cloud.Running}
		if s.emptied() {
			instance.State = cloud.Deleting
		}
		instances = append(instances, instance)
	}
	return instances
}

func (s *snapshot) emptied() bool { return ptr.Equal(s.object.Spec.Replicas, new(0)) }

// revision is known for a MachineSet alone. The other kinds replace their own outdated machines.
func (s *snapshot) revision(spec machineSpec) string {
	if s.object.Kind != kindSet {
		return ""
	}
	return spec.Version
}

func (s *snapshot) options() map[string]string {
	var options map[string]string
	for key, value := range s.object.Metadata.Annotations {
		if name, ok := strings.CutPrefix(key, s.driver.key(optionsKey)); ok {
			if options == nil {
				options = map[string]string{}
			}
			options[strings.ToLower(name)] = value
		}
	}
	return options
}

func (s *snapshot) frozen() string {
	annotations := s.object.Metadata.Annotations
	_, paused := annotations[s.driver.key("paused")]
	manager, managed := annotations[s.driver.key("replicas-managed-by")]
	switch {
	case s.object.Metadata.DeletionTimestamp != "":
		return "it is being deleted"
	case paused || s.object.Status.find("Paused", metav1.ConditionTrue) != nil:
		return "it or its cluster is paused"
	case managed && manager != "false":
		return "another autoscaler manages its replicas"
	case s.object.Spec.Replicas == nil:
		return "it has no spec.replicas"
	}
	return ""
}

// rollingOut also sees a rollout that the controller has yet to start or to report. During one,
// the controller chooses which set shrinks, and a mark counts only within a set.
func (s *snapshot) rollingOut() bool {
	active := 0
	for _, set := range s.sets {
		if ptr.Deref(set.Spec.Replicas, 0) > 0 {
			if active++; active > 1 || set.Spec.Template.Spec.blueprint() != s.object.Spec.Template.Spec.blueprint() {
				return true
			}
		}
	}
	return s.object.Status.find("RollingOut", metav1.ConditionTrue) != nil ||
		slices.ContainsFunc(s.machines, func(m *machine) bool {
			return m.live() && m.Status.find("UpToDate", metav1.ConditionFalse) != nil
		})
}

func (s *snapshot) honorsMarks() bool {
	kind := s.object.Spec.Template.Spec.InfrastructureRef.Kind
	return s.object.Kind != kindPool || slices.Contains(s.driver.config.DeletablePools, kind) && len(s.bare) == 0
}

// mark returns the value of the delete-machine annotation of a live machine.
func (s *snapshot) mark(m *machine) (string, bool) {
	value, marked := m.Metadata.Annotations[s.driver.key(markKey)]
	return value, marked && m.live()
}

// markedByOthers reports whether a machine would compete with a victim for first place.
func (s *snapshot) markedByOthers() bool {
	return slices.ContainsFunc(s.machines, func(m *machine) bool {
		value, marked := s.mark(m)
		return marked && !strings.HasPrefix(value, tokenPrefix)
	})
}

func (s *snapshot) recorded(token string) bool {
	return token != "" && slices.Contains(strings.Split(s.object.Metadata.Annotations[recordAnnotation], ","), token)
}

// isVictim reports whether the replicas have been lowered for a live machine.
func (s *snapshot) isVictim(m *machine) bool {
	token, marked := s.mark(m)
	return marked && s.recorded(token)
}

func (s *snapshot) where(keep func(*machine) bool) []*machine {
	return sliceutil.Filter(s.machines, keep)
}

// surplus is how many machines the controller has yet to delete.
func (s *snapshot) surplus() int { return len(s.where((*machine).live)) + len(s.bare) - s.replicas() }

func (s *snapshot) victimsWillGo() bool { return s.surplus() >= len(s.where(s.isVictim)) }
