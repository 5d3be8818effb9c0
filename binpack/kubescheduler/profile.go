package kubescheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// profile calls the default profile's Filter and Score plugins instead of the framework, which
// runs all of them on every node for every pod. Where a plugin reads only a part of the pod and
// one node, its result is cached for pods that are equal in that part.
type profile struct {
	filters filters
	scorers []scorer

	order          []*host
	allNodeIndexes []int
	hasImages      bool
	cache          map[cacheKey][]cachedResult

	// Scratch space.
	nodes  []fwk.NodeInfo
	scores fwk.NodeScoreList
	totals []int64
}

// inputScope says how much a plugin reads.
type inputScope int

const (
	wholeCluster inputScope = iota
	nodeObject              // the pod's selectors and tolerations, and the Node object
	nodeAndPods             // the pod's requests and ports, and the node with its pods
)

func findInputScope(plugin string) inputScope {
	switch plugin {
	case names.NodeName, names.NodeUnschedulable, names.TaintToleration, names.NodeAffinity:
		return nodeObject
	case names.NodePorts, names.NodeResourcesFit, names.NodeResourcesBalancedAllocation:
		return nodeAndPods
	default:
		return wholeCluster
	}
}

// keys encode what each inputScope covers of a pod.
type keys [nodeAndPods + 1]string

func computeKeys(pod *corev1.Pod) (keys, error) {
	where := corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations}
	if pod.Spec.Affinity != nil && pod.Spec.Affinity.NodeAffinity != nil {
		where.Affinity = &corev1.Affinity{NodeAffinity: pod.Spec.Affinity.NodeAffinity}
	}
	needs := func(containers []corev1.Container) (reduced []corev1.Container) {
		for _, c := range containers {
			reduced = append(reduced, corev1.Container{Resources: c.Resources, Ports: c.Ports, RestartPolicy: c.RestartPolicy})
		}
		return reduced
	}
	what := corev1.PodSpec{
		Containers: needs(pod.Spec.Containers), InitContainers: needs(pod.Spec.InitContainers),
		Resources: pod.Spec.Resources, Overhead: pod.Spec.Overhead,
	}
	if len(pod.Status.ContainerStatuses)+len(pod.Status.InitContainerStatuses) > 0 || pod.Status.Resources != nil {
		what.Hostname = podName(pod) // a pod that has run may be in mid-resize, and shares nothing
	}
	whereKey, whereErr := where.Marshal()
	whatKey, whatErr := what.Marshal()
	return keys{nodeObject: string(whereKey), nodeAndPods: string(whatKey)}, errors.Join(whereErr, whatErr)
}

type cacheKey struct {
	plugin, key string
	score       bool
}

// cachedResult is a plugin's result for one node. It is valid while the node has fewer than expiryPodCount pods.
type cachedResult struct{ expiryPodCount, value int32 }

const (
	noExpiry = 1<<31 - 1
	// maxCachedResults bounds the memory at 64 MB.
	maxCachedResults = 1 << 23
)

func (r inputScope) expiryPodCount(h *host) int32 {
	if r == nodeObject {
		return noExpiry
	}
	return int32(len(h.info.Pods)) + 1
}

func (a cachedResult) isValid(h *host) bool { return len(h.info.Pods) < int(a.expiryPodCount) }

type filter struct {
	plugin        fwk.FilterPlugin
	inputScope    inputScope
	cachedResults []cachedResult // for the current pod, by the node's index
}

type filters []filter

type scorer struct {
	plugin fwk.ScorePlugin
	weight int64
}

func newProfile(r *runner) (*profile, error) {
	defaults, err := latest.Default()
	if err != nil {
		return nil, fmt.Errorf("reading kube-scheduler's defaults: %w", err)
	}
	p, inTree := &profile{}, plugins.NewInTreeRegistry()
	for _, enabled := range defaults.Profiles[0].Plugins.MultiPoint.Enabled {
		var built fwk.Plugin
		if i := slices.IndexFunc(r.plugins, func(p fwk.Plugin) bool { return p.Name() == enabled.Name }); i >= 0 {
			built = r.plugins[i]
		} else if enabled.Name == names.NodeResourcesBalancedAllocation || enabled.Name == names.ImageLocality { // they only score
			built, err = inTree[enabled.Name](r.ctx, defaultArgs(defaults, enabled.Name), r.framework)
			if err != nil {
				return nil, fmt.Errorf("building %s: %w", enabled.Name, err)
			}
		}
		if plugin, ok := built.(fwk.FilterPlugin); ok {
			p.filters = append(p.filters, filter{plugin: plugin, inputScope: findInputScope(enabled.Name)})
		}
		if plugin, ok := built.(fwk.ScorePlugin); ok {
			p.scorers = append(p.scorers, scorer{plugin, int64(max(1, enabled.Weight))})
		}
	}
	return p, nil
}

// reset clears the cache, and tells the nodes how common their images are, as the scheduler's cache does.
func (p *profile) reset(order []*host) {
	p.order, p.allNodeIndexes, p.cache = order, make([]int, len(order)), map[cacheKey][]cachedResult{}
	images := map[string]*fwk.ImageStateSummary{}
	for index, h := range order {
		p.allNodeIndexes[index] = index
		h.info.ImageStates = map[string]*fwk.ImageStateSummary{}
		for _, image := range h.info.Node().Status.Images {
			for _, name := range image.Names {
				if images[name] == nil {
					images[name] = &fwk.ImageStateSummary{Size: image.SizeBytes}
				}
				if h.info.ImageStates[name] == nil {
					h.info.ImageStates[name] = images[name]
					images[name].NumNodes++
				}
			}
		}
	}
	p.hasImages = len(images) > 0
}

// findCachedResults returns the results of plugin for the pod with keys k, by node index, or nil if they cannot be cached.
func (p *profile) findCachedResults(plugin string, k keys, score bool) []cachedResult {
	r := findInputScope(plugin)
	if r == wholeCluster {
		return nil
	}
	q := cacheKey{plugin, k[r], score}
	if p.cache[q] == nil {
		if len(p.cache)*len(p.order) > maxCachedResults {
			clear(p.cache)
		}
		p.cache[q] = make([]cachedResult, len(p.order))
	}
	return p.cache[q]
}

// filtersFor returns the filters that PreFilter has not skipped.
func (p *profile) filtersFor(c *cycle, k keys) filters {
	active := make(filters, 0, len(p.filters))
	for _, f := range p.filters {
		if name := f.plugin.Name(); !c.state.GetSkipFilterPlugins().Has(name) {
			f.cachedResults = p.findCachedResults(name, k, false)
			active = append(active, f)
		}
	}
	return active
}

func (fs filters) accept(ctx context.Context, c *cycle, h *host, index int) bool {
	for i := range fs {
		f := &fs[i]
		if f.cachedResults == nil {
			if !f.plugin.Filter(ctx, c.state, c.pod, h.info).IsSuccess() {
				return false
			}
			continue
		}
		a := &f.cachedResults[index]
		if !a.isValid(h) {
			*a = cachedResult{expiryPodCount: noExpiry} // no pod is removed, so a rejection stays valid
			if f.plugin.Filter(ctx, c.state, c.pod, h.info).IsSuccess() {
				*a = cachedResult{f.inputScope.expiryPodCount(h), 1}
			}
		}
		if a.value == 0 {
			return false
		}
	}
	// The node must accept the pod both without its nominated pods and with them.
	return len(h.nominatedPods) == 0 || c.runFilters(ctx, h).IsSuccess()
}

// findHighestScoring returns the feasible nodes with the highest total score, or none if a plugin fails.
func (p *profile) findHighestScoring(ctx context.Context, c *cycle, k keys, feasible []int) (best []*host) {
	p.nodes, p.scores, p.totals = p.nodes[:0], p.scores[:0], p.totals[:0]
	for _, index := range feasible {
		h := p.order[index]
		p.nodes, p.scores, p.totals = append(p.nodes, h.info), append(p.scores, fwk.NodeScore{Name: h.name()}), append(p.totals, 0)
	}
	for _, s := range p.scorers {
		if len(feasible) < 2 || s.plugin.Name() == names.ImageLocality && !p.hasImages {
			continue
		}
		switch status := p.score(ctx, c, s.plugin, k, feasible); {
		case status.IsSkip():
		case !status.IsSuccess():
			return nil
		default:
			for i := range p.scores {
				p.totals[i] += s.weight * p.scores[i].Score
			}
		}
	}
	var top int64
	for i, total := range p.totals {
		if total > top {
			top, best = total, best[:0]
		}
		if total == top {
			best = append(best, p.order[feasible[i]])
		}
	}
	return best
}

// score leaves one plugin's normalized scores in p.scores.
func (p *profile) score(ctx context.Context, c *cycle, plugin fwk.ScorePlugin, k keys, feasible []int) *fwk.Status {
	if pre, ok := plugin.(fwk.PreScorePlugin); ok {
		if status := pre.PreScore(ctx, c.state, c.pod, p.nodes); !status.IsSuccess() {
			return status
		}
	}
	cachedResults, r := p.findCachedResults(plugin.Name(), k, true), findInputScope(plugin.Name())
	for i, index := range feasible {
		h := p.order[index]
		if cachedResults != nil && cachedResults[index].isValid(h) {
			p.scores[i].Score = int64(cachedResults[index].value)
			continue
		}
		score, status := plugin.Score(ctx, c.state, c.pod, h.info)
		if !status.IsSuccess() {
			return status
		}
		p.scores[i].Score = score
		if cachedResults != nil {
			cachedResults[index] = cachedResult{r.expiryPodCount(h), int32(score)}
		}
	}
	if extensions := plugin.ScoreExtensions(); extensions != nil {
		return extensions.NormalizeScore(ctx, c.state, c.pod, p.scores)
	}
	return nil
}
