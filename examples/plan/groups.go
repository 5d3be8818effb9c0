package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
	"github.com/autoscale/autoscale/internal/cmdutil/groupfile"
)

// Of each list, a node's first label counts.
var (
	poolLabels = []string{
		"karpenter.sh/nodepool", "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name",
		"cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool", "agentpool",
		"kops.k8s.io/instancegroup", "doks.digitalocean.com/node-pool", "worker.gardener.cloud/pool", "pool",
	}
	typeLabels     = []string{corev1.LabelInstanceTypeStable, corev1.LabelInstanceType}
	zoneLabels     = []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone}
	capacityLabels = []string{"karpenter.sh/capacity-type"}
)

type group struct {
	groupfile.Group
	members []*corev1.Node
}

type groupsFile struct {
	name   string
	groups []groupfile.Group
}

func readGroups(p *cli.Program, path string) (*groupsFile, error) {
	input, err := p.Open(path, sampleGroups)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	groups, err := groupfile.Read(input.Name, input)
	return &groupsFile{input.Name, groups}, err
}

// findGroups infers the groups if there is no file.
func findGroups(file *groupsFile, nodes []*corev1.Node) ([]group, error) {
	if file == nil {
		return inferGroups(nodes), nil
	}
	members, err := groupfile.Members(file.groups, nodes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.name, err)
	}
	groups := make([]group, len(members))
	for i, listed := range file.groups {
		if listed.Template == nil && len(members[i]) == 0 {
			return nil, fmt.Errorf("%s: group %q: template: missing, and nodeSelector finds no node to copy", file.name, listed.Name)
		}
		groups[i] = group{listed, members[i]}
	}
	return groups, nil
}

// inferGroups makes a group of each pool's nodes of one instance type in one zone.
func inferGroups(nodes []*corev1.Node) []group {
	byName := map[string]group{}
	for _, node := range nodes {
		if !canGrow(node) {
			continue
		}
		var values []string
		selector := map[string]string{}
		for _, keys := range [][]string{poolLabels, typeLabels, zoneLabels, capacityLabels} {
			if key := firstLabel(node, keys); key != "" {
				values, selector[key] = append(values, node.Labels[key]), node.Labels[key]
			}
		}
		name := strings.Join(values, "/")
		byName[name] = group{groupfile.Group{Name: name, NodeSelector: selector}, append(byName[name].members, node)}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b group) int { return strings.Compare(a.Name, b.Name) })
}

// canGrow is false for a node that shows no group or no size, and for kinds of node that no autoscaler adds.
func canGrow(node *corev1.Node) bool {
	_, controlPlane := node.Labels["node-role.kubernetes.io/control-plane"]
	_, master := node.Labels["node-role.kubernetes.io/master"]
	virtual := node.Labels["eks.amazonaws.com/compute-type"] == "fargate" || node.Labels["type"] == "virtual-kubelet"
	labelled := firstLabel(node, poolLabels) != "" || firstLabel(node, typeLabels) != ""
	sized := !node.Status.Allocatable.Pods().IsZero() || !node.Status.Capacity.Pods().IsZero()
	return labelled && sized && !controlPlane && !master && !virtual
}

func firstLabel(node *corev1.Node, keys []string) string {
	for _, key := range keys {
		if node.Labels[key] != "" {
			return key
		}
	}
	return ""
}
