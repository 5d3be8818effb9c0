package cloudtest_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/cloudtest"
	"github.com/autoscale/autoscale/cloud/memory"
)

// A harness with the required hooks, used as the suite uses it: the hooks set the provider up, and
// the driver must see what they did. A test hands a function that makes one to [cloudtest.Run].
func ExampleHarness() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	now := time.Unix(0, 0)
	sky, err := memory.New(func() time.Time { return now }, memory.Config{BootDelay: time.Minute})
	check(err)
	harness := cloudtest.Harness{
		Driver: sky,
		AddGroup: func(minSize, maxSize, size int) string {
			id := fmt.Sprint("group", len(sky.Snapshot()))
			check(sky.AddGroup(memory.GroupSpec{ID: id, MinSize: minSize, MaxSize: maxSize}, size))
			return id
		},
		Settle: func() { now = now.Add(time.Hour) },
	}

	provider, err := cloud.NewProvider(harness.Driver)
	check(err)
	id := harness.AddGroup(0, 5, 1)
	check(provider.Grow(context.Background(), id, 1, 2))
	harness.Settle()
	group, err := provider.Group(context.Background(), id)
	check(err)
	for _, instance := range group.Instances {
		fmt.Println(instance.ID, instance.State)
	}
	// Output:
	// group0-1 Running
	// group0-2 Running
}
