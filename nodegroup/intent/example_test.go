package intent_test

import (
	"fmt"
	"time"

	"github.com/autoscale/autoscale/nodegroup/intent"
)

func ExampleRemoval_Advance() {
	now := time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	var removal intent.Removal
	for _, phase := range []intent.RemovalPhase{intent.RemovalEvicting, intent.RemovalDeleting, intent.RemovalDeleted} {
		removal.Advance(phase, now)
		fmt.Println(removal.Phase, "active:", removal.IsActive(), "cancelable:", removal.IsCancelable())
	}
	// Output:
	// Evicting active: true cancelable: true
	// Deleting active: true cancelable: false
	// Deleted active: false cancelable: false
}
