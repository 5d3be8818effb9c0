package memory_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
)

func Example() {
	now := time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)
	driver, err := memory.New(func() time.Time { return now }, memory.Config{BootDelay: time.Minute})
	check(err)
	check(driver.AddGroup(memory.GroupSpec{ID: "spot", MaxSize: 10}, 0))
	check(driver.SetStock("spot", 2))
	driver.Inject(func(call memory.Call) memory.Fault { return memory.Fault{LoseReply: call.Op.Writes()} })

	provider, err := cloud.NewProvider(driver)
	check(err)
	check(provider.Grow(context.Background(), "spot", 0, 3)) // a read shows that it got through

	now = now.Add(time.Minute)
	group := driver.Snapshot()[0]
	fmt.Println(len(driver.Nodes()), "nodes,", group.Unfulfilled(), "missing:", group.Failures[0].Code)
	// Output: 2 nodes, 1 missing: OutOfStock
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
