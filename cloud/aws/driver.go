package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
)

// pageSize is the most that the Describe calls return at once.
const pageSize = 100

// Config holds a driver's optional settings.
type Config struct {
	// Tags must all be on a group, besides the cluster's.
	Tags cloud.TagSelector

	// MaxPods is the kubelet's limit on every node. The default is what the instance type's network
	// interfaces have addresses for: set it if you use prefix delegation or another network plugin.
	MaxPods int64
	// MemoryOverhead is the share of an instance type's memory that the hypervisor and the kernel
	// keep from the kubelet, from 0 to below 1. The default is 0.075.
	MemoryOverhead *float64

	// KeepRebalancing stops the driver from suspending a group's AZRebalance process before a
	// deletion that would set it off. Rebalancing ends instances of AWS's choice, so set this only
	// if a lifecycle hook drains them.
	KeepRebalancing bool
}

// Driver reaches the Auto Scaling groups of one account and region. Use it through a
// [cloud.Provider]. It is safe for concurrent use.
type Driver struct {
	autoscaling *autoscaling.Client
	ec2         *ec2.Client
	eks         *eks.Client
	config      Config
	selector    cloud.TagSelector
	overhead    adapter.MemoryOverhead

	launches      adapter.Cache[launchRef, launch]
	instanceTypes adapter.Cache[string, []ec2types.InstanceTypeInfo]
	protections   protections

	mu      sync.Mutex
	grownAt map[string]time.Time // by group, on AWS's clock
}

var (
	_ cloud.Deleter  = (*Driver)(nil)
	_ cloud.Canceler = (*Driver)(nil)
)

// New returns a driver on three clients of one region, and makes no call. The EKS client is called
// only for groups that belong to a managed node group.
//
// It manages the groups tagged k8s.io/cluster-autoscaler/enabled and
// k8s.io/cluster-autoscaler/<cluster>, as EKS tags its own. If cluster is empty, [Config.Tags] alone
// select them.
func New(autoscalingClient *autoscaling.Client, ec2Client *ec2.Client, eksClient *eks.Client, cluster string, config Config) (*Driver, error) {
	selector, selectorErr := adapter.Selector(cloud.SlashTags, cluster, config.Tags)
	overhead, overheadErr := adapter.NewMemoryOverhead(config.MemoryOverhead)
	switch err := cmp.Or(selectorErr, overheadErr); {
	case autoscalingClient == nil || ec2Client == nil || eksClient == nil:
		return nil, cloud.Errorf(cloud.Invalid, "autoscalingClient, ec2Client and eksClient: required")
	case config.MaxPods < 0:
		return nil, cloud.Errorf(cloud.Invalid, "Config.MaxPods: %d is negative", config.MaxPods)
	case err != nil:
		return nil, err
	}
	return &Driver{
		autoscaling: autoscalingClient, ec2: ec2Client, eks: eksClient,
		config: config, selector: selector, overhead: overhead, grownAt: map[string]time.Time{},
	}, nil
}

// Groups implements [cloud.Driver].
func (d *Driver) Groups(ctx context.Context) ([]cloud.Group, error) {
	found, err := d.describe(ctx, &autoscaling.DescribeAutoScalingGroupsInput{Filters: d.filters()})
	if err != nil {
		return nil, err
	}
	r := &reading{Driver: d}
	groups, err := cloud.Gather(ctx, found, func(ctx context.Context, a asg) (cloud.Group, error) {
		return r.listed(ctx, a), nil
	})
	if err != nil {
		return nil, err
	}
	d.liftLeftovers(ctx, found)
	d.launches.Sweep()
	d.instanceTypes.Sweep()
	return groups, nil
}

// Group implements [cloud.Driver]. It leaves out the template.
func (d *Driver) Group(ctx context.Context, id string) (cloud.Group, error) {
	a, err := d.describeOne(ctx, id)
	if err != nil {
		return cloud.Group{}, err
	}
	return (&reading{Driver: d}).single(ctx, a)
}

// filters has AWS leave out most other groups. The selector has the last word, since a filter reads
// a comma in a value as "or".
func (d *Driver) filters() []types.Filter {
	var filters []types.Filter
	for _, key := range slices.Sorted(maps.Keys(d.selector)) {
		filters = append(filters, types.Filter{Name: new("tag-key"), Values: []string{key}})
	}
	return filters
}

// describe returns the managed groups among those that input asks for.
func (d *Driver) describe(ctx context.Context, input *autoscaling.DescribeAutoScalingGroupsInput) ([]asg, error) {
	input.MaxRecords = aws.Int32(pageSize)
	var found []asg
	for pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(d.autoscaling, input); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, portable(err)
		}
		now, _ := awsmiddleware.GetServerTime(page.ResultMetadata)
		for _, group := range page.AutoScalingGroups {
			if a := newASG(group, now); d.selector.Matches(a.tags) {
				found = append(found, a)
			}
		}
	}
	return found, nil
}

func (d *Driver) describeOne(ctx context.Context, name string) (asg, error) {
	found, err := d.describe(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	if err != nil {
		return asg{}, err
	}
	i := slices.IndexFunc(found, func(a asg) bool { return a.name == name })
	if i < 0 {
		return asg{}, cloud.Errorf(cloud.NotFound, "no Auto Scaling group of that name has the tags %q", slices.Sorted(maps.Keys(d.selector)))
	}
	return found[i], nil
}

// reading is one call of Groups or Group.
type reading struct {
	*Driver
	// aliases holds what $Latest and $Default stand for, which the next reading must ask again.
	aliases adapter.Cache[launchRef, launch]
}

// listed returns a group for a listing, where its troubles must not stop the rest.
func (r *reading) listed(ctx context.Context, a asg) cloud.Group {
	launches, launchErr := r.resolve(ctx, a)
	pool, poolErr := r.nodegroup(ctx, a)
	group := r.group(ctx, a, launches, pool)
	var err error
	switch {
	case poolErr != nil:
		err = poolErr
		group.Frozen = fmt.Sprint("its EKS node group cannot be read: ", err)
	case launchErr != nil:
		err = launchErr
	default:
		group.Zones = adapter.Spanned(a.AvailabilityZones)
		group.Template, err = r.template(ctx, a, launches, pool)
	}
	if err != nil {
		group.TemplateError = err.Error()
	}
	return group
}

func (r *reading) single(ctx context.Context, a asg) (cloud.Group, error) {
	pool, err := r.nodegroup(ctx, a)
	if err != nil {
		return cloud.Group{}, err
	}
	// A group whose launch template is gone has no revision, and can still shrink.
	launches, _ := r.resolve(ctx, a)
	return r.group(ctx, a, launches, pool), nil
}
