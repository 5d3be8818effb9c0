package kube_test

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/kube"
)

func newStore(t *testing.T, client kubernetes.Interface) *kube.Store {
	store, err := kube.NewStore(client, "default", "state")
	require.NoError(t, err)
	return store
}

func mustLoad(t *testing.T, store *kube.Store) nodegroup.State {
	state, err := store.Load(t.Context())
	require.NoError(t, err)
	return state
}

func newScaleUpState(to int) nodegroup.State {
	return nodegroup.State{Growths: []nodegroup.Growth{{Group: "pool", To: to, Phase: nodegroup.GrowthPlanned}}}
}

func TestStore_PersistsStateAndSkipsUnchangedWrites(t *testing.T) {
	client := fake.NewSimpleClientset()
	store := newStore(t, client)
	assert.Zero(t, mustLoad(t, store))
	for _, to := range []int{1, 1, 2, 2} {
		require.NoError(t, store.Save(t.Context(), newScaleUpState(to)))
	}
	assert.Len(t, client.Actions(), 3)
	assert.Equal(t, newScaleUpState(2).Growths, mustLoad(t, newStore(t, client)).Growths)
	assert.Error(t, newStore(t, client).Save(t.Context(), newScaleUpState(3)), "Save without Load must not overwrite the state")
}

func TestStore_LoadReturnsLastSavedState(t *testing.T) {
	client := fake.NewSimpleClientset()
	store, other, state := newStore(t, client), newStore(t, client), newScaleUpState(1)
	require.NoError(t, store.Save(t.Context(), state))
	state.Growths[0].To, mustLoad(t, store).Growths[0].To = 5, 6
	assert.Equal(t, newScaleUpState(1).Growths, mustLoad(t, store).Growths)
	mustLoad(t, other)
	require.NoError(t, other.Save(t.Context(), newScaleUpState(2)))
	assert.Equal(t, newScaleUpState(2).Growths, mustLoad(t, store).Growths)
}

func TestStore_FailedSaveInvalidatesCache(t *testing.T) {
	client := fake.NewSimpleClientset()
	store := newStore(t, client)
	require.NoError(t, store.Save(t.Context(), newScaleUpState(1)))
	client.PrependReactor("update", "*", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, errors.New("timeout") })
	assert.ErrorContains(t, store.Save(t.Context(), newScaleUpState(2)), "ConfigMap default/state: timeout")
	assert.Error(t, store.Save(t.Context(), newScaleUpState(1)), "the failed write may have taken effect, so this one must not be skipped")
}

func compress(t *testing.T, text []byte) []byte {
	var compressed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	require.NoError(t, err)
	_, err = writer.Write(text)
	require.NoError(t, errors.Join(err, writer.Close()))
	return compressed.Bytes()
}

// newStoreWithContent returns a store whose ConfigMap has content under the first release's key.
func newStoreWithContent(t *testing.T, content []byte) *kube.Store {
	return newStore(t, fake.NewSimpleClientset(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "state"}, BinaryData: map[string][]byte{"state.json.gz": content},
	}))
}

func TestStore_LoadsVersion1ConfigMap(t *testing.T) {
	stateJSON, err := os.ReadFile("../testdata/state-v1-all-keys.json")
	require.NoError(t, err)
	var expected nodegroup.State
	require.NoError(t, expected.UnmarshalJSON(stateJSON))
	require.NotEmpty(t, expected.Removals)
	assert.Equal(t, expected.Clone(), mustLoad(t, newStoreWithContent(t, compress(t, stateJSON))))
}

func TestStore_CorruptStateIsNotOverwritten(t *testing.T) {
	for expected, content := range map[string][]byte{
		"invalid header":            []byte(`{"version":1,"growths":[]}`),
		"unexpected EOF":            compress(t, []byte(`{"version":1}`))[:20],
		"version is 99":             compress(t, []byte(`{"version":99}`)),
		"decompressed size exceeds": compress(t, make([]byte, 65<<20)),
	} {
		store := newStoreWithContent(t, content)
		_, err := store.Load(t.Context())
		assert.ErrorContains(t, err, expected)
		assert.Error(t, store.Save(t.Context(), newScaleUpState(1)))
	}
}

// newDrainingState returns a state with nodeCount removals of 30 pods each.
func newDrainingState(nodeCount int) (state nodegroup.State) {
	for i := range nodeCount {
		removal := nodegroup.Removal{Node: fmt.Sprint("node-", i), Group: "pool", Instance: rand.Text(), Phase: nodegroup.RemovalEvicting}
		for j := range 30 {
			owner := fmt.Sprintf("service-%d-5d8f7c9b64", (i*31+j*17)%1000)
			removal.Moves = append(removal.Moves, nodegroup.Move{
				Namespace: "default", Name: owner + "-" + rand.Text()[:5], UID: uuid.NewUUID(), To: fmt.Sprint("node-", (i*j*7919)%5000),
				Owner: "default/ReplicaSet/" + owner, MilliCPU: int64(100 + j), Memory: int64(j) << 27,
			})
		}
		state.Removals = append(state.Removals, removal)
	}
	return state
}

// 500 nodes are 10% of the largest supported cluster.
func TestStore_SizeLimitAllows500Removals(t *testing.T) {
	client := fake.NewSimpleClientset()
	store := newStore(t, client)
	require.NoError(t, store.Save(t.Context(), newDrainingState(500)))
	assert.ErrorContains(t, store.Save(t.Context(), newDrainingState(1200)), "1200 removals exceeds the size limit")
	assert.Len(t, mustLoad(t, store).Removals, 500)
}

func TestConstructors_RejectInvalidArguments(t *testing.T) {
	client := fake.NewSimpleClientset()
	errorOnly := func(_ any, err error) error { return err }
	assert.ErrorContains(t, errorOnly(kube.NewCluster(nil)), "client")
	assert.ErrorContains(t, errorOnly(kube.NewStore(nil, "a", "b")), "client")
	assert.ErrorContains(t, errorOnly(kube.NewStore(client, "", "b")), "namespace")
	assert.ErrorContains(t, errorOnly(kube.NewStore(client, "a", "B/c")), `name "B/c"`)
}

// BenchmarkStore uses 30 pods for each removal. A step loads once, and saves after each stage that
// changed the state.
func BenchmarkStore(b *testing.B) {
	for _, nodes := range []int{10, 500} {
		store, err := kube.NewStore(fake.NewSimpleClientset(), "default", "state")
		require.NoError(b, err)
		state := newDrainingState(nodes)
		b.Run(fmt.Sprintf("removals=%d/Save", nodes), func(b *testing.B) {
			for b.Loop() {
				state.Removals[0].Since = state.Removals[0].Since.Add(1)
				require.NoError(b, store.Save(b.Context(), state))
			}
		})
		b.Run(fmt.Sprintf("removals=%d/Load", nodes), func(b *testing.B) {
			for b.Loop() {
				_, err := store.Load(b.Context())
				require.NoError(b, err)
			}
		})
	}
}
