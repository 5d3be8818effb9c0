package main

import (
	"context"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/autoscale/autoscale/cloud/memory"
)

// These say which instance a made-up node stands for.
const (
	groupLabel         = prefix + "group"
	revisionAnnotation = prefix + "revision"
)

// simulatedCloud is a cloud in memory whose instances register as nodes. Nothing runs on them.
type simulatedCloud struct {
	*memory.Cloud
	nodes      typedcorev1.NodeInterface
	registered map[string]bool
}

func (c *controller) newSimulatedCloud() (*simulatedCloud, error) {
	text, err := os.ReadFile(c.groupsFile)
	if err != nil {
		return nil, err
	}
	groups, err := decode[[]memory.GroupSpec](text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.groupsFile, err)
	}
	if len(groups) == 0 {
		return nil, fmt.Errorf("%s: it lists no group", c.groupsFile)
	}
	sky, err := memory.New(time.Now, memory.Config{})
	if err != nil {
		return nil, err
	}
	for i, group := range groups {
		if err := sky.AddGroup(group, 0); err != nil {
			return nil, fmt.Errorf("%s: group %d: %w", c.groupsFile, i+1, err)
		}
	}
	return &simulatedCloud{sky, c.live.CoreV1().Nodes(), map[string]bool{}}, nil
}

// adoptNodes takes over the instances of the last leader.
func (s *simulatedCloud) adoptNodes(ctx context.Context) error {
	nodes, err := s.nodes.List(ctx, metav1.ListOptions{LabelSelector: groupLabel})
	if err != nil {
		return err
	}
	for _, node := range pointers(nodes.Items) {
		if err := s.Adopt(node.Labels[groupLabel], node.Annotations[revisionAnnotation], node); err != nil {
			return fmt.Errorf("node %s: %w", node.Name, err)
		}
		s.registered[node.Name] = true
	}
	return nil
}

// registerNodes does what the kubelets and the cloud controller manager would.
func (s *simulatedCloud) registerNodes(ctx context.Context) error {
	running := map[string]*corev1.Node{}
	for _, node := range s.Nodes() {
		running[node.Name] = node
	}
	for _, group := range s.Snapshot() {
		for _, instance := range group.Instances {
			node := running[instance.ID]
			if node == nil || s.registered[node.Name] {
				continue
			}
			metav1.SetMetaDataLabel(&node.ObjectMeta, groupLabel, group.ID)
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, revisionAnnotation, instance.Revision)
			if _, err := s.nodes.Create(ctx, node, metav1.CreateOptions{}); client.IgnoreAlreadyExists(err) != nil {
				return err
			}
			s.registered[node.Name] = true
		}
	}
	for name := range s.registered {
		if running[name] == nil {
			if err := s.nodes.Delete(ctx, name, metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
				return err
			}
			delete(s.registered, name)
		}
	}
	return nil
}
