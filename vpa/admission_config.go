package vpa

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/internal/validation"
)

// SizeConfig tunes how a recommendation becomes a pod's resources, in ways that
// an [Autoscaler] cannot express. Give the same one to [Admit] and
// [PlanUpdates]. Its zero value means upstream's behavior.
type SizeConfig struct {
	// Containers holds rules by container name. Those of [AnyContainer] serve
	// the containers that have none, and pod-level resources.
	Containers map[string]ContainerRules
	// MaxBoostMillicores caps a startup boost. Zero means no cap.
	MaxBoostMillicores int64
}

// ContainerRules are the rules for one container.
type ContainerRules struct {
	CPU, Memory ResourceRules
	// MemoryPerCore, in bytes, keeps the two requests in a fixed ratio by raising
	// the one that falls short. Maximums win over it. Zero means no ratio.
	MemoryPerCore int64
}

// ResourceRules are the rules for one resource of one container.
type ResourceRules struct {
	// If either is set, the limit is LimitRatio times the request plus
	// LimitHeadroom, in millicores or bytes. Otherwise an existing limit keeps
	// its ratio to the request. A LimitRange and RequestsOnly win over both.
	LimitRatio    float64
	LimitHeadroom int64
	// Direction lets the request move only one way from what the pod has; for a
	// new pod, that is its template's.
	Direction Direction
}

// A Direction is the way in which a request may move. Empty means either.
type Direction string

// The directions.
const (
	UpOnly   Direction = "UpOnly"
	DownOnly Direction = "DownOnly"
)

// maxLimitRatio keeps a ratio in millionths within an int64 product.
const maxLimitRatio = 1e6

func (c *SizeConfig) validate() field.ErrorList {
	var checker validation.Checker
	checker.NonNegative(nil, "MaxBoostMillicores", c.MaxBoostMillicores)
	for name, rules := range c.Containers {
		if errs := rules.validate(); len(errs) > 0 {
			checker.Add(withFieldPrefix(fmt.Sprintf("Containers[%s]", name), errs)...)
		}
	}
	// The order must not depend on the map's.
	slices.SortFunc(checker.Errors, func(a, b *field.Error) int { return cmp.Compare(a.Field, b.Field) })
	return checker.Errors
}

func (c *ContainerRules) validate() field.ErrorList {
	var checker validation.Checker
	checker.Add(withFieldPrefix("CPU", c.CPU.validate())...)
	checker.Add(withFieldPrefix("Memory", c.Memory.validate())...)
	checker.NonNegative(nil, "MemoryPerCore", c.MemoryPerCore)
	return checker.Errors
}

func (r ResourceRules) validate() field.ErrorList {
	var c validation.Checker
	c.InRange(nil, "LimitRatio", cmp.Or(r.LimitRatio, 1), 1, maxLimitRatio)
	c.NonNegative(nil, "LimitHeadroom", r.LimitHeadroom)
	c.OneOf(nil, "Direction", cmp.Or(r.Direction, UpOnly), UpOnly, DownOnly)
	return c.Errors
}

func (c *SizeConfig) findRules(container string) ContainerRules {
	if rules, found := c.Containers[container]; found {
		return rules
	}
	return c.Containers[AnyContainer]
}

func (c *ContainerRules) forResource(r Resource) ResourceRules {
	if r == CPU {
		return c.CPU
	}
	return c.Memory
}

// applyMemoryPerCore raises whichever amount is short of the ratio.
func (c *ContainerRules) applyMemoryPerCore(millicores, bytes int64) (int64, int64) {
	millicores = max(millicores, saturate.MulDivCeil(bytes, 1000, c.MemoryPerCore))
	return min(millicores, MaxAmount), min(saturate.MulDivFloor(millicores, c.MemoryPerCore, 1000), MaxAmount)
}

func (r ResourceRules) limitRule(request, limit int64) limitRule {
	if r.LimitRatio == 0 && r.LimitHeadroom == 0 {
		return proportionalLimit(request, limit)
	}
	const millionths = 1_000_000
	return limitRule{num: int64(math.Round(cmp.Or(r.LimitRatio, 1) * millionths)), den: millionths, extra: r.LimitHeadroom, capsAtMax: true}
}

func (r ResourceRules) computeDirectionBounds(request int64) interval {
	var low, high int64
	switch r.Direction {
	case UpOnly:
		low = request
	case DownOnly:
		high = request
	}
	return between(low, ReasonDirection, high, ReasonDirection)
}
