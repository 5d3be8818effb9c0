package differential

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodeaffinity"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodeports"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodeunschedulable"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodevolumelimits"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumebinding"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumerestrictions"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/volumezone"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
)

// rules are the plugins' messages, one for each way in which they reject a node.
var rules = []string{
	"Insufficient cpu", "Insufficient memory", "Insufficient ephemeral-storage", "Insufficient " + string(hugePages),
	"Insufficient " + string(gpu), "Too many pods",
	"waiting for scheduling gates: [example.com/quota]", "PreFilter left the node out",
	nodeunschedulable.ErrReasonUnschedulable, "node(s) had untolerated taint(s)", nodeaffinity.ErrReasonPod, nodeports.ErrReason,
	"node(s) didn't match Pod's required features",
	interpodaffinity.ErrReasonAffinityRulesNotMatch, interpodaffinity.ErrReasonAntiAffinityRulesNotMatch,
	interpodaffinity.ErrReasonExistingAntiAffinityRulesNotMatch,
	podtopologyspread.ErrReasonConstraintsNotMatch, podtopologyspread.ErrReasonNodeLabelNotMatch,
	volumerestrictions.ErrReasonDiskConflict, volumerestrictions.ErrReasonReadWriteOncePodConflict,
	nodevolumelimits.ErrReasonMaxVolumeCountExceeded, diskDriver + " CSI driver is not installed on the node",
	string(volumebinding.ErrReasonNodeConflict), string(volumebinding.ErrReasonBindConflict), volumebinding.ErrReasonNotEnoughSpace,
	volumezone.ErrReasonConflict,
}

// A rule that never decides a case alone could be broken without any test noticing.
func TestEachRuleDecidesSomeCasesAlone(t *testing.T) {
	const clusters, atLeast = 1500, 5
	histories := rapid.Custom(func(t *rapid.T) history { return newGenerator(t).history() })
	counts := caseCounts{}
	for seed := range clusters {
		h := histories.Example(seed)
		_, err := emulate(h.Minor)
		assert.NoError(t, errors.Join(err, countDeciders(h.Objects, h.Steps[len(h.Steps)-1], counts)))
	}
	for _, rule := range rules {
		t.Logf("%6d %s", counts[rule], rule)
		assert.GreaterOrEqual(t, counts[rule], atLeast, rule)
	}
}

// countDeciders counts the rejections that no other plugin joins.
func countDeciders(objects binpack.Objects, asked step, counts caseCounts) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	schedulers := map[string]*kubescheduler.Scheduler{}
	without := func(name string) (s *kubescheduler.Scheduler, err error) {
		if schedulers[name] == nil {
			plugins := slices.DeleteFunc(kubescheduler.DefaultPlugins(), func(p kubescheduler.Plugin) bool { return p.Name == name })
			schedulers[name], err = kubescheduler.New(ctx, objects, kubescheduler.Config{Plugins: plugins})
		}
		return schedulers[name], err
	}
	all, err := without("")
	if err != nil {
		return err
	}
	for _, pod := range asked.Pods {
		for _, node := range objects.Nodes {
			refusal, rejected := errors.AsType[*kubescheduler.Refusal](all.Fits(ctx, pod, node.Name))
			if !rejected {
				continue
			}
			others, err := without(refusal.Plugin)
			if err != nil {
				return err
			}
			if others.Fits(ctx, pod, node.Name) == nil {
				counts[refusal.Message]++
			}
		}
	}
	return nil
}
