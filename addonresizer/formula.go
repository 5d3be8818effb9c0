package addonresizer

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/internal/validation"
)

// A Formula names the resources to manage, from cpu, memory, storage and
// ephemeral-storage. A container's other resources are left as they are.
type Formula map[corev1.ResourceName]Amount

// An Amount is Base + Extra*size. Extra may be finer than a millicore or a byte.
// The sum is exact, and is then rounded up to one, so that the API server stores
// it unchanged.
type Amount struct {
	Base, Extra resource.Quantity
}

// Estimate returns the amounts for a cluster of the given size, with no offset.
func Estimate(size int64, formula Formula, config Config) (corev1.ResourceList, error) {
	terms, err := parseTerms(size, formula, config)
	if err != nil {
		return nil, err
	}
	return estimate(terms, config.step(size)), nil
}

// CountContainers returns the size of a cluster in containers: the regular, init
// and ephemeral ones of every pod that has not finished.
func CountContainers(pods []*corev1.Pod) (int64, error) {
	var count int64
	for i, pod := range pods {
		if pod == nil {
			return 0, field.Required(field.NewPath("pods").Index(i), "must not be nil")
		}
		if !kubeobj.Finished(pod) {
			count += int64(len(pod.Spec.Containers) + len(pod.Spec.InitContainers) + len(pod.Spec.EphemeralContainers))
		}
	}
	return count, nil
}

// A term is one resource of a formula.
type term struct {
	Amount
	name corev1.ResourceName
	unit resource.Scale
}

// parseTerms checks the arguments and returns the terms in the order in which they are reviewed.
func parseTerms(size int64, formula Formula, config Config) ([]term, error) {
	var checker validation.Checker
	config.validate(&checker)
	checker.NonNegative(nil, "size", size)
	if len(checker.Errors) > 0 {
		return nil, checker.Errors[0]
	}
	if len(formula) == 0 {
		return nil, field.Required(field.NewPath("formula"), "at least one resource")
	}
	names := [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceStorage, corev1.ResourceEphemeralStorage}
	terms := make([]term, 0, len(formula))
	for _, name := range names {
		amount, managed := formula[name]
		if !managed {
			continue
		}
		t := term{Amount: amount, name: name, unit: getUnit(name)}
		if err := cmp.Or(t.validate("Base", t.Base), t.validate("Extra", t.Extra)); err != nil {
			return nil, err
		}
		terms = append(terms, t)
	}
	if len(terms) < len(formula) {
		isUnknown := func(name corev1.ResourceName) bool { return !slices.Contains(names[:], name) }
		unknown := sliceutil.Filter(slices.Sorted(maps.Keys(formula)), isUnknown)
		return nil, field.NotSupported(field.NewPath("formula"), unknown[0], slices.Clone(names[:]))
	}
	return terms, nil
}

func (t *term) validate(part string, q resource.Quantity) error {
	if !isInRange(q, t.unit) {
		return field.Invalid(field.NewPath("formula").Key(string(t.name)).Child(part), q.String(), rangeMessage)
	}
	return nil
}

const rangeMessage = "must not be negative, and must fit in 63 bits of millicores or bytes"

func isInRange(q resource.Quantity, unit resource.Scale) bool {
	n := saturate.Scaled(q, unit)
	return n >= 0 && n < math.MaxInt64
}

func getUnit(name corev1.ResourceName) resource.Scale {
	if name == corev1.ResourceCPU {
		return resource.Milli
	}
	return 0
}

// at returns the amount in the term's unit.
func (t *term) at(size int64) int64 {
	sum := t.Extra.DeepCopy()
	sum.Mul(size)
	sum.Add(t.Base.DeepCopy())
	return saturate.Scaled(sum, t.unit)
}

func (t *term) quantity(amount int64) resource.Quantity {
	q := *resource.NewScaledQuantity(amount, t.unit)
	if t.Base.Format == resource.BinarySI || t.Base.IsZero() && t.Extra.Format == resource.BinarySI {
		q.Format = resource.BinarySI
	}
	return q
}

func estimate(terms []term, size int64) corev1.ResourceList {
	amounts := make(corev1.ResourceList, len(terms))
	for i := range terms {
		amounts[terms[i].name] = terms[i].quantity(terms[i].at(size))
	}
	return amounts
}

// step applies the estimator.
func (c Config) step(size int64) int64 {
	if c.Estimator != Exponential {
		return size
	}
	step := cmp.Or(c.MinClusterSize, defaultMinClusterSize)
	for step < size {
		step = saturate.Add(step, step/2)
	}
	return step
}

// offsetSizes returns the estimator's sizes for clusters that are percent smaller and larger.
func (c Config) offsetSizes(size int64, percent int32) (smaller, larger int64) {
	offset := saturate.MulDivCeil(size, int64(percent), 100)
	return c.step(size - offset), c.step(saturate.Add(size, offset))
}
