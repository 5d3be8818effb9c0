package addonresizer

import (
	"cmp"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/autoscale/autoscale/internal/saturate"
)

const (
	nannyVersion = "nannyconfig/v1alpha1"
	nannyKind    = "NannyConfiguration"
)

// ParseNannyConfiguration reads the YAML that an Addon Resizer ConfigMap holds
// under the key "NannyConfiguration", and returns it laid over defaults, which
// stand for the resizer's flags and may be nil.
//
// As in the resizer, a per-node value of exactly "0" keeps the default, while
// "0m" or "0Mi" sets zero. An unknown field is an error.
func ParseNannyConfiguration(data string, defaults Formula) (Formula, error) {
	var nanny struct {
		APIVersion    string `json:"apiVersion"`
		Kind          string `json:"kind"`
		BaseCPU       string `json:"baseCPU"`
		CPUPerNode    string `json:"cpuPerNode"`
		BaseMemory    string `json:"baseMemory"`
		MemoryPerNode string `json:"memoryPerNode"`
	}
	if err := yaml.UnmarshalStrict([]byte(data), &nanny); err != nil {
		return nil, fmt.Errorf("%s: %w", nannyKind, err)
	}
	if nanny.APIVersion != "" && nanny.APIVersion != nannyVersion {
		return nil, field.NotSupported(field.NewPath(nannyKind, "apiVersion"), nanny.APIVersion, []string{nannyVersion})
	}
	if nanny.Kind != "" && nanny.Kind != nannyKind {
		return nil, field.NotSupported(field.NewPath(nannyKind, "kind"), nanny.Kind, []string{nannyKind})
	}
	formula := Formula{}
	maps.Copy(formula, defaults)
	err := cmp.Or(
		formula.override(corev1.ResourceCPU, setting{"baseCPU", nanny.BaseCPU}, setting{"cpuPerNode", nanny.CPUPerNode}),
		formula.override(corev1.ResourceMemory, setting{"baseMemory", nanny.BaseMemory}, setting{"memoryPerNode", nanny.MemoryPerNode}))
	if err != nil {
		return nil, err
	}
	return formula, nil
}

// A setting is one field of a NannyConfiguration.
type setting struct{ name, text string }

func (f Formula) override(name corev1.ResourceName, base, extra setting) error {
	amount, managed := f[name]
	// "MISSING" is how the resizer spells a base that is not set.
	if base.text != "" && base.text != "MISSING" {
		if err := base.parse(&amount.Base, getUnit(name)); err != nil {
			return err
		}
		managed = true
	}
	if extra.text != "" && extra.text != "0" {
		if err := extra.parse(&amount.Extra, getUnit(name)); err != nil {
			return err
		}
	}
	if managed {
		f[name] = amount
	} else if !amount.Extra.IsZero() {
		return field.Required(field.NewPath(nannyKind, base.name), extra.name+" is set, and the defaults have no base")
	}
	return nil
}

func (s setting) parse(into *resource.Quantity, unit resource.Scale) error {
	q, err := saturate.ParseQuantity(s.text)
	switch {
	case err != nil:
		return field.Invalid(field.NewPath(nannyKind, s.name), s.text, "must be a quantity, such as 100m or 4Mi")
	case !isInRange(q, unit):
		return field.Invalid(field.NewPath(nannyKind, s.name), s.text, rangeMessage)
	}
	*into = q
	return nil
}
