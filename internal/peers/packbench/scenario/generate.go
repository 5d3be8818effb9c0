package scenario

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/autoscale/autoscale/internal/cmdutil/groupfile"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// Names lists the scenarios with pending pods that Write makes. It also makes "shrink", which has none.
var Names = []string{"uniform", "services", "gpu", "spread", "busy", "distinct", "catalogue"}

type generator struct {
	*Source
	rng    *rand.Rand
	items  []runtime.Object
	groups []groupfile.Group
}

// Write draws a scenario into the folder dir. Scale 1 is 10,000 pods, or 1,000 nodes.
func (s *Source) Write(dir, name string, seed uint64, scale float64) error {
	g := &generator{Source: s, rng: rand.New(rand.NewPCG(seed, 0))}
	for _, set := range daemonSets() {
		g.items = append(g.items, set)
	}
	if err := g.draw(name, scale); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	list := metav1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	for _, item := range g.items {
		list.Items = append(list.Items, runtime.RawExtension{Object: item})
	}
	return errors.Join(writeJSON(filepath.Join(dir, clusterFile), list), writeJSON(filepath.Join(dir, groupsFile), g.groups))
}

func writeJSON[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}

func (g *generator) draw(name string, scale float64) error {
	pods := scaled(10_000, scale)
	switch name {
	case "uniform":
		g.offer(g.sizes(16, 16)[1:2], zones[0])
		for i := range pods {
			g.items = append(g.items, newPod("ReplicaSet", "web", i, request{milliCPU: 250, mib: 512}.podSpec(), ""))
		}
	case "services":
		g.offer(g.general, zones[0])
		g.pendingServices(pods, false)
	case "catalogue":
		g.offer(g.all, zones[0])
		g.pendingServices(pods, false)
	case "distinct":
		g.offer(g.general, zones[0])
		g.pendingDistinct(pods)
	case "gpu":
		g.pendingTrace(scale)
	case "spread":
		g.offer(g.sizes(4, 32), zones...)
		g.pendingServices(pods, true)
	case "busy":
		g.offer(g.sizes(4, 32), zones...)
		g.runningCluster(scaled(1_000, scale), 0.9)
		g.pendingServices(pods/5, true)
	case "shrink":
		g.offer(g.sizes(4, 32), zones...)
		g.runningCluster(scaled(1_000, scale), 0.4)
	default:
		return fmt.Errorf("unknown scenario %q: want one of %v", name, Names)
	}
	return nil
}

func scaled(n int, scale float64) int { return max(1, int(math.Round(float64(n)*scale))) }

func (g *generator) sizes(minCores, maxCores int) []instanceType {
	return sliceutil.Filter(g.general, func(t instanceType) bool { return t.cores >= minCores && t.cores <= maxCores })
}

func (g *generator) offer(types []instanceType, zones ...string) {
	for _, offered := range types {
		for _, zone := range zones {
			g.groups = append(g.groups, offered.group(zone))
		}
	}
}

// A service is one Deployment, with at most one of the three constraints.
type service struct {
	request
	app                string
	replicas           int
	spread, onePerNode bool
	family             string
}

func (g *generator) service(app string, constrained bool) service {
	milliCPU := pick(g.rng, 50, 100, 100, 100, 200, 250, 250, 500, 500, 750, 1000, 1000, 1500, 2000, 3000)
	mib := 64 * max(1, (milliCPU*pick(g.rng, 1, 2, 2, 3, 4, 4, 6, 8)+32)/64)
	s := service{request: request{milliCPU: milliCPU, mib: mib}, app: app, replicas: min(400, 1+int(math.Exp(2.6+1.2*g.rng.NormFloat64())))}
	switch share := g.rng.Float64(); {
	case !constrained:
	case share < 0.3:
		s.spread = true
	case share < 0.45:
		s.onePerNode, s.replicas = true, min(s.replicas, 60)
	case share < 0.55:
		s.family = pick(g.rng, g.general...).family
	}
	return s
}

func (s service) pod(index int, node string) *corev1.Pod {
	spec := s.podSpec()
	switch {
	case s.spread:
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: appSelector(s.app),
		}}
	case s.onePerNode:
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: appSelector(s.app)}},
		}}
	case s.family != "":
		spec.NodeSelector = map[string]string{familyLabel: s.family}
	}
	return newPod("ReplicaSet", s.app, index, spec, node)
}

func (g *generator) pendingServices(count int, constrained bool) {
	for count > 0 {
		s := g.service(fmt.Sprint("new", count), constrained)
		for i := range min(s.replicas, count) {
			g.items = append(g.items, s.pod(i, ""))
		}
		count -= s.replicas
	}
}

// pendingDistinct gives each pod requests that no other has, as a vertical autoscaler might.
func (g *generator) pendingDistinct(count int) {
	for seen := map[request]bool{}; len(seen) < count; {
		usual := g.service("", false)
		own := request{milliCPU: usual.milliCPU/2 + g.rng.IntN(usual.milliCPU), mib: usual.mib/2 + g.rng.IntN(usual.mib)}
		if !seen[own] {
			seen[own] = true
			g.items = append(g.items, newPod("ReplicaSet", fmt.Sprint("app", len(seen)), 0, own.podSpec(), ""))
		}
	}
}

// pendingTrace makes one Job for each distinct request, and leaves out those that no type holds.
func (g *generator) pendingTrace(scale float64) {
	types := slices.Concat(g.general, g.gpu)
	g.offer(types, zones[0])
	trace := g.trace(g.rng)
	for i := range scaled(len(trace), scale) {
		wanted := pick(g.rng, trace...)
		if scale == 1 {
			wanted = trace[i]
		}
		holds := func(t instanceType) bool {
			return wanted.within(t.room()) && (wanted.gpus > 0) == (t.allocatable.gpus > 0)
		}
		if slices.ContainsFunc(types, holds) {
			app := fmt.Sprintf("job-%d-%d-%d", wanted.milliCPU, wanted.mib, wanted.gpus)
			g.items = append(g.items, newPod("Job", app, i, wanted.podSpec(), ""))
		}
	}
}

type host struct {
	*corev1.Node
	free  request
	slots int
}

// runningCluster scatters services over new nodes, keeping their constraints, up to a share of the CPU.
func (g *generator) runningCluster(size int, fill float64) {
	types, sets := g.sizes(16, 32), daemonSets()
	hosts := make([]*host, size)
	budget := 0
	for i := range hosts {
		kind := types[i/len(zones)%len(types)]
		node := newNode(fmt.Sprint("node-", i), kind.group(zones[i%len(zones)]))
		hosts[i] = &host{Node: node, free: kind.room(), slots: kind.maxPods - len(sets)}
		budget += int(fill * float64(kind.room().milliCPU))
		g.items = append(g.items, node)
		for _, set := range sets {
			g.items = append(g.items, newPod("DaemonSet", set.Name, i, set.Spec.Template.Spec, node.Name))
		}
	}
	for number := 0; number < 3*size && budget > 0; number++ {
		s := g.service(fmt.Sprint("app", number), true)
		var used []*host
		for tries := 20 * s.replicas; tries > 0 && len(used) < s.replicas; tries-- {
			if h := pick(g.rng, hosts...); s.allows(h, used) {
				g.items = append(g.items, s.pod(len(used), h.Name))
				h.free, h.slots, used = h.free.minus(s.request), h.slots-1, append(used, h)
			}
		}
		if number%20 == 0 && len(used) > 0 {
			g.items = append(g.items, halfMayGo(fmt.Sprint("app", number), len(used)))
		}
		budget -= s.milliCPU * len(used)
	}
}

// allows reports whether the replica after those on used may run on h.
func (s service) allows(h *host, used []*host) bool {
	return s.within(h.free) && h.slots > 0 &&
		(s.family == "" || h.Labels[familyLabel] == s.family) &&
		(!s.spread || h.Labels[corev1.LabelTopologyZone] == zones[len(used)%len(zones)]) &&
		(!s.onePerNode || !slices.Contains(used, h))
}
