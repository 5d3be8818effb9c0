package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// stateStore keeps what one policy remembers of each Deployment, in a ConfigMap of our own
// namespace. Only the leader writes those, so each is read once. It is not safe for concurrent use.
type stateStore struct {
	configMaps typedcorev1.ConfigMapInterface
	policy     string
	dryRun     bool
	known      map[types.NamespacedName]*entry
}

type entry struct {
	uid          types.UID
	state, saved []byte
}

func newStateStore(c *controller, policy string) *stateStore {
	return &stateStore{c.live.CoreV1().ConfigMaps(c.namespace), policy, c.dryRun, map[types.NamespacedName]*entry{}}
}

// with lends out a Deployment's state, which is empty at first, and saves it if it was replaced.
func (s *stateStore) with(ctx context.Context, deployment *appsv1.Deployment, use func(state *[]byte) error) error {
	key := client.ObjectKeyFromObject(deployment)
	e := s.known[key]
	if e == nil || e.uid != deployment.UID {
		object, err := s.configMaps.Get(ctx, s.nameOf(key), metav1.GetOptions{})
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		e = &entry{uid: deployment.UID}
		if err == nil && object.Data["uid"] == string(e.uid) {
			e.state, e.saved = []byte(object.Data["state"]), []byte(object.Data["state"])
		}
		s.known[key] = e
	}
	err := use(&e.state)
	return errors.Join(err, s.save(ctx, key, e))
}

func (s *stateStore) save(ctx context.Context, key types.NamespacedName, e *entry) error {
	if s.dryRun || bytes.Equal(e.state, e.saved) {
		return nil
	}
	object := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: s.nameOf(key)},
		Data:       map[string]string{"deployment": key.String(), "uid": string(e.uid), "state": string(e.state)},
	}
	_, err := s.configMaps.Update(ctx, object, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = s.configMaps.Create(ctx, object, metav1.CreateOptions{})
	}
	if err == nil {
		e.saved = e.state
	}
	return err
}

func (s *stateStore) forget(ctx context.Context, key types.NamespacedName) error {
	if delete(s.known, key); s.dryRun {
		return nil
	}
	return client.IgnoreNotFound(s.configMaps.Delete(ctx, s.nameOf(key), metav1.DeleteOptions{}))
}

// listDeployments returns the Deployments, existing or not, for which the policy has a saved state.
func (s *stateStore) listDeployments(ctx context.Context) ([]types.NamespacedName, error) {
	list, err := s.configMaps.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var keys []types.NamespacedName
	for _, object := range list.Items {
		namespace, name, _ := strings.Cut(object.Data["deployment"], "/")
		if key := (types.NamespacedName{Namespace: namespace, Name: name}); object.Name == s.nameOf(key) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// enqueueSaved requests a reconciliation of each Deployment that has a saved state. That deletes the
// state of one that was deleted, or opted out, while there was no leader. It retries until it succeeds.
func (s *stateStore) enqueueSaved(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	go wait.PollUntilContextCancel(ctx, time.Minute, true, func(ctx context.Context) (bool, error) { //nolint:errcheck // it fails only when ctx ends
		keys, err := s.listDeployments(ctx)
		if err != nil {
			ctrl.LoggerFrom(ctx).Error(err, "list saved states", "policy", s.policy)
		}
		for _, key := range keys {
			queue.Add(reconcile.Request{NamespacedName: key})
		}
		return err == nil, nil
	})
	return nil
}

// nameOf hashes, since a namespace and a name together may be too long for a name.
func (s *stateStore) nameOf(key types.NamespacedName) string {
	return fmt.Sprintf("%s-%.16x", s.policy, sha256.Sum256([]byte(key.String())))
}
