package vpa

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/pdb"
	"github.com/autoscale/autoscale/internal/validation"
)

// UpdateConfig tunes [PlanUpdates]. Its zero value means upstream's defaults.
type UpdateConfig struct {
	// Size must be what [Admit] is given.
	Size SizeConfig
	// A pod within its bounds is updated once it is MinAge old (default 12 hours)
	// and its [Priority.Change] reaches MinChange (default 0.1).
	MinAge    *time.Duration
	MinChange *float64
	// A pod is updated at once if a container ran out of memory within QuickOOM
	// of starting, and no longer ago than that. The default is 10 minutes.
	QuickOOM time.Duration
	// MinReplicas is the fewest live pods with which an owner is updated. The default is 2.
	MinReplicas int
	// EvictionTolerance is the fraction of an owner's pods that may be down, rounded
	// down; one may always go if all are running. A pod that is not ready counts
	// as down when a ready one would be evicted or restarted. The default is 0.5.
	EvictionTolerance *float64
	// SkipLimitsForInPlaceResize exempts resizes that restart no container from MinReplicas and EvictionTolerance.
	SkipLimitsForInPlaceResize bool
	// MaxUpdates limits the updates in one plan. Zero means no limit.
	MaxUpdates int
	// A resize is given up after being deferred for DeferredTimeout (default 5
	// minutes), or in progress for InProgressTimeout (default an hour).
	DeferredTimeout, InProgressTimeout time.Duration
}

// A Plan says what to do with each of a workload's pods.
type Plan struct {
	// Updates are in the order in which to carry them out. All together stay within the budgets.
	Updates []Update
	// Kept has the other pods, in order of name.
	Kept      []Kept
	Conflicts []Conflict
	// Refusals has those of the workload whose pods still exist. Add new ones to it, and pass it to the next plan.
	Refusals Refusals
}

// An Action is how a pod is updated.
type Action string

// The actions.
const (
	// Evict the pod; the webhook sizes its replacement.
	Evict Action = "Evict"
	// ResizeInPlace writes [Update.Resize] to the pod's resize subresource, and then its annotations.
	ResizeInPlace Action = "ResizeInPlace"
)

// An Update is one pod's change.
type Update struct {
	Pod    *corev1.Pod
	Action Action
	// Reason is why the pod is updated.
	Reason Reason
	// InPlaceBlockedBy is why an eviction replaces a resize, if it does.
	InPlaceBlockedBy Reason
	Priority         Priority
	Resize           Resize
}

// Kept is a pod that is left as it is.
type Kept struct {
	Pod    *corev1.Pod
	Reason Reason
}

type planner struct {
	now        time.Time
	workload   *Workload
	config     UpdateConfig
	policy     UpdatePolicy
	calculator *resourceCalculator
	owners     map[Owner]*replicaStats
	budgets    *pdb.Index
}

// A candidate is a pod, and why it qualifies for an update or does not.
type candidate struct {
	*podResources
	qualifies bool
	reason    Reason
	priority  Priority
}

// PlanUpdates decides which of a workload's pods to resize or evict, so that
// they get the recommendation in the autoscaler's status. No pod is disrupted
// unless one of its requests would change.
func PlanUpdates(now time.Time, workload Workload, config UpdateConfig) (Plan, error) {
	p, err := newPlanner(now, &workload, config)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Conflicts: Conflicts(workload.Autoscaler, workload.HPAs), Refusals: Refusals{Version: refusalsVersion}}
	var candidates []candidate
	for _, pod := range workload.Pods {
		if rejected, found := workload.Refusals.Pods[podKey(pod)]; found {
			plan.Refusals.set(pod, maps.Clone(rejected))
		}
		c, err := p.evaluatePod(pod)
		switch {
		case err != nil:
			return Plan{}, err
		case !c.qualifies:
			p.calculator.reusable = cmp.Or(c.podResources, p.calculator.reusable)
			plan.Kept = append(plan.Kept, Kept{pod, c.reason})
		default:
			candidates = append(candidates, c)
		}
	}
	if len(candidates) > 0 {
		p.budgets = indexBudgets(workload.Budgets, candidates)
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		if order := a.priority.compare(b.priority); order != 0 {
			return order
		}
		return comparePods(a.pod, b.pod)
	})
	for _, c := range candidates {
		if config.MaxUpdates > 0 && len(plan.Updates) == config.MaxUpdates {
			plan.Kept = append(plan.Kept, Kept{c.pod, ReasonMaxUpdates})
		} else if update, blocker := p.planUpdate(c); blocker != "" {
			plan.Kept = append(plan.Kept, Kept{c.pod, blocker})
		} else {
			plan.Updates = append(plan.Updates, update)
		}
	}
	slices.SortFunc(plan.Kept, func(a, b Kept) int { return comparePods(a.Pod, b.Pod) })
	return plan, nil
}

func comparePods(a, b *corev1.Pod) int {
	if order := strings.Compare(a.Name, b.Name); order != 0 {
		return order
	}
	return cmp.Compare(a.UID, b.UID)
}

func newPlanner(now time.Time, w *Workload, config UpdateConfig) (p *planner, err error) {
	if err := cmp.Or(config.Validate(), w.validate()); err != nil {
		return nil, err
	}
	p = &planner{now: now, workload: w, config: config}
	p.calculator, err = newResourceCalculator(w.Autoscaler, w.LimitRanges, config.Size)
	if err != nil {
		return nil, err
	}
	p.calculator.hpaMetrics = w.findHPAMetrics(now)
	p.policy = w.Autoscaler.Spec.updatePolicy()
	p.config.MinReplicas = cmp.Or(int(ptr.Deref(p.policy.MinReplicas, 0)), config.MinReplicas, 2)
	p.config.QuickOOM = cmp.Or(time.Duration(ptr.Deref(p.policy.EvictAfterOOMSeconds, 0))*time.Second, config.QuickOOM, 10*time.Minute)
	p.config.DeferredTimeout = cmp.Or(config.DeferredTimeout, 5*time.Minute)
	p.config.InProgressTimeout = cmp.Or(config.InProgressTimeout, time.Hour)
	p.countReplicas()
	return p, nil
}

// Validate returns an error that names the invalid fields, or nil. [PlanUpdates] calls it.
func (c *UpdateConfig) Validate() error {
	var checker validation.Checker
	checker.Add(withFieldPrefix("Size", c.Size.validate())...)
	checker.NonNegative(nil, "MinAge", ptr.Deref(c.MinAge, 0))
	checker.AtLeast(nil, "MinChange", ptr.Deref(c.MinChange, 0), 0)
	checker.NonNegative(nil, "QuickOOM", c.QuickOOM)
	checker.NonNegative(nil, "MinReplicas", c.MinReplicas)
	checker.InRange(nil, "EvictionTolerance", ptr.Deref(c.EvictionTolerance, 0), 0, 1)
	checker.NonNegative(nil, "MaxUpdates", c.MaxUpdates)
	checker.NonNegative(nil, "DeferredTimeout", c.DeferredTimeout)
	checker.NonNegative(nil, "InProgressTimeout", c.InProgressTimeout)
	return toError(withFieldPrefix("UpdateConfig", checker.Errors))
}

func (p *planner) evaluatePod(pod *corev1.Pod) (candidate, error) {
	if !isLive(pod) {
		return candidate{reason: ReasonNotRunning}, nil
	}
	s, err := p.calculator.readPod(pod)
	if err != nil {
		return candidate{}, err
	}
	s.ignoreUnobserved()
	if s.hasContainer(func(m *podContainer) bool { return s.hasBoostEnded(m, p.now) }) {
		s.endBoosts(p.now)
		err := s.iterateToFixedPoint()
		return candidate{s, true, ReasonBoostEnded, s.assessChange().Priority}, err
	}
	hasQuickOOM, boosting := s.hasQuickOOM(p.now, p.config.QuickOOM), s.holdBoosts()
	switch {
	case p.policy.UpdateMode == ModeOff || p.policy.UpdateMode == ModeInitial:
		return candidate{podResources: s, reason: ReasonUpdateMode}, nil
	case boosting && !hasQuickOOM: // a pod that keeps running out of memory never gets ready
		return candidate{podResources: s, reason: ReasonBoosting}, nil
	}
	if err := s.iterateToFixedPoint(); err != nil {
		return candidate{}, err
	}
	a := s.assessChange()
	reason, qualifies := p.findUpdateReason(s, a, hasQuickOOM)
	if qualifies && !s.meetsRequirements(p.policy.EvictionRequirements) {
		reason, qualifies = ReasonEvictionRequirement, false
	}
	return candidate{s, qualifies, reason, a.Priority}, nil
}

func (p *planner) findUpdateReason(s *podResources, a assessment, hasQuickOOM bool) (reason Reason, qualifies bool) {
	started := s.pod.Status.StartTime
	switch {
	case !a.changed:
		return s.findUnchangedReason(), false
	case a.outside:
		return ReasonOutsideBounds, true
	case hasQuickOOM && a.Change > 0:
		return ReasonQuickOOM, true
	case started != nil && p.now.Sub(started.Time) >= ptr.Deref(p.config.MinAge, 12*time.Hour) && a.Change >= ptr.Deref(p.config.MinChange, 0.1):
		return ReasonDrifted, true
	}
	return ReasonWithinBounds, false
}

func (s *podResources) findUnchangedReason() Reason {
	reason := ReasonNoRecommendation
	for i := range s.containers {
		for r := range resourceCount {
			switch size := &s.containers[i].resources[r].size; {
			case size.Reason == ReasonLimitRangeUnsatisfiable:
				return size.Reason
			case size.Reason == ReasonHorizontallyScaled:
				reason = size.Reason
			case size.Target > 0 && reason == ReasonNoRecommendation:
				reason = ReasonUpToDate
			}
		}
	}
	return reason
}

// planUpdate chooses a candidate's action and deducts it from the budgets, or returns why it has to wait.
func (p *planner) planUpdate(c candidate) (Update, Reason) {
	u := Update{Pod: c.pod, Action: ResizeInPlace, Reason: c.reason, Priority: c.priority}
	mayEvict := p.policy.UpdateMode != ModeInPlace && c.reason != ReasonBoostEnded
	switch {
	case mayEvict && p.policy.UpdateMode == ModeRecreate:
		u.Action = Evict
		if p.getResizeState(c.pod) == ReasonResizing {
			return Update{}, ReasonResizing
		}
	case c.pod.Status.Phase == corev1.PodPending:
		return Update{}, ReasonNotRunning
	default:
		u.Resize = c.buildResize()
		u.InPlaceBlockedBy = p.findInPlaceBlocker(c.podResources, u.Resize)
		if u.InPlaceBlockedBy != "" {
			if !mayEvict || u.InPlaceBlockedBy == ReasonResizing {
				return Update{}, u.InPlaceBlockedBy
			}
			u.Action = Evict
		}
	}
	if renewed := p.workload.WebhookRenewed; u.Action == Evict && !renewed.IsZero() && p.now.Sub(renewed) > time.Minute {
		return Update{}, ReasonWebhookStale
	}
	if blocker := p.consumeBudgets(&u, c.restartsContainer()); blocker != "" {
		return Update{}, blocker
	}
	// Most of the work is in the lists, so an eviction gets them only once it is sure.
	if u.Resize.Containers == nil {
		u.Resize = c.buildResize()
	}
	return u, ""
}
