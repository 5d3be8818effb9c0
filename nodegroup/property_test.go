package nodegroup_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup"
)

// scatterPendingPods builds a fixture: it binds each pending pod to the last of env.Nodes that accepts it.
func (env *testEnv) scatterPendingPods() {
	cluster, err := binpack.NewCluster(env.Objects, env.config.Cluster)
	require.NoError(env.t, err)
	for _, pod := range env.Pods {
		for i := len(env.Nodes) - 1; i >= 0 && pod.Spec.NodeName == ""; i-- {
			result, err := cluster.Fits(pod, env.Nodes[i].Name)
			require.NoError(env.t, err)
			if result.OK() {
				bindPod(pod, env.Nodes[i].Name)
				require.NoError(env.t, cluster.AddPod(pod))
			}
		}
	}
}

func generateEnv(t *rapid.T) *testEnv {
	env := newTestEnv(t)
	drawUpTo := func(maximum int) int { return rapid.IntRange(0, maximum).Draw(t, "") }
	env.config.Disruption = nodegroup.Disruption{Consolidate: drawUpTo(1) == 1, Drift: drawUpTo(3) == 3, Budget: new(float64(1+drawUpTo(1)) / 2)}
	env.config.ScaleUp = nodegroup.ScaleUp{Balance: drawUpTo(1) == 1, Rounds: new(drawUpTo(3))}
	env.config.ScaleDown.MaxDrains = drawUpTo(5)
	env.config.EnforcePreferences = drawUpTo(3) == 3
	for i := range 1 + drawUpTo(4) {
		g := env.addGroup(fmt.Sprint("g", i), float64(int(2)<<drawUpTo(3)), zoneLabel, fmt.Sprint("z", drawUpTo(2)))
		if drawUpTo(2) == 2 {
			g.Zones = []string{"z0", "z1", "z2"}
		}
		for range drawUpTo(8) {
			if node := env.addNode(g); g.Zones != nil {
				node.Labels[zoneLabel] = g.Zones[drawUpTo(2)]
			}
		}
		g.MinSize, g.TargetSize, g.Revision = drawUpTo(1), g.TargetSize+drawUpTo(1), fmt.Sprint("v", 1+drawUpTo(1))
		g.MaxSize = g.TargetSize + 1 + drawUpTo(5)
	}
	// Shuffling the nodes before each app is scheduled scatters the pods.
	for i := range drawUpTo(12) {
		app := fmt.Sprint("app", i)
		rule := rapid.SampledFrom([]podOption{
			func(*corev1.Pod) {}, withHostAntiAffinity, withTopologySpread(zoneLabel), withTopologySpread(hostnameLabel),
			withNodeSelector("pool", "g0"), env.withClaim(zoneLabel, "z0"),
			withSoftSpread(zoneLabel), withPreferredAntiAffinity(hostnameLabel), withPreferredPools("g1"), withPreferredPodAffinity("app0"),
		}).Draw(t, "")
		env.addPods(1+drawUpTo(5), app, float64(1+drawUpTo(7))/4, rule)
		if drawUpTo(3) == 3 {
			env.addPDB(app, int32(drawUpTo(3)))
		}
		env.Nodes = rapid.Permutation(env.Nodes).Draw(t, "")
		if drawUpTo(7) < 7 {
			env.scatterPendingPods()
		}
	}
	return env
}

// formatDecisions serializes plan and state for comparison.
func formatDecisions(t *rapid.T, plan *nodegroup.Plan, state nodegroup.State) string {
	text, err := json.Marshal([]any{state, plan.Groups, plan.Kept, plan.Cancellations})
	require.NoError(t, err)
	placements := plan.Packing.Placements
	for _, shrink := range plan.Shrinks {
		for _, removal := range shrink.Nodes {
			text, placements = fmt.Append(text, removal.Node, shrink.Waits), slices.Concat(placements, removal.Moves)
		}
	}
	for _, placed := range placements {
		text = fmt.Appendln(text, placed.Pod.Name, placed.Node)
	}
	return string(text)
}

func TestPlan_IndependentOfInputOrderAndClusterReuse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		env := generateEnv(t)
		kept, err := binpack.NewCluster(env.Objects, binpack.ClusterConfig{})
		require.NoError(t, err)
		before, err := json.Marshal(env.buildObservation())
		require.NoError(t, err)
		for pass := range 3 {
			observation := env.buildObservation()
			observation.Now = env.now.Add(time.Duration(pass) * 11 * time.Minute)
			plan, next, err := env.newPlanner().Plan(background, observation, env.state)
			require.NoError(t, err)

			observation.Objects.Pods, observation.Objects.Nodes = rapid.Permutation(env.Pods).Draw(t, ""), rapid.Permutation(env.Nodes).Draw(t, "")
			observation.Groups = rapid.Permutation(observation.Groups).Draw(t, "")
			for _, observation.Cluster = range []*binpack.Cluster{nil, kept} {
				other, otherNext, err := env.newPlanner().Plan(background, observation, env.state)
				require.NoError(t, err)
				require.Equal(t, formatDecisions(t, plan, next), formatDecisions(t, other, otherNext))
			}
			env.state = next
		}
		after, err := json.Marshal(env.buildObservation())
		require.NoError(t, err)
		require.Equal(t, before, after)
	})
}

// Each move is checked with Fits on a separate cluster.
func TestPlan_ShrinksAreValid(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		env := generateEnv(t)
		env.config.Disruption.Drift = false
		env.Pods = slices.DeleteFunc(env.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
		for _, g := range env.groups {
			g.TargetSize = len(g.Instances)
		}
		plan := env.runPass()
		require.Len(t, env.Nodes, len(plan.Kept)+len(plan.removableNodes()))
		cluster, err := binpack.NewCluster(env.Objects, binpack.ClusterConfig{})
		require.NoError(t, err)
		evicted := map[string]int32{}
		for _, shrink := range plan.Shrinks {
			require.Positive(t, shrink.Saving)
			require.NoError(t, cluster.Apply(&binpack.Packing{NewNodes: shrink.NewNodes}))
			for _, added := range shrink.NewNodes {
				g := env.findGroup(added.Offer)
				g.MaxSize--
				require.GreaterOrEqual(t, g.MaxSize, len(g.Instances))
			}
			for _, removal := range shrink.Nodes {
				g := env.findGroup(removal.Group)
				g.TargetSize--
				require.GreaterOrEqual(t, g.TargetSize, g.MinSize)
				evictedBefore := maps.Clone(evicted)
				domainsBefore := listSpreadDomains(cluster)
				replayRemoval(t, cluster, removal, evicted)
				for app, domains := range listSpreadDomains(cluster) {
					require.GreaterOrEqual(t, len(domains), min(2, len(domainsBefore[app])), "domains of %s", app)
				}
				// A drain needs one allowed eviction from each of its PDBs, after those of the earlier drains.
				for _, budget := range env.pdbs {
					if app := budget.Spec.Selector.MatchLabels["app"]; evicted[app] > evictedBefore[app] {
						require.Less(t, evictedBefore[app], budget.Status.DisruptionsAllowed)
					}
				}
			}
		}
	})
}

// listSpreadDomains returns the domains of each app that has a spread constraint or an anti-affinity.
func listSpreadDomains(cluster *binpack.Cluster) map[string]map[string]bool {
	domainsByApp := map[string]map[string]bool{}
	for node := range cluster.Nodes() {
		for pod := range node.Pods() {
			topologyKey := hostnameLabel
			if constraints := pod.Spec.TopologySpreadConstraints; len(constraints) > 0 {
				topologyKey = constraints[0].TopologyKey
			} else if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
				continue
			}
			app := pod.Labels["app"]
			if domainsByApp[app] == nil {
				domainsByApp[app] = map[string]bool{}
			}
			domainsByApp[app][node.Node().Labels[topologyKey]] = true
		}
	}
	return domainsByApp
}

func replayRemoval(t *rapid.T, cluster *binpack.Cluster, removal nodegroup.NodeToRemove, evicted map[string]int32) {
	view, _ := cluster.Node(removal.Node)
	cordoned := view.Node().DeepCopy()
	cordoned.Spec.Unschedulable = true
	require.NoError(t, cluster.AddNode(cordoned))
	for _, move := range removal.Moves {
		require.Equal(t, removal.Node, move.Pod.Spec.NodeName, "a pod moves once")
		cluster.RemovePod(move.Pod)
		evicted[move.Pod.Labels["app"]]++
	}
	require.Empty(t, slices.Collect(view.Pods()))
	for _, move := range removal.Moves {
		successor := move.Pod.DeepCopy()
		successor.Spec.NodeName = ""
		result, err := cluster.Fits(successor, move.Node)
		require.NoError(t, err)
		require.True(t, result.OK(), "%s on %s: %s", move.Pod.Name, move.Node, result)
		require.NoError(t, cluster.Place(successor, move.Node))
	}
	cluster.RemoveNode(removal.Node)
}
