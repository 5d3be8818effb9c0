package aws

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// asg is an Auto Scaling group as described at one moment.
type asg struct {
	types.AutoScalingGroup
	name    string
	desired int
	tags    map[string]string
	// readAt is on AWS's clock, or zero if the reply had no date.
	readAt time.Time
}

func newASG(group types.AutoScalingGroup, readAt time.Time) asg {
	tags := make(map[string]string, len(group.Tags))
	for _, tag := range group.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return asg{group, aws.ToString(group.AutoScalingGroupName), int(aws.ToInt32(group.DesiredCapacity)), tags, readAt}
}

// stateOf returns "" for an instance that has ended, has left or waits in a warm pool.
func stateOf(instance types.Instance) cloud.State {
	switch phase, _, _ := strings.Cut(string(instance.LifecycleState), ":"); phase {
	case "Terminated", "Detached", "Warmed":
		return ""
	case "Pending":
		return cloud.Creating
	case "Terminating", "Detaching", "EnteringStandby", "Standby":
		// One on standby is outside the desired capacity, and whoever put it there wants it kept.
		return cloud.Deleting
	}
	return cloud.Running
}

// members returns the instances that count towards the desired capacity.
func (a asg) members() []types.Instance {
	return sliceutil.Filter(a.Instances, func(instance types.Instance) bool {
		state := stateOf(instance)
		return state != "" && state != cloud.Deleting
	})
}

// target is above the desired capacity while AWS launches replacements ahead of terminations.
func (a asg) target() int { return max(a.desired, len(a.members())) }

func (a asg) suspended(process string) bool {
	return slices.ContainsFunc(a.SuspendedProcesses, func(p types.SuspendedProcess) bool {
		return aws.ToString(p.ProcessName) == process
	})
}

func (a asg) overrides() []types.LaunchTemplateOverrides {
	if a.MixedInstancesPolicy == nil || a.MixedInstancesPolicy.LaunchTemplate == nil {
		return nil
	}
	return a.MixedInstancesPolicy.LaunchTemplate.Overrides
}

func (a asg) frozen() string {
	unit := cmp.Or(aws.ToString(a.DesiredCapacityType), "units")
	weighted := slices.ContainsFunc(a.overrides(), func(o types.LaunchTemplateOverrides) bool {
		return cmp.Or(aws.ToString(o.WeightedCapacity), "1") != "1"
	})
	switch {
	case aws.ToString(a.Status) != "":
		return "its status is " + *a.Status
	case unit != "units":
		return "its capacity is counted in " + unit + ", not in instances"
	case weighted:
		return "its capacity is counted in weights, not in instances"
	case a.Operator != nil && aws.ToString(a.Operator.Principal) != "":
		return "it is operated by " + *a.Operator.Principal
	}
	return ""
}

func countByZone(instances []types.Instance) map[string]int {
	counts := map[string]int{}
	for _, instance := range instances {
		counts[aws.ToString(instance.AvailabilityZone)]++
	}
	return counts
}

// group returns everything but the template. The launches and the pool may be nil.
func (d *Driver) group(ctx context.Context, a asg, launches []choice, pool *ekstypes.Nodegroup) cloud.Group {
	var revisions []string
	for _, c := range launches {
		revisions = append(revisions, c.ref.String())
	}
	slices.Sort(revisions)
	group := cloud.Group{
		ID:         a.name,
		MinSize:    int(aws.ToInt32(a.MinSize)),
		MaxSize:    int(aws.ToInt32(a.MaxSize)),
		TargetSize: a.target(),
		Revision:   strings.Join(slices.Compact(slices.Clone(revisions)), ","),
		Options:    cloud.SlashTags.Options(a.tagsWith(pool)),
		Can:        cloud.Capabilities{Delete: true, Cancel: true},
		Frozen:     cmp.Or(a.frozen(), frozenNodegroup(pool)),
	}
	for _, instance := range a.Instances {
		state := stateOf(instance)
		if state == "" {
			continue
		}
		id, revision := aws.ToString(instance.InstanceId), revisionOf(instance)
		if slices.Contains(revisions, revision) {
			// Each instance type may have a launch template of its own, and all of them are current.
			revision = group.Revision
		}
		group.Instances = append(group.Instances, cloud.Instance{
			ID:         id,
			ProviderID: "aws:///" + aws.ToString(instance.AvailabilityZone) + "/" + id,
			State:      state,
			Revision:   revision,
		})
	}
	if a.frozen() == "" && group.Unfulfilled() > 0 {
		group.Failures = d.failures(ctx, a)
	}
	return group
}
