package simulator

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/validation"
)

// MaxReplicas is the most replicas of one workload. It is Kubernetes' limit on the pods of a cluster.
const MaxReplicas = 150_000

// Kind is the controller of a workload.
type Kind string

const (
	// Deployment has one ReplicaSet for each revision of its template, and rolls from one to the next.
	Deployment Kind = "Deployment"
	// StatefulSet creates its pods in parallel, reuses their names, and updates one at a time.
	StatefulSet Kind = "StatefulSet"
	// DaemonSet has a pod on each node that its template accepts, and updates one at a time.
	DaemonSet Kind = "DaemonSet"
	// Job runs its pods in parallel until each has succeeded. An interrupted pod starts over.
	Job Kind = "Job"
	// BarePods have no owner reference. They are recreated nevertheless, as by a script.
	BarePods Kind = "BarePods"
)

// Workload describes pods and their controller.
type Workload struct {
	// Name is unique in the cluster, across namespaces.
	Name string
	// Kind defaults to Deployment.
	Kind Kind
	// Replicas is the desired number of pods. A DaemonSet ignores it.
	Replicas int
	// Template also gives the namespace. Without labels, it gets the label app=Name.
	Template corev1.PodTemplateSpec

	// MaxSurge and MaxUnavailable bound a Deployment's rolling update. Nil means 25%.
	MaxSurge, MaxUnavailable *intstr.IntOrString
	// OnDelete applies a changed Template only to the pods that are created later, as a mutating
	// webhook would. Jobs and bare pods always behave so.
	OnDelete bool
	// RunTime is how long a Job's pod runs after it has started.
	RunTime time.Duration
}

type workload struct {
	spec Workload
	uid  types.UID
	// object is the StatefulSet, DaemonSet or Job. It is nil for the other kinds.
	object Object
	// revisions ends with the current one. revisionCount includes those that were dropped.
	revisions     []*revision
	revisionCount int
	pods          []*pod // oldest first, terminating ones included

	succeededCount int // of a Job
	deleted        bool
	measured       availability
}

func (w *workload) currentRevision() *revision { return w.revisions[len(w.revisions)-1] }

// desiredCount is the number of pods that should be running.
func (w *workload) desiredCount() int {
	switch {
	case w.deleted:
		return 0
	case w.spec.Kind == DaemonSet:
		return len(w.pods)
	}
	return max(0, w.spec.Replicas-w.succeededCount)
}

// SetWorkload creates a workload, or updates the one with the same name. A changed Template starts a
// rolling update. Its controller acts in the next [Cluster.Advance] or [Cluster.Run].
func (c *Cluster) SetWorkload(spec Workload) error {
	if spec.Name == "" {
		return errors.New("workload: Name is required")
	}
	spec.Kind = cmp.Or(spec.Kind, Deployment)
	spec.Template = *spec.Template.DeepCopy()
	spec.Template.Namespace = kubeobj.Namespace(&spec.Template.ObjectMeta)
	setDefaultRequests(&spec.Template.Spec)
	if len(spec.Template.Labels) == 0 {
		spec.Template.Labels = map[string]string{"app": spec.Name}
	}
	err := spec.validate()
	if err == nil {
		err = c.applyWorkload(spec)
	}
	if err != nil {
		return fmt.Errorf("workload %q: %w", spec.Name, err)
	}
	return nil
}

func (spec *Workload) validate() error {
	var check validation.Checker
	check.OneOf(nil, "Kind", spec.Kind, Deployment, StatefulSet, DaemonSet, Job, BarePods)
	check.InRange(nil, "Replicas", spec.Replicas, 0, MaxReplicas)
	if spec.Kind == Job && spec.RunTime <= 0 {
		check.Invalid(nil, "RunTime", spec.RunTime, "must be positive for a Job")
	}
	if spec.Template.Spec.NodeName != "" {
		return errors.New("Template.Spec.NodeName: must be empty")
	}
	return errors.Join(check.Err(), validateIntOrPercent("MaxSurge", spec.MaxSurge), validateIntOrPercent("MaxUnavailable", spec.MaxUnavailable))
}

func (c *Cluster) applyWorkload(spec Workload) error {
	w := c.workloadByName[spec.Name]
	if w == nil {
		return c.createWorkload(spec)
	}
	if spec.Kind != w.spec.Kind || spec.Template.Namespace != w.spec.Template.Namespace {
		return errors.New("Kind and Template.Namespace are immutable")
	}
	var err error
	switch {
	case equality.Semantic.DeepEqual(&spec.Template, &w.spec.Template):
	case spec.OnDelete || spec.Kind == Job || spec.Kind == BarePods:
		err = c.setRevisionTemplate(w.currentRevision(), spec)
	default:
		err = c.addRevision(w, spec)
	}
	if err != nil {
		return err
	}
	c.storeWorkload(w, spec)
	return nil
}

func (c *Cluster) createWorkload(spec Workload) error {
	w := &workload{uid: c.newUID()}
	if err := c.addRevision(w, spec); err != nil {
		return err
	}
	c.workloads, c.workloadByName[spec.Name] = append(c.workloads, w), w
	if spec.Kind == DaemonSet {
		c.daemonSets = append(c.daemonSets, w)
	}
	c.storeWorkload(w, spec)
	return nil
}

func (c *Cluster) storeWorkload(w *workload, spec Workload) {
	w.spec = spec
	c.publishWorkloadObject(w)
	c.queueWorkload(w)
	for _, p := range w.pods {
		c.queuePodOwners(p)
	}
}

// Scale sets a workload's desired replicas.
func (c *Cluster) Scale(name string, replicas int) error {
	w, err := c.findWorkload(name)
	if err != nil {
		return err
	}
	spec := w.spec
	spec.Replicas = replicas
	if err := spec.validate(); err != nil {
		return fmt.Errorf("workload %q: %w", name, err)
	}
	c.storeWorkload(w, spec)
	return nil
}

// Restart starts a rolling update of a Deployment, StatefulSet or DaemonSet to its unchanged template.
func (c *Cluster) Restart(name string) error {
	w, err := c.findWorkload(name)
	if err != nil {
		return err
	}
	if w.spec.Kind == Job || w.spec.Kind == BarePods {
		return fmt.Errorf("workload %q: kind %s has no rolling update", name, w.spec.Kind)
	}
	c.queueWorkload(w)
	return c.addRevision(w, w.spec)
}

// DeleteWorkload deletes a workload, and its pods with their grace periods.
func (c *Cluster) DeleteWorkload(name string) error {
	w, err := c.findWorkload(name)
	if err != nil {
		return err
	}
	w.deleted = true
	c.workloads, c.daemonSets = deleteItem(c.workloads, w), deleteItem(c.daemonSets, w)
	delete(c.workloadByName, name)
	c.queueWorkload(w)
	c.deletePods(slices.Clone(w.pods))
	for _, r := range w.revisions {
		c.deleteReplicaSet(r)
	}
	if w.object != nil {
		c.publish(Event{Old: w.object})
	}
	return nil
}

// WorkloadPods returns a workload's pods, oldest first and including terminating ones. It returns nil
// if there is no such workload.
func (c *Cluster) WorkloadPods(name string) []*corev1.Pod {
	if w := c.workloadByName[name]; w != nil {
		return listPodObjects(w.pods)
	}
	return nil
}

// CreateReplica creates a pod of the workload now, and does not change its desired replicas. edit, if
// not nil, may modify the pod first. If it sets a node name, the pod bypasses the scheduler.
func (c *Cluster) CreateReplica(workloadName string, edit func(*corev1.Pod)) (*corev1.Pod, error) {
	w, err := c.findWorkload(workloadName)
	if err != nil {
		return nil, err
	}
	r := w.currentRevision()
	object := r.template.DeepCopy()
	object.Name = c.generatePodName(r)
	if edit != nil {
		edit(object)
	}
	p, err := c.admitPod(object, r)
	if err != nil {
		return nil, err
	}
	return p.object, nil
}

func (c *Cluster) findWorkload(name string) (*workload, error) {
	if w := c.workloadByName[name]; w != nil {
		return w, nil
	}
	return nil, fmt.Errorf("workload %q does not exist", name)
}

func (c *Cluster) queueWorkload(w *workload) {
	c.workloadQueue.add(w)
	c.meter.changedWorkloads.add(w)
}
