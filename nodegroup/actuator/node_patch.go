package actuator

import (
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// patchNode reads the node with the given name, applies mutate to a copy, and writes the difference if
// mutate returns true. It retries after a conflict. It returns the resulting node, which is nil if the
// node does not exist, and whether it wrote a patch.
func (s *step) patchNode(name string, mutate func(*corev1.Node) bool) (node *corev1.Node, changed bool, err error) {
	for range maxPatchAttempts {
		before, getErr := s.getNode(name)
		if before == nil {
			return nil, false, getErr
		}
		after := before.DeepCopy()
		if !mutate(after) {
			return before, false, nil
		}
		err = s.cluster.PatchNode(s.ctx, before, after)
		if err == nil {
			return after, true, nil
		}
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			break
		}
	}
	return nil, false, err
}

// getNode reads the node with the given name from the API server. It returns nil and no error if the
// node does not exist.
func (s *step) getNode(name string) (*corev1.Node, error) {
	node, err := s.cluster.Node(s.ctx, name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return node, nil
}
