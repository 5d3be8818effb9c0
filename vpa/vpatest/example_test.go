package vpatest_test

import (
	"fmt"
	"log"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

func Example() {
	autoscaler := vpatest.Autoscaler("web", vpatest.Recommendation("app", vpatest.Resources(500, 1<<30)))
	app := vpatest.Container("app", vpatest.Resources(100, 1<<28), nil)
	workload := vpatest.Workload(autoscaler, vpatest.Pod("web-1", app), vpatest.Pod("web-2", app))

	plan, err := vpa.PlanUpdates(vpatest.Now(), workload, vpa.UpdateConfig{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Updates[0].Pod.Name, plan.Updates[0].Action, vpatest.CheckPlan(workload, plan))
	// Output: web-1 Evict <nil>
}
