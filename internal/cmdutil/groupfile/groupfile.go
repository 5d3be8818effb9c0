// Package groupfile reads the YAML or JSON list of node groups that the plan
// example and the packing benchmark take.
package groupfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"
	strictjson "sigs.k8s.io/json"

	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
)

// A Group is a set of identical nodes that can grow.
type Group struct {
	Name    string `json:"name"`
	MinSize int    `json:"minSize,omitempty"`
	// MaxSize counts existing members. Nil means no limit.
	MaxSize *int `json:"maxSize,omitempty"`
	// HourlyPrice is that of one node.
	HourlyPrice *float64 `json:"hourlyPrice,omitempty"`
	// NodeSelector says which existing nodes belong. Empty means none.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Template is what a new node looks like. Nil means like the members. Read adds
	// NodeSelector to its labels, since a new node is a member too.
	Template *corev1.Node `json:"template,omitempty"`
}

// Read decodes and checks a groups file. Misspelt and repeated fields are
// errors. An error starts with name, which is the file's.
func Read(name string, r io.Reader) ([]Group, error) {
	data, err := manifest.JSON(r)
	var items []json.RawMessage
	if err == nil {
		err = json.Unmarshal(data, &items)
	}
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("%s: want a list of groups, found %s", name, wrongType.Value)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if items == nil {
		return nil, fmt.Errorf("%s: want a list of groups, found nothing", name)
	}
	if err := checkValues(items); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	groups := make([]Group, len(items))
	seen := map[string]bool{}
	for i, item := range items {
		group := &groups[i]
		err := group.decode(item)
		switch {
		case err != nil:
		case seen[group.Name]:
			err = errors.New("name: an earlier group has it too")
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, groupError(i, group.Name, err))
		}
		seen[group.Name] = true
	}
	return groups, nil
}

func (g *Group) decode(data []byte) error {
	unknown, err := strictjson.UnmarshalStrict(data, g)
	switch {
	case err != nil:
		return err
	case len(unknown) > 0:
		return unknown[0]
	case g.Name == "":
		return errors.New("name: missing")
	case g.MinSize < 0:
		return fmt.Errorf("minSize: %d is negative", g.MinSize)
	case g.MaxSize != nil && *g.MaxSize < g.MinSize:
		return fmt.Errorf("maxSize: %d is below minSize %d", *g.MaxSize, g.MinSize)
	case g.HourlyPrice != nil && *g.HourlyPrice < 0:
		return fmt.Errorf("hourlyPrice: %g is negative", *g.HourlyPrice)
	case g.Template == nil && len(g.NodeSelector) == 0:
		return errors.New("template: missing, and there is no nodeSelector to find a node to copy")
	}
	if err := checkLabels("nodeSelector", g.NodeSelector); err != nil || g.Template == nil {
		return err
	}
	if err := checkLabels("template.metadata.labels", g.Template.Labels); err != nil {
		return err
	}
	// The scheduler passes over an effect that it does not know.
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for i, taint := range g.Template.Spec.Taints {
		if !slices.Contains(effects, taint.Effect) {
			return fmt.Errorf("template.spec.taints[%d].effect: is %q, want one of %q", i, taint.Effect, effects)
		}
	}
	return g.completeTemplate()
}

// checkLabels refuses what no node can have, such as a value with a space after it, which
// would otherwise just match nothing.
func checkLabels(field string, set map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(set)) {
		if faults := slices.Concat(content.IsLabelKey(key), content.IsLabelValue(set[key])); len(faults) > 0 {
			return fmt.Errorf("%s: %q: %q: %s", field, key, set[key], faults[0])
		}
	}
	return nil
}

// checkValues decodes the templates as a dump's Nodes are decoded. That names the field of a bad
// quantity, and rejects one that would take hours to parse; the strict decoder does neither.
func checkValues(items []json.RawMessage) error {
	for i, item := range items {
		var group struct {
			Name     string          `json:"name"`
			Template json.RawMessage `json:"template"`
		}
		if err := manifest.Unmarshal(item, &group); err != nil {
			return groupError(i, group.Name, err)
		}
		if group.Template == nil {
			continue
		}
		if err := manifest.Unmarshal(group.Template, new(corev1.Node)); err != nil {
			return groupError(i, group.Name, fmt.Errorf("template: %w", err))
		}
	}
	return nil
}

func groupError(index int, name string, err error) error {
	return fmt.Errorf("group %d (%q): %w", index+1, name, err)
}

func (g *Group) completeTemplate() error {
	// A node without one of these holds next to nothing, which is never what was meant.
	room := g.Template.Status.Allocatable
	if len(room) == 0 {
		room = g.Template.Status.Capacity
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods} {
		if _, ok := room[name]; !ok {
			return fmt.Errorf("template.status.allocatable.%s: missing", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(room)) {
		if amount := room[name]; amount.Sign() < 0 {
			return fmt.Errorf("template.status.allocatable.%s: %s is negative", name, &amount)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(g.NodeSelector)) {
		if value, ok := g.Template.Labels[key]; ok && value != g.NodeSelector[key] {
			return fmt.Errorf("template.metadata.labels: %s is %q, but nodeSelector wants %q", key, value, g.NodeSelector[key])
		}
	}
	g.Template.Labels = labels.Merge(g.Template.Labels, g.NodeSelector)
	return nil
}
