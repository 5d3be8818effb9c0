package gce

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"uuid"

	compute "google.golang.org/api/compute/v1"

	"github.com/autoscale/autoscale/cloud"
)

const (
	// batchSize is the most instances that one call creates or deletes.
	batchSize = 1000
	// maxWaits bounds the calls for one operation. Each lasts up to two minutes, or no time at all
	// if the server is overloaded.
	maxWaits = 10
	// maxNameLength is that of a DNS label. A group's base name leaves room for four characters more.
	maxNameLength = 63
	suffixLength  = 6
)

// Grow implements [cloud.Driver]. It adds to the size that the group has now.
func (d *Driver) Grow(ctx context.Context, group cloud.Group, count int) error {
	if count <= 0 {
		return cloud.Errorf(cloud.Invalid, "count: %d is not positive", count)
	}
	l := d.linkOf(group.ID)
	base, _ := group.Native.(string)
	if base, _, _ = strings.Cut(base, "-#"); base == "" { // A base name may end in a numbering pattern.
		return cloud.Errorf(cloud.Invalid, "group: it has no base instance name, or did not come from this driver")
	}
	taken := map[string]bool{}
	for _, instance := range group.Instances {
		taken[strings.TrimPrefix(instance.ID, l.location+"/")] = true
	}
	base = base[:min(len(base), maxNameLength-5)] + "-"
	for done := 0; done < count; done += batchSize {
		var batch []*compute.PerInstanceConfig
		for len(batch) < min(count-done, batchSize) {
			if name := base + strings.ToLower(rand.Text()[:min(suffixLength, maxNameLength-len(base))]); !taken[name] {
				taken[name] = true
				batch = append(batch, &compute.PerInstanceConfig{Name: name})
			}
		}
		err := d.write(ctx, l, func(requestID string) (*compute.Operation, error) { return d.createInstances(ctx, l, requestID, batch) })
		if err != nil && done > 0 {
			// Any other code would say that the size is as it was.
			return cloud.Errorf(cloud.OutcomeUnknown, "after %d of %d instances: %w", done, count, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Delete implements [cloud.Deleter].
func (d *Driver) Delete(ctx context.Context, group cloud.Group, instances []cloud.Instance) error {
	l := d.linkOf(group.ID)
	urls := make([]string, len(instances))
	for i, instance := range instances {
		rest, ok := strings.CutPrefix(instance.ProviderID, "gce://"+l.project+"/")
		if !ok {
			return cloud.Errorf(cloud.Unsupported, "instance %q has no URL to delete it by: if it is queued, cancel its resize request", instance.ID)
		}
		zone, name, _ := strings.Cut(rest, "/")
		urls[i] = "zones/" + zone + "/instances/" + name
	}
	for batch := range slices.Chunk(urls, batchSize) {
		err := d.write(ctx, l, func(requestID string) (*compute.Operation, error) { return d.deleteInstances(ctx, l, requestID, batch) })
		if err != nil {
			return err
		}
	}
	return nil
}

// write sends a request and waits until its operation is done, which is when a read shows it.
func (d *Driver) write(ctx context.Context, l link, send func(requestID string) (*compute.Operation, error)) error {
	requestID := uuid.NewV4().String()
	operation, err := send(requestID)
	if err = portable(err); err != nil {
		if coded, ok := errors.AsType[*cloud.Error](err); ok && coded.Code != cloud.OutcomeUnknown {
			return err
		}
		// A read may not show a request that is under way. A repeat of its ID is not carried out
		// again, and returns the operation to wait for. A refusal says nothing of the first.
		var repeatErr error
		if operation, repeatErr = send(requestID); repeatErr != nil {
			return err
		}
	}
	name := operation.Name
	for waits := 0; operation.Status != "DONE"; waits++ {
		if waits == maxWaits {
			return cloud.Errorf(cloud.OutcomeUnknown, "operation %s is still %s", name, operation.Status)
		}
		if operation, err = d.waitOperation(ctx, l, name); err != nil {
			return cloud.Wrap(cloud.OutcomeUnknown, fmt.Errorf("wait for operation %s: %w", name, portable(err)))
		}
	}
	return operationError(operation)
}
