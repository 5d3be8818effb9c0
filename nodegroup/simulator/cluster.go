package simulator

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/internal/validation"
	"github.com/autoscale/autoscale/nodegroup/simulator/internal/scheduler"
)

const (
	defaultTick        = 15 * time.Second
	defaultLaunchDelay = 15 * time.Second
	defaultBootDelay   = 75 * time.Second
	defaultPodStartup  = 30 * time.Second
	// defaultMaxPods is the kubelet's default.
	defaultMaxPods = 110
)

// Config holds a cluster's settings. The zero value gives the defaults.
type Config struct {
	// Start is the initial time. Zero means midnight UTC on Monday 5 January 2026.
	Start time.Time
	// Tick is the interval of the autoscaler, the controllers, the scheduler and the node
	// registrations. It is at least a millisecond. Zero means 15 seconds.
	Tick time.Duration
	// Cloud sets the cloud's delays and catalog. Nil means that an instance is launched and billed
	// 15 seconds after it is requested, and that its node registers 75 seconds later.
	Cloud *memory.Config
	// PodStartup is the time from a pod's binding until it is Running and Ready. Nil means 30 seconds.
	PodStartup *time.Duration
	// PodShutdown is the time that a deleted pod takes to terminate, if its grace period is longer.
	// Nil means that pods use their whole grace period.
	PodShutdown *time.Duration
	// Scheduler replaces the built-in model of kube-scheduler's default profile.
	Scheduler Scheduler
	// Seed determines the UIDs, and the choice between nodes with equal scores.
	Seed uint64
}

// Cluster is a simulated cluster and its cloud. It is not safe for concurrent use.
type Cluster struct {
	// Faults may be changed at any time.
	Faults Faults

	config    Config
	now       time.Time
	timers    timerHeap
	uidSource *rand.Rand
	// sequence numbers resource versions, pod names and timers, so it changes whenever an object or an
	// instance does.
	sequence int
	watchers []func(Event)

	cloud             *memory.Cloud
	cloudGeneration   uint64
	instances         []*instance
	instanceByID      map[string]*instance
	awaitingInstances []*instance // running, and not yet registered

	nodes      []*node // in order of registration
	nodeByName map[string]*node

	// pods and pendingPods are in order of creation. Read them with listPods and listPendingPods,
	// which drop the outdated entries.
	pods, pendingPods []*pod
	podByName         map[types.NamespacedName]*pod

	workloads      []*workload
	workloadByName map[string]*workload
	daemonSets     []*workload
	workloadQueue  workQueue[*workload]

	budgets     []*budget
	budgetQueue workQueue[*budget]

	// scheduler tracks the usage of nodes even if Config.Scheduler chooses among them.
	scheduler *scheduler.Scheduler
	// scheduledSequence is the value of sequence at the last call of Config.Scheduler.
	scheduledSequence int

	meter meter
}

// New returns a cluster without groups or workloads.
func New(config Config) (*Cluster, error) {
	if config.Start.IsZero() {
		config.Start = time.Date(2026, time.January, 5, 0, 0, 0, 0, time.UTC)
	}
	config.Tick = cmp.Or(config.Tick, defaultTick)
	config.PodStartup = new(ptr.Deref(config.PodStartup, defaultPodStartup))
	var check validation.Checker
	check.AtLeast(nil, "Tick", config.Tick, time.Millisecond)
	check.NonNegative(nil, "PodStartup", *config.PodStartup)
	check.NonNegative(nil, "PodShutdown", ptr.Deref(config.PodShutdown, 0))
	if err := check.Err(); err != nil {
		return nil, err
	}
	const uidStream, schedulerStream = 1, 2
	c := &Cluster{
		config:         config,
		now:            config.Start,
		uidSource:      rand.New(rand.NewPCG(config.Seed, uidStream)),
		scheduler:      scheduler.New(rand.New(rand.NewPCG(config.Seed, schedulerStream))),
		instanceByID:   map[string]*instance{},
		nodeByName:     map[string]*node{},
		podByName:      map[types.NamespacedName]*pod{},
		workloadByName: map[string]*workload{},
	}
	var err error
	c.cloud, err = memory.New(c.Now, ptr.Deref(config.Cloud, memory.Config{LaunchDelay: defaultLaunchDelay, BootDelay: defaultBootDelay}))
	if err != nil {
		return nil, fmt.Errorf("Config.Cloud: %w", err)
	}
	return c, nil
}

// Cloud returns the cluster's cloud. Each running instance registers a node with its ID as the name,
// and the node is deleted when the instance ends.
func (c *Cluster) Cloud() *memory.Cloud { return c.cloud }

// NewGroup describes a group of 0 to 100 nodes, whose whole capacity is allocatable.
func NewGroup(id string, cpus, memoryGiB int64, hourlyPrice float64) memory.GroupSpec {
	capacity := newResourceList(cpus*1000, memoryGiB<<10)
	capacity[corev1.ResourcePods] = *resource.NewQuantity(defaultMaxPods, resource.DecimalSI)
	template := &corev1.Node{Status: corev1.NodeStatus{Capacity: capacity, Allocatable: capacity.DeepCopy()}}
	template.Labels = map[string]string{corev1.LabelOSStable: "linux", corev1.LabelInstanceTypeStable: id}
	return memory.GroupSpec{ID: id, MaxSize: 100, Template: template, HourlyPrice: &hourlyPrice}
}

// NewPodTemplate returns a template with one container that has the given requests.
func NewPodTemplate(milliCPU, memoryMiB int64) corev1.PodTemplateSpec {
	container := corev1.Container{Name: "main", Image: "app"}
	container.Resources.Requests = newResourceList(milliCPU, memoryMiB)
	return corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}
}

func newResourceList(milliCPU, memoryMiB int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(memoryMiB<<20, resource.BinarySI),
	}
}

func (c *Cluster) nextSequence() int {
	c.sequence++
	return c.sequence
}

func (c *Cluster) nextResourceVersion() string { return strconv.Itoa(c.nextSequence()) }

// newUID is random, because the ReplicaSet controller breaks ties by UID.
func (c *Cluster) newUID() types.UID {
	return types.UID(fmt.Sprintf("%016x", c.uidSource.Uint64()))
}

// workQueue is a FIFO queue without duplicates. The zero value is empty.
type workQueue[T comparable] struct {
	items  []T
	queued map[T]bool
}

func (q *workQueue[T]) add(item T) {
	if q.queued == nil {
		q.queued = map[T]bool{}
	}
	if !q.queued[item] {
		q.queued[item] = true
		q.items = append(q.items, item)
	}
}

// drain processes items until none is left, including those that process adds.
func (q *workQueue[T]) drain(process func(T)) {
	for len(q.items) > 0 {
		item := q.items[0]
		q.items = q.items[1:]
		delete(q.queued, item)
		process(item)
	}
}
