package reason_test

import (
	"fmt"

	"github.com/autoscale/autoscale/nodegroup/reason"
)

func ExampleCause() {
	cause := reason.Cause{Reason: reason.BudgetSpent, Subject: "default/web-1"}
	fmt.Println(cause.OK(), cause)
	// Output: false a pod's disruption budget allows no more evictions: default/web-1
}
