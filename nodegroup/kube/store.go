package kube

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/autoscale/autoscale/nodegroup"
)

const (
	// stateKey is the key of the state in the ConfigMap's binaryData.
	stateKey = "state.json.gz"
	// maxStateBytes limits the decompressed JSON. A real state exceeds maxConfigMapBytes long before it
	// is this large.
	maxStateBytes = 64 << 20
	// maxConfigMapBytes is the API server's limit, which is the same as for a Secret.
	maxConfigMapBytes = corev1.MaxSecretSize
)

// Store implements actuator.Store with a ConfigMap, which it creates on the first save. The state is
// gzipped JSON under the key state.json.gz. A Store is not safe for concurrent use.
type Store struct {
	client          typedcorev1.ConfigMapInterface
	namespace, name string
	cached          storedState
}

// storedState is the ConfigMap as last read or written, with its decoded contents.
type storedState struct {
	// configMap is nil if it does not exist, or could not be loaded. Its resource version makes the next
	// update conditional.
	configMap *corev1.ConfigMap
	// stateJSON is nil if the stored state is absent or unknown. Otherwise state is its decoded form.
	stateJSON []byte
	state     nodegroup.State
}

// NewStore returns a Store that uses the ConfigMap with the given namespace and name.
func NewStore(client kubernetes.Interface, namespace, name string) (*Store, error) {
	if client == nil {
		return nil, errors.New("client is nil")
	}
	if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
		return nil, fmt.Errorf("namespace %q: %s", namespace, strings.Join(problems, "; "))
	}
	if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
		return nil, fmt.Errorf("name %q: %s", name, strings.Join(problems, "; "))
	}
	return &Store{client: client.CoreV1().ConfigMaps(namespace), namespace: namespace, name: name}, nil
}

// Load returns the saved state, or the zero State if there is none. If the saved state cannot be
// decoded, Load returns an error, and Save does not overwrite it.
func (s *Store) Load(ctx context.Context) (nodegroup.State, error) {
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	previous := s.cached
	s.cached = storedState{}
	configMap, err := s.client.Get(ctx, s.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nodegroup.State{}, nil
	}
	if err != nil {
		return nodegroup.State{}, s.wrapError(err)
	}
	current, err := decodeConfigMap(configMap, previous)
	if err != nil {
		return nodegroup.State{}, s.wrapError(fmt.Errorf("%s: %w", stateKey, err))
	}
	s.cached = current
	return current.state.Clone(), nil
}

// decodeConfigMap decodes the state in configMap. It reuses previous if the bytes are the same, which
// is the usual case: the store loads what it has just saved.
func decodeConfigMap(configMap *corev1.ConfigMap, previous storedState) (storedState, error) {
	compressed, found := configMap.BinaryData[stateKey]
	if !found {
		return storedState{configMap: configMap}, nil
	}
	if previous.stateJSON != nil && bytes.Equal(compressed, previous.configMap.BinaryData[stateKey]) {
		return storedState{configMap: configMap, stateJSON: previous.stateJSON, state: previous.state}, nil
	}
	stateJSON, err := decompress(compressed)
	if err != nil {
		return storedState{}, err
	}
	decoded := storedState{configMap: configMap, stateJSON: stateJSON}
	if err := decoded.state.UnmarshalJSON(stateJSON); err != nil {
		return storedState{}, err
	}
	return decoded, nil
}

// Save writes state, unless it equals the state that was last loaded or saved. It returns an error if
// another writer has changed the ConfigMap since the last Load or Save.
func (s *Store) Save(ctx context.Context, state nodegroup.State) error {
	stateJSON, err := state.MarshalJSON()
	if err != nil || bytes.Equal(stateJSON, s.cached.stateJSON) {
		return err
	}
	compressed, err := compress(stateJSON, gzip.BestSpeed)
	if len(compressed) > maxConfigMapBytes {
		compressed, err = compress(stateJSON, gzip.DefaultCompression)
	}
	if err != nil {
		return err
	}
	if len(compressed) > maxConfigMapBytes || len(stateJSON) > maxStateBytes {
		return s.wrapError(fmt.Errorf("a state with %d removals exceeds the size limit: reduce the number of concurrent removals", len(state.Removals)))
	}
	configMap, err := s.writeConfigMap(ctx, compressed)
	if err != nil {
		s.cached.stateJSON = nil // the write may have taken effect
		return s.wrapError(err)
	}
	s.cached = storedState{configMap: configMap, stateJSON: stateJSON, state: state.Clone()}
	return nil
}

// writeConfigMap stores compressed under stateKey, and preserves the ConfigMap's other contents. It
// returns the API server's copy.
func (s *Store) writeConfigMap(ctx context.Context, compressed []byte) (*corev1.ConfigMap, error) {
	ctx, cancel := withRequestTimeout(ctx)
	defer cancel()
	if s.cached.configMap == nil {
		return s.client.Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: s.name},
			BinaryData: map[string][]byte{stateKey: compressed},
		}, metav1.CreateOptions{})
	}
	configMap := s.cached.configMap.DeepCopy()
	if configMap.BinaryData == nil {
		configMap.BinaryData = map[string][]byte{}
	}
	configMap.BinaryData[stateKey] = compressed
	return s.client.Update(ctx, configMap, metav1.UpdateOptions{})
}

func (s *Store) wrapError(err error) error {
	return fmt.Errorf("ConfigMap %s/%s: %w", s.namespace, s.name, err)
}

// compress gzips data at the given compression level.
func compress(data []byte, level int) ([]byte, error) {
	var compressed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&compressed, level)
	if err != nil {
		return nil, err
	}
	_, err = writer.Write(data)
	err = errors.Join(err, writer.Close())
	return compressed.Bytes(), err
}

// decompress reverses compress. It returns an error if the result exceeds maxStateBytes.
func decompress(compressed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(reader, maxStateBytes+1))
	if len(data) > maxStateBytes {
		return nil, fmt.Errorf("decompressed size exceeds %d bytes", maxStateBytes)
	}
	return data, err
}
