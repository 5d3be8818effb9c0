package cloud

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/validation"
)

// Prices are what one instance costs for an hour, in any one currency. Most providers do not say,
// and a planner needs them to choose the cheaper group or to replace a node by a cheaper one.
type Prices struct {
	// Groups are by [Group.ID], and come first. They are for spot groups, and for groups whose
	// template names no single instance type.
	Groups map[string]float64 `json:"groups,omitempty"`
	// InstanceTypes are by the template's label node.kubernetes.io/instance-type.
	InstanceTypes map[string]float64 `json:"instanceTypes,omitempty"`
}

// Of returns a group's price, or nil if neither list has one. The template may be nil.
func (p Prices) Of(group string, template *corev1.Node) *float64 {
	price, ok := p.Groups[group]
	if !ok && template != nil {
		price, ok = p.InstanceTypes[template.Labels[corev1.LabelInstanceTypeStable]]
	}
	if !ok {
		return nil
	}
	return &price
}

// SetPrices gives prices to the groups that [Provider.Groups] and [Provider.Catalog] return from
// now on, in place of the driver's own and of those set before. If a price is [Invalid], nothing
// changes.
func (p *Provider) SetPrices(prices Prices) error {
	if err := cmp.Or(validatePrices("Groups", prices.Groups), validatePrices("InstanceTypes", prices.InstanceTypes)); err != nil {
		return err
	}
	p.prices.Store(&Prices{maps.Clone(prices.Groups), maps.Clone(prices.InstanceTypes)})
	return nil
}

func validatePrices(field string, prices map[string]float64) error {
	for _, name := range slices.Sorted(maps.Keys(prices)) {
		switch price := prices[name]; {
		case name == "":
			return Errorf(Invalid, "Prices.%s: a key is empty", field)
		case !validation.IsFiniteNonNegative(price):
			return Errorf(Invalid, "Prices.%s[%q]: must be finite and non-negative, got %v", field, name, price)
		}
	}
	return nil
}

func (p *Provider) priced(group Group) Group {
	if prices := p.prices.Load(); prices != nil {
		group.HourlyPrice = cmp.Or(prices.Of(group.ID, group.Template), group.HourlyPrice)
	}
	return group
}
