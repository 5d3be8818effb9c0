package nodegroup

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/validation"
	"github.com/autoscale/autoscale/nodegroup/internal/backoff"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/disruption"
	"github.com/autoscale/autoscale/nodegroup/internal/drainability"
	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
	"github.com/autoscale/autoscale/nodegroup/internal/scaleup"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
)

// settings is a validated Config with all defaults filled in, divided by stage. The defaults are those
// that Config documents.
type settings struct {
	snapshot   binpack.ClusterConfig
	cluster    clusterstate.Settings
	simulation simulation.Settings
	scaleUp    scaleup.Settings
	disruption disruption.Settings
}

func resolveSettings(config Config) (settings, error) {
	r, root := &resolver{}, field.NewPath("Config")
	thresholds := r.resolveThresholds(root.Child("ScaleDown"), config.ScaleDown.Thresholds, clusterstate.Thresholds{
		Utilization: 0.5, GPUUtilization: 0.5, UnneededTime: 10 * time.Minute, UnreadyTime: 20 * time.Minute,
	})
	s := settings{
		snapshot:   config.Cluster,
		cluster:    r.resolveCluster(root, &config),
		simulation: r.resolveSimulation(root.Child("ScaleUp"), &config.ScaleUp),
		scaleUp:    r.resolveScaleUp(root.Child("ScaleUp"), &config.ScaleUp),
		disruption: r.resolveDisruption(root, &config),
	}
	s.simulation.EnforcePreferences = config.EnforcePreferences
	s.disruption.DefaultUnneededTime = thresholds.UnneededTime
	s.cluster.MaxCooldown = max(s.disruption.CooldownAfterScaleUp, s.disruption.CooldownAfterFailure)
	s.disruption.SchedulerPlacesPods = s.scaleUp.Rounds > 0

	groups := groupResolver{configs: maps.Clone(config.Groups), thresholds: thresholds, provisionTimeout: s.cluster.ProvisionTimeout}
	groups.validate(r, root)
	s.cluster.ResolveGroup = groups.resolve

	if err := r.Err(); err != nil {
		return settings{}, err
	}
	// Only binpack can validate its config.
	if _, err := binpack.NewCluster(binpack.Objects{}, config.Cluster); err != nil {
		return settings{}, err
	}
	return s, nil
}

// A resolver fills in defaults, and collects an error for each setting that is out of range.
type resolver struct {
	validation.Checker
}

// defaultIfNil returns *value, which must be non-negative, or defaultValue if value is nil.
func (r *resolver) defaultIfNil[T validation.Number](parent *field.Path, name string, value *T, defaultValue T) T {
	resolved := ptr.Deref(value, defaultValue)
	r.NonNegative(parent, name, resolved)
	return resolved
}

// defaultIfZero returns value, which must be non-negative, or defaultValue if value is zero.
func (r *resolver) defaultIfZero[T validation.Number](parent *field.Path, name string, value, defaultValue T) T {
	r.NonNegative(parent, name, value)
	return cmp.Or(value, defaultValue)
}

// resolveFraction returns *value, which must be from 0 to 1, or defaultValue if value is nil.
func (r *resolver) resolveFraction(parent *field.Path, name string, value *float64, defaultValue float64) float64 {
	resolved := ptr.Deref(value, defaultValue)
	r.InRange(parent, name, resolved, 0, 1)
	return resolved
}

func (r *resolver) resolveThresholds(path *field.Path, given Thresholds, defaults clusterstate.Thresholds) clusterstate.Thresholds {
	return clusterstate.Thresholds{
		Utilization:    r.resolveFraction(path, "Utilization", given.Utilization, defaults.Utilization),
		GPUUtilization: r.resolveFraction(path, "GPUUtilization", given.GPUUtilization, defaults.GPUUtilization),
		IgnoreDaemons:  ptr.Deref(given.IgnoreDaemons, defaults.IgnoreDaemons),
		UnneededTime:   r.defaultIfNil(path, "Unneeded", given.Unneeded, defaults.UnneededTime),
		UnreadyTime:    r.defaultIfNil(path, "Unready", given.Unready, defaults.UnreadyTime),
	}
}

func (r *resolver) resolveCluster(root *field.Path, config *Config) clusterstate.Settings {
	health, healthPath := &config.Health, root.Child("Health")
	if i := slices.Index(health.StartupTaints, ""); i >= 0 {
		r.Add(field.Invalid(healthPath.Child("StartupTaints").Index(i), "", "an empty prefix would match every taint"))
	}
	limits, limitsPath := &config.Limits, root.Child("Limits")
	return clusterstate.Settings{
		Backoff:            r.resolveBackoff(root.Child("ScaleUp"), &config.ScaleUp),
		MaxUnreadyFraction: r.resolveFraction(healthPath, "MaxUnready", health.MaxUnready, 0.45),
		OKUnreadyCount:     r.defaultIfNil(healthPath, "OKUnready", health.OKUnready, 3),
		ProvisionTimeout:   r.defaultIfZero(healthPath, "ProvisionTimeout", health.ProvisionTimeout, 15*time.Minute),
		StartupTimeout:     r.defaultIfZero(healthPath, "StartupTimeout", health.StartupTimeout, 15*time.Minute),
		StartupTaints:      slices.Concat(health.StartupTaints, nodetemplate.WellKnownStartupTaints()),
		MaxLimits:          r.resolveMaxLimits(limitsPath, limits),
		MinLimits:          listLimits(limits.Min),
		MaxCreatedGroups:   r.defaultIfNil(limitsPath, "MaxCreatedGroups", limits.MaxCreatedGroups, 15),
	}
}

func (r *resolver) resolveBackoff(path *field.Path, config *ScaleUp) backoff.Policy {
	initial := r.defaultIfZero(path, "Backoff", config.Backoff, 5*time.Minute)
	policy := backoff.Policy{
		Initial:    initial,
		Max:        r.defaultIfZero(path, "MaxBackoff", config.MaxBackoff, max(initial, 30*time.Minute)),
		ResetAfter: r.defaultIfZero(path, "BackoffReset", config.BackoffReset, 3*time.Hour),
	}
	r.AtLeast(path, "MaxBackoff", policy.Max, policy.Initial)
	return policy
}

func (r *resolver) resolveMaxLimits(path *field.Path, config *Limits) []clusterstate.Limit {
	limits := listLimits(config.Max)
	for _, limit := range limits {
		if maximum := config.Max[limit.Resource]; maximum.Sign() < 0 || maximum.Cmp(config.Min[limit.Resource]) < 0 {
			r.Add(field.Invalid(path.Child("Max").Key(string(limit.Resource)), maximum.String(), "must be non-negative and at least Limits.Min"))
		}
	}
	if config.MaxNodes != nil {
		r.NonNegative(path, "MaxNodes", *config.MaxNodes)
		limits = append(limits, clusterstate.Limit{Resource: clusterstate.ResourceNodes, Amount: int64(*config.MaxNodes)})
	}
	return limits
}

// listLimits returns the limits of list, sorted by resource.
func listLimits(list corev1.ResourceList) (limits []clusterstate.Limit) {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		limits = append(limits, clusterstate.Limit{Resource: name, Amount: kubeobj.Units(name, list[name])})
	}
	return limits
}

func (r *resolver) resolveSimulation(path *field.Path, config *ScaleUp) simulation.Settings {
	return simulation.Settings{
		MinPriority: ptr.Deref(config.MinPriority, -10),
		Gang:        config.Gang,
		Effort:      r.defaultIfZero(path, "Effort", config.Effort, 1),
	}
}

func (r *resolver) resolveScaleUp(path *field.Path, config *ScaleUp) scaleup.Settings {
	for i, buffer := range config.Buffers {
		bufferPath := path.Child("Buffers").Index(i)
		if buffer.Pod == nil {
			r.Add(field.Required(bufferPath.Child("Pod"), ""))
		}
		r.InRange(bufferPath, "Replicas", buffer.Replicas, 0, binpack.MaxPods)
	}
	return scaleup.Settings{
		Expander:            config.Expander,
		PodDelay:            r.defaultIfZero(path, "PodDelay", config.PodDelay, 0),
		BatchWindow:         r.defaultIfNil(path, "BatchWindow", config.BatchWindow, 2*time.Second),
		IncludeUnmarkedPods: config.Untried,
		Balance:             config.Balance,
		BalanceIgnores:      slices.Clone(config.BalanceIgnores),
		EnforceMinSize:      config.ToMinimum,
		Buffers:             convertEach(config.Buffers, func(buffer Buffer) scaleup.Buffer { return scaleup.Buffer(buffer) }),
		Rounds:              r.defaultIfNil(path, "Rounds", config.Rounds, 3),
	}
}

func (r *resolver) resolveDisruption(root *field.Path, config *Config) disruption.Settings {
	scaleDown, scaleDownPath := &config.ScaleDown, root.Child("ScaleDown")
	methods, methodsPath := &config.Disruption, root.Child("Disruption")
	return disruption.Settings{
		Rules: drainability.Rules{
			EvictSystemPods: scaleDown.EvictSystemPods, EvictLocalData: scaleDown.EvictLocalData, EvictCustomControlled: scaleDown.EvictCustomControlled,
		},
		ScaleDownDisabled:    scaleDown.Disabled,
		CooldownAfterScaleUp: r.defaultIfNil(scaleDownPath, "AfterGrowth", scaleDown.AfterGrowth, 10*time.Minute),
		CooldownAfterFailure: r.defaultIfNil(scaleDownPath, "AfterFailure", scaleDown.AfterFailure, 3*time.Minute),
		MaxRemovals:          r.defaultIfZero(scaleDownPath, "MaxRemovals", scaleDown.MaxRemovals, max(10, scaleDown.MaxDrains)),
		MaxDrains:            r.defaultIfZero(scaleDownPath, "MaxDrains", scaleDown.MaxDrains, 1),
		Consolidate:          methods.Consolidate,
		MinSaving:            r.resolveFraction(methodsPath, "MinSaving", methods.MinSaving, 0.1),
		MoveCost:             r.defaultIfNil(methodsPath, "MoveCost", methods.MoveCost, 0.05),
		Drift:                methods.Drift,
		ExpireAfter:          r.defaultIfZero(methodsPath, "ExpireAfter", methods.ExpireAfter, 0),
		RepairAfter:          r.defaultIfZero(methodsPath, "RepairAfter", methods.RepairAfter, 0),
		BudgetFraction:       r.resolveFraction(methodsPath, "Budget", methods.Budget, 0.1),
	}
}
