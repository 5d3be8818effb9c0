package kube

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/autoscale/autoscale/internal/versioned"
	"github.com/autoscale/autoscale/vpa"
)

// An autoscaler's history is saved as upstream's checkpoints, one for each container, so that either
// recommender can replace the other. That format is lossy, so the first checkpoint also has the whole
// state in an annotation: a savedState as JSON, gzip and base64.
const (
	stateAnnotation = "autoscale.autoscale.github.io/vpa-state"
	stateVersion    = 1
	// maxAnnotationBytes stays below the API server's limit of 256 KiB for all annotations.
	maxAnnotationBytes = 250 << 10
	// maxStateBytes bounds decompression. It is far above what fits in the annotation.
	maxStateBytes = 32 << 20
	fieldManager  = "autoscale-vpa"
)

// autoscalerState is what the controller remembers of one autoscaler.
type autoscalerState struct {
	key types.NamespacedName
	uid types.UID
	// Each autoscaler has its own history, so that a checkpoint cannot affect another namespace.
	history *vpa.History
	durableState

	savedAt         time.Time
	isSaveDue       bool
	checkpointNames []string
	historyFailedAt time.Time
	// pendingUpdates holds the resource version that each pod had when the last updates were made, at updatedAt.
	pendingUpdates map[types.UID]string
	updatedAt      time.Time
}

// durableState is the part of the state, other than the history, that survives a restart.
type durableState struct {
	HasInitialHistory bool            `json:"hasInitialHistory"`
	Refusals          vpa.Refusals    `json:"refusals"`
	EvictionBackoff   evictionBackoff `json:"evictionBackoff"`
}

type savedState struct {
	Version int `json:"version"`
	// SavedAt equals status.lastUpdateTime, unless upstream's recommender has written the checkpoint since.
	SavedAt metav1.Time `json:"savedAt"`
	// History is absent if it does not fit. The checkpoints' own fields are then imported.
	History json.RawMessage `json:"history,omitempty"`
	durableState
}

type checkpointList struct {
	items []unstructured.Unstructured
	err   error
}

func (c *Controller) checkpointClient(namespace string) dynamic.ResourceInterface {
	return c.clients.Dynamic.Resource(groupVersion().WithResource(checkpointResource)).Namespace(namespace)
}

// loadState returns the autoscaler's state, which it restores on first use. If the checkpoints cannot
// be listed the state is nil, so that they are not overwritten. A corrupt checkpoint is skipped, and
// returned as an error together with the state.
func (p *pass) loadState(ctx context.Context, autoscaler *vpa.Autoscaler) (*autoscalerState, error) {
	key := keyOf(autoscaler)
	if state := p.states[key]; state != nil {
		return state, nil
	}
	list := p.listCheckpoints(ctx, key.Namespace)
	history, err := vpa.NewHistory(p.config.History)
	if err := cmp.Or(list.err, err); err != nil {
		return nil, err
	}
	state := &autoscalerState{key: key, uid: autoscaler.UID, history: history}
	p.states[key] = state
	var checkpoints []*vpa.UpstreamCheckpoint
	var errs []error
	for i := range list.items {
		if name, _, _ := unstructured.NestedString(list.items[i].Object, "spec", "vpaObjectName"); name != key.Name {
			continue
		}
		checkpoint := &vpa.UpstreamCheckpoint{}
		if err := decodeUnstructured(&list.items[i], checkpoint); err != nil {
			errs = append(errs, fmt.Errorf("checkpoint %s: %w", list.items[i].GetName(), err))
			continue
		}
		checkpoints = append(checkpoints, checkpoint)
		state.checkpointNames = append(state.checkpointNames, checkpoint.Name)
	}
	return state, errors.Join(append(errs, state.restore(checkpoints))...)
}

func (p *pass) listCheckpoints(ctx context.Context, namespace string) checkpointList {
	list, isListed := p.checkpoints[namespace]
	if isListed {
		return list
	}
	objects, err := withTimeout(ctx, func(ctx context.Context) (*unstructured.UnstructuredList, error) {
		return p.checkpointClient(namespace).List(ctx, metav1.ListOptions{})
	})
	if err != nil {
		list.err = fmt.Errorf("list checkpoints: %w", err)
	} else {
		list.items = objects.Items
	}
	p.checkpoints[namespace] = list
	return list
}

func (s *autoscalerState) restore(checkpoints []*vpa.UpstreamCheckpoint) error {
	s.HasInitialHistory = len(checkpoints) > 0
	// An interrupted save can leave an older annotation on another checkpoint.
	slices.SortFunc(checkpoints, func(a, b *vpa.UpstreamCheckpoint) int {
		return b.Status.LastUpdateTime.Compare(a.Status.LastUpdateTime.Time)
	})
	var errs []error
	if i := slices.IndexFunc(checkpoints, func(c *vpa.UpstreamCheckpoint) bool { return c.Annotations[stateAnnotation] != "" }); i >= 0 {
		hasHistory, err := s.restoreAnnotation(checkpoints[i])
		if hasHistory {
			return nil
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("checkpoint %s: annotations[%s]: %w", checkpoints[i].Name, stateAnnotation, err))
		}
	}
	for _, checkpoint := range checkpoints {
		errs = append(errs, s.history.Import(checkpoint))
	}
	return errors.Join(errs...)
}

func (s *autoscalerState) restoreAnnotation(checkpoint *vpa.UpstreamCheckpoint) (hasHistory bool, err error) {
	saved, err := decodeState(checkpoint.Annotations[stateAnnotation])
	if err != nil || !saved.SavedAt.Equal(&checkpoint.Status.LastUpdateTime) {
		return false, err
	}
	s.durableState, s.savedAt = saved.durableState, saved.SavedAt.Time
	if saved.History == nil {
		return false, nil
	}
	err = s.history.Restore(saved.History)
	return err == nil, err
}

func decodeState(annotation string) (saved savedState, err error) {
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(annotation)))
	if err != nil {
		return saved, err
	}
	data, err := io.ReadAll(io.LimitReader(reader, maxStateBytes))
	if err != nil {
		return saved, err
	}
	if err := decodeJSON(data, &saved); err != nil {
		return saved, err
	}
	return saved, versioned.Check(saved.Version, stateVersion)
}

func encodeState(saved savedState) (string, error) {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	err := cmp.Or(json.NewEncoder(writer).Encode(saved), writer.Close())
	return base64.StdEncoding.EncodeToString(compressed.Bytes()), err
}

// encodeAnnotation leaves out the history if it does not fit, and returns "" if the rest does not either.
func (s *autoscalerState) encodeAnnotation(now time.Time) (string, error) {
	history, err := s.history.Save(s.key)
	if err != nil {
		return "", err
	}
	for _, included := range []json.RawMessage{history, nil} {
		annotation, err := encodeState(savedState{stateVersion, metav1.NewTime(now), included, s.durableState})
		if err != nil || len(annotation) <= maxAnnotationBytes {
			return annotation, err
		}
	}
	return "", nil
}

// saveState writes the autoscaler's checkpoints, and deletes those of containers that have expired.
func (c *Controller) saveState(ctx context.Context, state *autoscalerState, now time.Time) error {
	annotation, err := state.encodeAnnotation(now)
	if err != nil {
		return err
	}
	var names []string
	for i, checkpoint := range state.history.Export(state.key, now) {
		checkpoint.OwnerReferences = []metav1.OwnerReference{{APIVersion: checkpoint.APIVersion, Kind: autoscalerKind, Name: state.key.Name, UID: state.uid}}
		if i == 0 && annotation != "" {
			checkpoint.Annotations = map[string]string{stateAnnotation: annotation}
		}
		if err := c.writeCheckpoint(ctx, &checkpoint); err != nil {
			return fmt.Errorf("write checkpoint %s: %w", checkpoint.Name, err)
		}
		names = append(names, checkpoint.Name)
	}
	for _, name := range state.checkpointNames {
		if slices.Contains(names, name) {
			continue
		}
		_, err := withTimeout(ctx, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, c.checkpointClient(state.key.Namespace).Delete(ctx, name, metav1.DeleteOptions{})
		})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete checkpoint %s: %w", name, err)
		}
	}
	state.checkpointNames = names
	if len(names) > 0 {
		state.savedAt, state.isSaveDue = now, false
	}
	return nil
}

// writeCheckpoint replaces the whole status, since a merge would keep buckets that have emptied. It
// fails if the name belongs to another autoscaler, as with autoscalers "a" and "a-b" and containers "b-c" and "c".
func (c *Controller) writeCheckpoint(ctx context.Context, checkpoint *vpa.UpstreamCheckpoint) error {
	client := c.checkpointClient(checkpoint.Namespace)
	patch, err := json.Marshal([]patchOperation{
		{"test", "/spec/vpaObjectName", checkpoint.Spec.VPAObjectName},
		{"add", "/metadata/annotations", checkpoint.Annotations},
		{"add", "/metadata/ownerReferences", checkpoint.OwnerReferences},
		{"add", "/status", checkpoint.Status},
	})
	if err != nil {
		return err
	}
	_, err = withTimeout(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		object, err := client.Patch(ctx, checkpoint.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		if !apierrors.IsNotFound(err) {
			return object, err
		}
		data, err := json.Marshal(checkpoint)
		if err != nil {
			return nil, err
		}
		object = &unstructured.Unstructured{}
		if err := runtime.DecodeInto(unstructured.UnstructuredJSONScheme, data, object); err != nil {
			return nil, err
		}
		return client.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
	})
	return err
}
