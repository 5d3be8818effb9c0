package aws

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
)

// EKS puts these tags on the Auto Scaling group of a managed node group.
const (
	eksClusterTag   = "eks:cluster-name"
	eksNodegroupTag = "eks:nodegroup-name"
)

func (a asg) managedByEKS() bool { return a.tags[eksClusterTag] != "" && a.tags[eksNodegroupTag] != "" }

// nodegroup returns the managed node group that owns the group, or nil if none does.
func (d *Driver) nodegroup(ctx context.Context, a asg) (*ekstypes.Nodegroup, error) {
	if !a.managedByEKS() {
		return nil, nil
	}
	output, err := d.eks.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{
		ClusterName: new(a.tags[eksClusterTag]), NodegroupName: new(a.tags[eksNodegroupTag]),
	})
	if err != nil {
		return nil, portable(err)
	}
	return output.Nodegroup, nil
}

// frozenNodegroup keeps us away while EKS itself changes the size, as it does during an update.
func frozenNodegroup(pool *ekstypes.Nodegroup) string {
	if pool == nil || pool.Status == ekstypes.NodegroupStatusActive || pool.Status == ekstypes.NodegroupStatusDegraded {
		return ""
	}
	return "its EKS node group is " + string(pool.Status)
}

// tagsWith lays the node group's tags, which EKS does not pass on, over the group's.
func (a asg) tagsWith(pool *ekstypes.Nodegroup) map[string]string {
	if pool == nil {
		return a.tags
	}
	tags := maps.Clone(a.tags)
	maps.Copy(tags, pool.Tags)
	return tags
}

// applyNodegroup adds what EKS gives each node of the pool.
func applyNodegroup(settings *cloud.NodeSettings, pool *ekstypes.Nodegroup) error {
	if strings.HasPrefix(string(pool.AmiType), "WINDOWS") {
		settings.OS = "windows"
	}
	settings.DiskBytes = int64(aws.ToInt32(pool.DiskSize)) * adapter.GiB
	settings.Labels["eks.amazonaws.com/nodegroup"] = aws.ToString(pool.NodegroupName)
	if pool.CapacityType != "" {
		settings.Labels["eks.amazonaws.com/capacityType"] = string(pool.CapacityType)
	}
	maps.Copy(settings.Labels, pool.Labels)

	effects := map[ekstypes.TaintEffect]corev1.TaintEffect{
		ekstypes.TaintEffectNoSchedule:       corev1.TaintEffectNoSchedule,
		ekstypes.TaintEffectPreferNoSchedule: corev1.TaintEffectPreferNoSchedule,
		ekstypes.TaintEffectNoExecute:        corev1.TaintEffectNoExecute,
	}
	for _, taint := range pool.Taints {
		key := aws.ToString(taint.Key)
		effect, ok := effects[taint.Effect]
		if !ok {
			return fmt.Errorf("taint %q of its EKS node group: unknown effect %q", key, taint.Effect)
		}
		settings.Taints = append(settings.Taints, corev1.Taint{Key: key, Value: aws.ToString(taint.Value), Effect: effect})
	}
	return nil
}
