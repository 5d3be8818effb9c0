package actuator_test

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup"
)

// faultyCluster is an actuator.Cluster that forwards to the simulator, through the fault injector, the
// invariant checker and the injected bug.
type faultyCluster struct{ *testEnv }

func (c faultyCluster) Node(ctx context.Context, name string) (*corev1.Node, error) {
	if err := c.faults.interceptRead("Node"); err != nil {
		return nil, err
	}
	return c.cluster.Node(ctx, name)
}

func (c faultyCluster) Nodes(ctx context.Context) ([]*corev1.Node, error) {
	if err := c.faults.interceptRead("Nodes"); err != nil {
		return nil, err
	}
	return c.cluster.Nodes(ctx)
}

func (c faultyCluster) Pods(ctx context.Context, node string) ([]*corev1.Pod, error) {
	if err := c.faults.interceptRead("Pods"); err != nil {
		return nil, err
	}
	if c.bug == readsCachedPods {
		return slices.Clone(c.observer.cached.Objects.Pods), nil
	}
	pods, err := c.cluster.Pods(ctx, node)
	c.checker.recordPodRead(pods)
	return pods, err
}

func (c faultyCluster) Budgets(ctx context.Context, namespace string) ([]*policyv1.PodDisruptionBudget, error) {
	if err := c.faults.interceptRead("Budgets"); err != nil {
		return nil, err
	}
	pdbs, err := c.cluster.Budgets(ctx, namespace)
	c.checker.recordPDBRead(pdbs)
	if c.bug == ignoresPDBs {
		return nil, nil
	}
	return pdbs, err
}

func (c faultyCluster) PatchNode(ctx context.Context, before, after *corev1.Node) error {
	c.faults.injectPatchRace(before.Name)
	return c.faults.interceptWrite("PatchNode", func() error {
		before, after := c.applyPatchBug(before, after)
		if err := c.cluster.PatchNode(ctx, before, after); err != nil {
			return err
		}
		c.checker.checkPatchedNode(before)
		return nil
	})
}

func (c faultyCluster) Evict(ctx context.Context, eviction *policyv1.Eviction) error {
	if pod := c.cluster.Pod(eviction.Namespace, eviction.Name); pod != nil && !c.faults.crashed {
		c.checker.checkEvictionRequest(pod, eviction)
		c.faults.injectEvictionRace(pod)
	}
	return c.faults.interceptWrite("Evict", func() error {
		pod := c.cluster.Pod(eviction.Namespace, eviction.Name)
		if err := c.cluster.Evict(ctx, c.applyEvictionBug(eviction)); err != nil {
			return err
		}
		c.checker.checkEvictedPod(pod)
		return nil
	})
}

// faultyObserver is an actuator.Observer whose node cache and pod cache lag independently.
type faultyObserver struct {
	env                               *testEnv
	cached                            nodegroup.Observation
	nodesRefreshedAt, podsRefreshedAt time.Time
}

func (o *faultyObserver) Observe(ctx context.Context) (nodegroup.Observation, error) {
	if o.env.faults.crashed {
		return nodegroup.Observation{}, errInjected
	}
	current, err := o.env.cluster.Observe(ctx)
	require.NoError(o.env.t, err)
	previous := o.cached
	if o.env.faults.shouldServeStale(&o.nodesRefreshedAt) {
		current.Objects.Nodes = previous.Objects.Nodes
	}
	if o.env.faults.shouldServeStale(&o.podsRefreshedAt) {
		current.Objects.Pods = previous.Objects.Pods
		current.Budgets = previous.Budgets
	}
	if o.env.incremental {
		current.Cluster = o.updateCluster(previous, current.Objects)
	}
	o.cached = current
	o.env.checker.recordObservation(current.Objects)
	return o.env.applyObservationBug(current), nil
}

// updateCluster applies the changes between previous and current to previous.Cluster, as kube.Observer
// does. A changed object has a new pointer.
func (o *faultyObserver) updateCluster(previous nodegroup.Observation, current binpack.Objects) *binpack.Cluster {
	cluster := previous.Cluster
	if cluster == nil {
		cluster, err := binpack.NewCluster(current, binpack.ClusterConfig{})
		require.NoError(o.env.t, err)
		return cluster
	}
	for _, node := range subtract(previous.Objects.Nodes, current.Nodes) {
		cluster.RemoveNode(node.Name)
	}
	for _, pod := range subtract(previous.Objects.Pods, current.Pods) {
		cluster.RemovePod(pod)
	}
	for _, node := range subtract(current.Nodes, previous.Objects.Nodes) {
		require.NoError(o.env.t, cluster.AddNode(node))
	}
	for _, pod := range subtract(current.Pods, previous.Objects.Pods) {
		require.NoError(o.env.t, cluster.AddPod(pod))
	}
	return cluster
}

// subtract returns the elements of list that are not in excluded.
func subtract[T comparable](list, excluded []T) []T {
	return sliceutil.Filter(list, func(element T) bool { return !slices.Contains(excluded, element) })
}

// stateStorage holds the saved state across restarts of the autoscaler.
type stateStorage struct {
	// stateJSON is nil if no state is saved.
	stateJSON []byte
	version   int
	// decoded caches the decoded form of decodedJSON.
	decoded     nodegroup.State
	decodedJSON []byte
}

// getSavedState returns the last saved state. The caller must not modify it.
func (e *testEnv) getSavedState() nodegroup.State {
	storage := &e.storage
	if !bytes.Equal(storage.stateJSON, storage.decodedJSON) {
		storage.decoded = nodegroup.State{}
		storage.decodedJSON = storage.stateJSON
		if storage.stateJSON != nil {
			require.NoError(e.t, json.Unmarshal(storage.stateJSON, &storage.decoded))
		}
	}
	return storage.decoded
}

func (e *testEnv) deleteSavedState() {
	e.storage.stateJSON = nil
	e.storage.version++
}

// faultyStore is an actuator.Store that serializes to JSON and uses optimistic concurrency.
type faultyStore struct {
	env *testEnv
	// version is that of env.storage at the last Load or successful Save.
	version int
}

func (s *faultyStore) Load(context.Context) (nodegroup.State, error) {
	if err := s.env.faults.interceptRead("Load"); err != nil {
		return nodegroup.State{}, err
	}
	s.version = s.env.storage.version
	if s.env.bug == losesState {
		return nodegroup.State{}, nil
	}
	return s.env.getSavedState().Clone(), nil
}

func (s *faultyStore) Save(_ context.Context, state nodegroup.State) error {
	storage, expectedVersion := &s.env.storage, s.version
	stateJSON, err := json.Marshal(state)
	if err != nil || expectedVersion == storage.version && bytes.Equal(stateJSON, storage.stateJSON) {
		return err
	}
	s.env.faults.injectSaveRace()
	err = s.env.faults.interceptWrite("Save", func() error {
		if expectedVersion != storage.version {
			return apierrors.NewConflict(corev1.Resource("configmaps"), "state", errInjected)
		}
		storage.stateJSON = stateJSON
		storage.version++
		return nil
	})
	if err == nil {
		s.version++
	}
	return err
}
