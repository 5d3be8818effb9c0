package nodegroup_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/expander"
)

// newMultiTenantCluster returns a cluster with a group for each two nodes, up to 500. Each app has a PDB
// and one of 300 namespaces, and a quarter are StatefulSets with zonal claims.
func newMultiTenantCluster(b *testing.B, nodes int, utilization float64, pending int) *testEnv {
	env, random := newTestEnv(b), rand.New(rand.NewPCG(1, 2))
	for i := range min(500, nodes/2) {
		*env.addGroup(fmt.Sprint("g", i), float64(8+4*random.IntN(7)), zoneLabel, fmt.Sprint("z", i%3)).HourlyPrice *= 1 + random.Float64()/4
	}
	free, coresToBind := map[*corev1.Node]float64{}, 0.0
	for i := range nodes {
		node := env.addNode(env.groups[i%len(env.groups)])
		free[node] = node.Status.Allocatable.Cpu().AsApproximateFloat64()
		coresToBind += utilization * free[node]
	}
	for number := 0; coresToBind > 0 || pending > 0; number++ {
		app, namespace, cores := fmt.Sprint("app", number), fmt.Sprint("team", number%300), float64(1+random.IntN(12))/8
		env.addPDB(app, 3).Namespace = namespace
		for range 1 + random.IntN(12) {
			pod, node := env.addPod(app, cores), env.Nodes[random.IntN(nodes)]
			pod.Namespace = namespace
			if number%4 == 0 {
				withOwner("apps/v1", "StatefulSet")(pod)
				env.withClaim(zoneLabel, node.Labels[zoneLabel])(pod)
				env.PersistentVolumeClaims[len(env.PersistentVolumeClaims)-1].Namespace = namespace
			}
			switch {
			case coresToBind <= 0:
				pending--
				pod.Spec.Containers[0].Resources.Requests = newResources(cores + 6)
			case free[node] < cores:
				env.Pods = env.Pods[:len(env.Pods)-1]
			default:
				bindPod(pod, node.Name)
				free[node], coresToBind = free[node]-cores, coresToBind-cores
			}
		}
	}
	return env
}

// addAntiAffinity keeps each app's pods apart, and off the nodes of three other apps of its team.
func addAntiAffinity(env *testEnv) {
	for _, pod := range env.Pods {
		var number int
		_, err := fmt.Sscanf(pod.Labels["app"], "app%d", &number)
		require.NoError(env.t, err)
		withHostAntiAffinity(pod)
		terms := &pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		for other := range 3 {
			*terms = append(*terms, corev1.PodAffinityTerm{TopologyKey: hostnameLabel, LabelSelector: newAppSelector(fmt.Sprint("app", number+300*(other+1)))})
		}
	}
}

// expireUnneededTimers makes all nodes that can be consolidated unneeded for long enough.
func expireUnneededTimers(env *testEnv) {
	env.config.Disruption.Consolidate = true
	env.runPass()
	env.now = env.now.Add(time.Hour)
}

func expireTimersForParallelDrains(env *testEnv) {
	env.config.ScaleDown.MaxDrains = len(env.Nodes) / 10
	expireUnneededTimers(env)
}

// startDrains starts to drain a tenth of the nodes.
func startDrains(env *testEnv) {
	expireTimersForParallelDrains(env)
	env.runPass()
	env.advanceRemovals(nodegroup.RemovalEvicting)
	require.Greater(env.t, len(env.state.Removals), len(env.Nodes)/20)
}

// cordonAllNodes leaves no existing node for a pending pod.
func cordonAllNodes(env *testEnv) {
	for _, node := range env.Nodes {
		node.Spec.Unschedulable = true
	}
}

// BenchmarkPlan reports each pass as a multiple of the time that it takes to build the cluster.
func BenchmarkPlan(b *testing.B) {
	for _, test := range []struct {
		name                 string
		utilization, pending float64
		change               func(*testEnv)
	}{
		{"steady", 0.9, 0, func(env *testEnv) { env.config.ScaleDown.Utilization = new(0.2) }},
		{"shrink", 0.4, 0, func(*testEnv) {}},
		{"shrink-affinity", 0.4, 0, addAntiAffinity},
		{"start", 0.4, 0, expireUnneededTimers},
		{"start-many", 0.4, 0, expireTimersForParallelDrains},
		{"draining", 0.4, 0, startDrains},
		{"consolidate-full", 0.93, 0, func(env *testEnv) { env.config.Disruption.Consolidate = true }},
		{"drift", 0.8, 0, func(env *testEnv) { env.config.Disruption.ExpireAfter = time.Hour }},
		{"grow", 0.9, 0.5, func(*testEnv) {}},
		{"grow-affinity", 0.9, 0.5, addAntiAffinity},
		{"grow-balance", 0.9, 0.5, func(env *testEnv) { cordonAllNodes(env); env.config.ScaleUp.Balance = true }},
		{"grow-expander", 0.9, 0.5, func(env *testEnv) {
			cordonAllNodes(env)
			env.config.ScaleUp.Expander, env.config.Limits.MaxNodes = expander.LeastWaste, new(10_000)
		}},
	} {
		for _, nodes := range []int{100, 1000, 5000} {
			b.Run(fmt.Sprint(test.name, "/", nodes), func(b *testing.B) {
				env := newMultiTenantCluster(b, nodes, test.utilization, int(test.pending*float64(nodes)))
				test.change(env)
				planner, observation := env.newPlanner(), env.buildObservation()
				var buildTime time.Duration
				for b.Loop() {
					_, _, err := planner.Plan(background, observation, env.state)
					require.NoError(b, err)
					b.StopTimer()
					start := time.Now()
					_, err = binpack.NewCluster(observation.Objects, binpack.ClusterConfig{})
					buildTime += time.Since(start)
					require.NoError(b, err)
					b.StartTimer()
				}
				b.ReportMetric(float64(b.Elapsed())/float64(buildTime), "x-NewCluster")
			})
		}
	}
}

// BenchmarkStages times the other entry points on 5,000 nodes, of which 500 are being removed.
func BenchmarkStages(b *testing.B) {
	scalingDown, scalingUp := newMultiTenantCluster(b, 5000, 0.4, 0), newMultiTenantCluster(b, 5000, 0.9, 2500)
	startDrains(scalingDown)
	cordonAllNodes(scalingUp)
	planner, observation := scalingUp.newPlanner(), scalingUp.buildObservation()
	saved, err := json.Marshal(scalingDown.state)
	require.NoError(b, err)
	removal := scalingDown.state.Removals[len(scalingDown.state.Removals)-1]
	node := scalingDown.Nodes[slices.IndexFunc(scalingDown.Nodes, func(n *corev1.Node) bool { return n.Name == removal.Node })]
	pods := sliceutil.Filter(scalingDown.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node.Name })
	for _, stage := range []struct {
		name string
		run  func() (any, error)
	}{
		{"New", func() (any, error) { return nodegroup.New(nodegroup.Config{}) }},
		{"Offers", func() (any, error) { return planner.Offers(background, observation, nodegroup.State{}) }},
		{"Options", func() (any, error) { return planner.Options(background, observation, nodegroup.State{}) }},
		{"EvaluateDrain", func() (any, error) {
			return planner.EvaluateDrain(scalingDown.now, removal, node, pods, scalingDown.pdbs)
		}},
		{"Clone", func() (any, error) { return scalingDown.state.Clone(), nil }},
		{"Marshal", func() (any, error) { return json.Marshal(scalingDown.state) }},
		{"Unmarshal", func() (any, error) { return nil, json.Unmarshal(saved, new(nodegroup.State)) }},
		{"Unmarshal-untyped", func() (any, error) { return nil, json.Unmarshal(saved, new(any)) }},
		{"Cause", func() (any, error) {
			return nodegroup.Cause{Reason: nodegroup.ReasonUtilized, Subject: "cpu"}.String(), nil
		}},
	} {
		b.Run(stage.name, func(b *testing.B) {
			for b.Loop() {
				if _, err := stage.run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
