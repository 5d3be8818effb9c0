package actuator

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/validation"
)

// Config holds an Actuator's settings. The zero value selects the defaults.
type Config struct {
	// MaxGrace caps an evicted pod's termination grace period (Cluster Autoscaler's
	// --max-graceful-termination-sec). It must be at least one second, because a grace period of zero
	// force-deletes the pod. Zero means no cap: each pod gets its own period.
	MaxGrace time.Duration
	// BindWait is the delay between tainting a node and draining it (--node-delete-delay-after-taint).
	// The API server accepts a binding that the scheduler decided before the taint, and the delay lets
	// such a binding complete. Nil means 5 seconds.
	BindWait *time.Duration
	// EvictionTimeout is how long a drain may make no progress before it is rolled back
	// (--max-pod-eviction-time), not counting the grace periods of terminating pods. It must exceed the
	// time in which a replacement pod becomes ready and restores its PodDisruptionBudget. Zero means 10
	// minutes.
	EvictionTimeout time.Duration
	// ReplacementTimeout replaces EvictionTimeout for a drifted, expired, failed or upgraded node, and for
	// the nodes of a group that is removed as a whole, which wait for each other. Zero means 1 hour.
	ReplacementTimeout time.Duration
	// MaxCandidateWrites is the maximum number of nodes on which one step adds or removes the
	// PreferNoSchedule taint that marks deletion candidates (--max-bulk-soft-taint-count). Zero
	// disables those writes. Nil means 10.
	MaxCandidateWrites *int
	// DryRun makes Step and Act plan without writing to the cluster, the provider or the store. The
	// planner's timers are kept in memory.
	DryRun bool
}

const (
	// These defaults are those of the Cluster Autoscaler flags that Config names.
	defaultBindWait           = 5 * time.Second
	defaultMaxCandidateWrites = 10
	// defaultEvictionTimeout is a Deployment's default progress deadline.
	defaultEvictionTimeout = 10 * time.Minute
	// defaultReplacementTimeout is longer, because a rollback only postpones such a removal.
	defaultReplacementTimeout = time.Hour

	// inFlightWriteTimeout is how long a write that got no response may still take effect. It equals
	// the cache lag that an Observer is allowed.
	inFlightWriteTimeout = 2 * time.Minute
	// deletionTimeout is how long the deletion of an instance is retried. Some providers run one
	// operation at a time, and each takes minutes.
	deletionTimeout = 15 * time.Minute
	// terminationMargin is the time that a kubelet gets to kill a pod after its grace period.
	terminationMargin = 30 * time.Second
	// maxPatchAttempts bounds the retries after a conflict. Conflicts are normal, because kubelets and
	// controllers also write to nodes.
	maxPatchAttempts = 3
)

// withDefaults returns a copy of c that has the defaults set, and shares no pointer with c.
func (c Config) withDefaults() Config {
	c.BindWait = new(ptr.Deref(c.BindWait, defaultBindWait))
	c.EvictionTimeout = cmp.Or(c.EvictionTimeout, defaultEvictionTimeout)
	c.ReplacementTimeout = cmp.Or(c.ReplacementTimeout, defaultReplacementTimeout)
	c.MaxCandidateWrites = new(ptr.Deref(c.MaxCandidateWrites, defaultMaxCandidateWrites))
	return c
}

// validate checks the result of withDefaults.
func (c Config) validate() error {
	var check validation.Checker
	path := field.NewPath("Config")
	if c.MaxGrace != 0 {
		check.AtLeast(path, "MaxGrace", c.MaxGrace, time.Second)
	}
	check.NonNegative(path, "BindWait", *c.BindWait)
	check.NonNegative(path, "EvictionTimeout", c.EvictionTimeout)
	check.NonNegative(path, "ReplacementTimeout", c.ReplacementTimeout)
	check.NonNegative(path, "MaxCandidateWrites", *c.MaxCandidateWrites)
	return check.Err()
}
