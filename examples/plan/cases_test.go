package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/nodegroup"
)

// planCase runs the program on the synthetic cluster in testdata/cases/name, with its groups file if it has one.
func planCase(t *testing.T, name string, flags ...string) (r report) {
	directory := filepath.Join("testdata", "cases", name)
	flags = append(flags, "-o", "json", "-now", "2027-01-08T12:00:00Z", "-cluster", filepath.Join(directory, "cluster.yaml"))
	groupsPath := filepath.Join(directory, "groups.yaml")
	if _, err := os.Stat(groupsPath); err == nil {
		flags = append(flags, "-groups", groupsPath)
	}
	stdout, stderr, code := execute("", flags...)
	require.Zero(t, code, stderr)
	require.NoError(t, json.Unmarshal([]byte(stdout), &r))
	return r
}

func TestPlan_IdenticalNodesAreNotReplaced(t *testing.T) {
	r := planCase(t, "identical-replacement", "-consolidate")
	assert.Equal(t, map[string]int{"small": 1}, grown(r))
	require.Len(t, r.Removals, 1)
	assert.Equal(t, "node-0", r.Removals[0].Node)
}

func TestPlan_PodsPastGracePeriodKeepNoNode(t *testing.T) {
	assert.Equal(t, []removal{{"unready-1", nodegroup.ReasonUnready, []move{}}}, planCase(t, "terminating-pods").Removals)
}

func TestPlan_ExtendedResourceComesFromMostMembers(t *testing.T) {
	r := planCase(t, "extended-resource-missing")
	assert.Equal(t, map[string]int{"general": 1}, grown(r))
	assert.Empty(t, r.Unplaced)
}

func TestPlan_StartingNodeTakesPendingPod(t *testing.T) {
	for name, podName := range map[string]string{"extended-resource-late": "app/mount-1", "startup-taint": "app/web-1"} {
		r := planCase(t, name)
		assert.Empty(t, r.NewNodes, name)
		assert.Empty(t, r.Removals, name)
		assert.Equal(t, []placement{{podName, "new-1"}}, r.OnExisting, name)
		assert.Equal(t, nodegroup.ReasonStarting, keptFor(r)["new-1"], name)
	}
}

func TestPlan_ExpendablePodAddsNoNode(t *testing.T) {
	r := planCase(t, "expendable-pod")
	assert.Empty(t, r.NewNodes)
	assert.Equal(t, []unplaced{{"app/filler-1", "it triggers no scale-up: its priority is too low", "Expendable"}}, r.Unplaced)
}

func TestPlan_TemplateGetsKubeletLabels(t *testing.T) {
	assert.Equal(t, map[string]int{"general": 4}, grown(planCase(t, "template-without-os")))
}

func TestPlan_DaemonSetPodReportsItsOwnNode(t *testing.T) {
	r := planCase(t, "daemonset-pod-too-large")
	assert.Empty(t, r.NewNodes)
	require.Len(t, r.Unplaced, 1)
	assert.Equal(t, "InsufficientResource", r.Unplaced[0].Code)
}

func TestPlan_TemplateOverridesMembers(t *testing.T) {
	const groups = "[{name: p, nodeSelector: {pool: p}, template: {status: {allocatable: {cpu: 16, memory: 16Gi, pods: 110}}}}]"
	r, stderr, _ := plan(t, groups, node("one", "pool: p", ""), pod("large", 12, "", ""))
	assert.Equal(t, map[string]int{"p": 1}, grown(r), stderr)
}

func TestPlan_SurplusNodesAreListed(t *testing.T) {
	const zone = "topology.kubernetes.io/zone: "
	r, stderr, _ := plan(t, "[{name: p, hourlyPrice: 1, nodeSelector: {pool: p}}]",
		node("a", "pool: p, "+zone+"a", "unschedulable: true"),
		node("b1", "pool: p, "+zone+"b", "unschedulable: true"), node("b2", "pool: p, "+zone+"b", "unschedulable: true"),
		pod("web", 1, "", "nodeSelector: {"+zone+"b}"))
	require.Len(t, r.NewNodes, 3, stderr)
	assert.Equal(t, []string{"default/web"}, r.NewNodes[0].Pods)
	assert.True(t, strings.HasPrefix(r.NewNodes[2].Name, "p-surplus-"))
	assert.InDelta(t, 3, r.AddedHourlyCost, 1e-9)
}

func TestPlan_SoftSpreadGetsNodeInEachZone(t *testing.T) {
	r := planCase(t, "soft-spread-scale-up")
	assert.Equal(t, map[string]int{"m5-a": 1, "m5-b": 1, "m5-c": 1}, grown(r))
	assert.InDelta(t, 3*0.384, r.AddedHourlyCost, 1e-9)
}

func TestPlan_SoftSpreadStaysInTwoZones(t *testing.T) {
	r := planCase(t, "soft-spread-scale-down")
	assert.Len(t, r.Removals, 1)
	assert.Equal(t, nodegroup.ReasonSpreadLost, keptFor(r)["node-b"])
}
