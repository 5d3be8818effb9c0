// Package scenario makes and reads the packing benchmark's inputs. A scenario is
// a folder with cluster.json, a Kubernetes List, and groups.json, a groups file.
package scenario

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/autoscale/autoscale/internal/cmdutil/groupfile"
	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
)

const (
	clusterFile = "cluster.json"
	groupsFile  = "groups.json"
)

// A Scenario is the decoded objects that every contender starts from.
type Scenario struct {
	Nodes            []*corev1.Node
	Running, Pending []*corev1.Pod
	DaemonSets       []*appsv1.DaemonSet
	Budgets          []*policyv1.PodDisruptionBudget
	Groups           []Group
}

// A Group has a template and a price.
type Group struct {
	groupfile.Group
	// Size is the number of existing members.
	Size int
}

// An Outcome is what a contender's finished plan comes to.
type Outcome struct {
	Cost float64
	// NewNodeGroups is the group of each new node.
	NewNodeGroups []string
	UnplacedCount int
	// LowerBound is zero for a contender that proves none.
	LowerBound float64
}

// A Decide is the work that is timed. It may be called again, and starts afresh each time.
type Decide func(context.Context) (Finish, error)

// A Finish completes the latest decision and prices it, off the clock.
type Finish func(context.Context) (Outcome, error)

// Read decodes the scenario in dir.
func Read(dir string) (*Scenario, error) {
	cluster, err := os.Open(filepath.Join(dir, clusterFile))
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	var s Scenario
	var pods []*corev1.Pod
	if _, err := manifest.Read(cluster.Name(), cluster,
		manifest.Into("v1", "Node", &s.Nodes),
		manifest.Into("v1", "Pod", &pods),
		manifest.Into("apps/v1", "DaemonSet", &s.DaemonSets),
		manifest.Into("policy/v1", "PodDisruptionBudget", &s.Budgets),
	); err != nil {
		return nil, err
	}
	for _, pod := range pods {
		if pod.Spec.NodeName == "" {
			s.Pending = append(s.Pending, pod)
		} else {
			s.Running = append(s.Running, pod)
		}
	}
	s.Groups, err = readGroups(filepath.Join(dir, groupsFile), s.Nodes)
	if err != nil {
		return nil, err
	}
	return &s, nil
}

func readGroups(path string, nodes []*corev1.Node) ([]Group, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	listed, err := groupfile.Read(path, file)
	if err != nil {
		return nil, err
	}
	members, err := groupfile.Members(listed, nodes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	groups := make([]Group, len(listed))
	for i, group := range listed {
		if group.Template == nil || group.HourlyPrice == nil || len(group.Template.Status.Capacity) == 0 || len(group.Template.Status.Allocatable) == 0 {
			return nil, fmt.Errorf("%s: group %q: the peers need hourlyPrice, and a template with capacity and allocatable", path, group.Name)
		}
		groups[i] = Group{Group: group, Size: len(members[i])}
	}
	return groups, nil
}
