package nodegroup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
)

// A groupResolver computes the settings of a group. Its GroupConfig takes precedence over the provider's
// options, and those over the defaults in thresholds and provisionTimeout.
type groupResolver struct {
	configs          map[string]GroupConfig
	thresholds       clusterstate.Thresholds
	provisionTimeout time.Duration
}

// validate adds an error to r for each invalid setting in configs.
func (g groupResolver) validate(r *resolver, root *field.Path) {
	for _, id := range slices.Sorted(maps.Keys(g.configs)) {
		config, path := g.configs[id], root.Child(fmt.Sprintf("Groups[%q]", id))
		r.resolveThresholds(path, config.Thresholds, g.thresholds)
		if i := slices.Index(config.ResourceSlices, nil); i >= 0 {
			r.Add(field.Required(path.Child("ResourceSlices").Index(i), "must not be nil"))
		}
		if config.Upgrade == nil {
			continue
		}
		limits, upgradePath := config.Upgrade.resolveLimits(nil), path.Child("Upgrade")
		r.NonNegative(upgradePath, "MaxSurge", limits.MaxSurge)
		r.NonNegative(upgradePath, "MaxUnavailable", limits.MaxUnavailable)
		if limits == (cloud.Surge{}) {
			r.Invalid(upgradePath, "MaxSurge", limits.MaxSurge, "must be positive if MaxUnavailable is 0")
		}
	}
}

// resolve implements clusterstate.Settings.ResolveGroup. The option names are Cluster Autoscaler's.
func (g groupResolver) resolve(group *cloud.Group) (clusterstate.GroupSettings, error) {
	resolved := clusterstate.GroupSettings{Thresholds: g.thresholds, ProvisionTimeout: g.provisionTimeout}
	if _, hasConfig := g.configs[group.ID]; !hasConfig && len(group.Options) == 0 {
		return resolved, nil
	}
	config, options := g.configs[group.ID], group.Options
	parseFloat := func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }
	var zeroOrMaxNodeScaling *bool
	var provisionTimeout *time.Duration
	parseErr := errors.Join(
		parseOption(options, "scaledownutilizationthreshold", parseFloat, &config.Utilization),
		parseOption(options, "scaledowngpuutilizationthreshold", parseFloat, &config.GPUUtilization),
		parseOption(options, "scaledownunneededtime", time.ParseDuration, &config.Unneeded),
		parseOption(options, "scaledownunreadytime", time.ParseDuration, &config.Unready),
		parseOption(options, "ignoredaemonsetsutilization", strconv.ParseBool, &config.IgnoreDaemons),
		parseOption(options, "zeroormaxnodescaling", strconv.ParseBool, &zeroOrMaxNodeScaling),
		parseOption(options, "maxnodeprovisiontime", time.ParseDuration, &provisionTimeout),
	)

	r := &resolver{}
	resolved.Thresholds = r.resolveThresholds(field.NewPath("options"), config.Thresholds, g.thresholds)
	resolved.ZeroOrMaxNodeScaling = config.ZeroOrMaxNodeScaling || ptr.Deref(zeroOrMaxNodeScaling, false)
	resolved.PreferTemplate = config.PreferTemplate
	resolved.ResourceSlices = config.ResourceSlices
	if provisionTimeout != nil && *provisionTimeout > 0 {
		resolved.ProvisionTimeout = *provisionTimeout
	}
	if config.Upgrade != nil {
		resolved.Upgrade, resolved.UpgradeLimits = true, config.Upgrade.resolveLimits(group.Surge)
	}
	return resolved, cmp.Or(parseErr, r.Err())
}

// parseOption sets *setting to the parsed option with name, if that exists and *setting is nil.
func parseOption[T any](options map[string]string, name string, parse func(string) (T, error), setting **T) error {
	text, found := options[name]
	if !found || *setting != nil {
		return nil
	}
	value, err := parse(text)
	if err != nil {
		return fmt.Errorf("option %s: %w", name, err)
	}
	*setting = &value
	return nil
}

// resolveLimits fills in nil fields from providerLimits, or with the defaults if that is nil too.
func (u *Upgrade) resolveLimits(providerLimits *cloud.Surge) cloud.Surge {
	defaults := ptr.Deref(providerLimits, cloud.Surge{MaxSurge: 1})
	return cloud.Surge{MaxSurge: ptr.Deref(u.MaxSurge, defaults.MaxSurge), MaxUnavailable: ptr.Deref(u.MaxUnavailable, defaults.MaxUnavailable)}
}
