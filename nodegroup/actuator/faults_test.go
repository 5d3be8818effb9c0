package actuator_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
)

// fault is a failure of one call of the autoscaler.
type fault string

const (
	noFault      fault = ""
	rejected     fault = "rejected"
	responseLost fault = "response lost"
	delayed      fault = "timed out, takes effect later"
	duplicated   fault = "delivered twice"
	slow         fault = "slow"
	crashBefore  fault = "crash before the call"
	crashAfter   fault = "crash after the call"
)

// maxLag bounds stale reads and delayed writes. It is below the two minutes that the actuator allows.
const maxLag = 110 * time.Second

var errInjected = errors.New("injected connection error")

// faultRates has the probability of each class of fault, in percent.
type faultRates struct{ Reads, Writes, StaleReads, Races int }

// faultInjector chooses the fault of each call from the autoscaler to the API server or the cloud.
type faultInjector struct {
	env    *testEnv
	rates  faultRates
	random *rand.Rand
	// script, if not nil, chooses each call's fault instead of rates.Reads and rates.Writes.
	script func(method string) fault
	// crashed makes every call fail until the autoscaler restarts. To the cluster, that is a crash.
	crashed bool

	// beforeNextStep, if not nil, is a fault that is injected between this step and the next.
	beforeNextStep func()

	groupsRefreshedAt time.Time
	// deletionDeadlines has, by instance ID, the time until which a delayed deletion may take effect.
	deletionDeadlines map[string]time.Time
}

func newFaultInjector(env *testEnv) *faultInjector {
	return &faultInjector{env: env, random: rand.New(rand.NewPCG(1, 1)), deletionDeadlines: map[string]time.Time{}}
}

// rollPercent returns true with a probability of percent.
func (f *faultInjector) rollPercent(percent int) bool {
	return percent > 0 && f.random.IntN(100) < percent
}

func chooseOne[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

func (f *faultInjector) chooseWriteDelay() time.Duration {
	return time.Second + time.Duration(f.random.Int64N(int64(maxLag-time.Second)))
}

func (f *faultInjector) chooseBindDelay(*corev1.Pod) time.Duration {
	if f.rollPercent(f.rates.Races) {
		return maxBindDelay
	}
	return 0
}

// chooseFault returns the fault of one call of method. It applies a crash or a slow response itself.
func (f *faultInjector) chooseFault(method string, isWrite bool) fault {
	f.env.checker.checkCloud()
	chosen := noFault
	switch {
	case f.crashed:
		return crashBefore
	case f.script != nil:
		chosen = f.script(method)
	case isWrite && f.rollPercent(f.rates.Writes):
		chosen = chooseOne(f.random, rejected, responseLost, delayed, duplicated, crashBefore, crashAfter)
	case !isWrite && f.rollPercent(f.rates.Reads):
		chosen = chooseOne(f.random, rejected, rejected, slow, slow, crashBefore)
	}
	if chosen != noFault {
		f.env.logf("fault in %s: %s", method, chosen)
	}
	if chosen == slow {
		f.env.advance(3 * time.Second)
	}
	f.crashed = chosen == crashBefore || chosen == crashAfter
	return chosen
}

// interceptRead returns the injected error, if any, of a read from the API server.
func (f *faultInjector) interceptRead(method string) error {
	if chosen := f.chooseFault(method, false); chosen != noFault && chosen != slow {
		return errInjected
	}
	return nil
}

// interceptWrite calls apply, a write to the API server, zero, one or two times, now or later. It
// returns the error that the autoscaler sees.
func (f *faultInjector) interceptWrite(method string, apply func() error) error {
	switch f.chooseFault(method, true) {
	case rejected, crashBefore:
		return errInjected
	case responseLost, crashAfter:
		_ = apply()
		return errInjected
	case delayed:
		f.env.cluster.After(f.chooseWriteDelay(), func() error {
			_ = apply()
			return nil
		})
		return errInjected
	case duplicated:
		err := apply()
		_ = apply()
		return err
	}
	return apply()
}

// shouldServeStale decides whether a cache that was last refreshed at *refreshedAt serves old data. If
// not, it sets *refreshedAt to the current time.
func (f *faultInjector) shouldServeStale(refreshedAt *time.Time) bool {
	if f.env.now().Sub(*refreshedAt) < maxLag && f.rollPercent(f.rates.StaleReads) {
		return true
	}
	*refreshedAt = f.env.now()
	return false
}

// chooseCloudFault is the hook for memory.Cloud.Inject.
func (f *faultInjector) chooseCloudFault(call memory.Call) memory.Fault {
	isWrite := call.Op.Writes()
	chosen := f.chooseFault(string(call.Op), isWrite)
	switch {
	case chosen == crashBefore, chosen == rejected && !isWrite:
		return memory.Fault{Err: errInjected}
	case chosen == rejected:
		code := chooseOne(f.random, cloud.Throttled, cloud.Conflict, cloud.OutcomeUnknown, cloud.Denied, cloud.Other)
		return memory.Fault{Err: cloud.Wrap(code, errInjected)}
	case !isWrite:
		return memory.Fault{Stale: call.Op == memory.OpGroups && f.shouldServeStale(&f.groupsRefreshedAt)}
	}
	f.env.checker.checkCloudWrite(call)
	f.env.applyCloudBug(call)
	if chosen == delayed {
		delay := f.chooseWriteDelay()
		f.recordDeletionsInFlight(call)
		if call.Op == memory.OpDelete && f.rollPercent(f.rates.Writes) {
			// Independent faults would rarely coincide with a deletion in flight.
			f.beforeNextStep = chooseOne(f.random, f.env.loseState, func() { f.env.setClockSkew(48 * time.Hour) })
		}
		f.env.checker.checkCloudAfter(delay)
		return memory.Fault{Delay: delay}
	}
	return memory.Fault{LoseReply: chosen == responseLost || chosen == crashAfter, Repeat: chosen == duplicated}
}

// recordDeletionsInFlight records the instances that call, a delayed write, may delete.
func (f *faultInjector) recordDeletionsInFlight(call memory.Call) {
	deadline := f.env.now().Add(maxLag)
	for _, instance := range call.Instances {
		f.deletionDeadlines[instance.ID] = deadline
	}
	for instanceID, groupID := range f.env.checker.members {
		if call.Op == memory.OpEmpty && groupID == call.Group {
			f.deletionDeadlines[instanceID] = deadline
		}
	}
}

func (f *faultInjector) isDeletionInFlight(instanceID string) bool {
	return f.deletionDeadlines[instanceID].After(f.env.now())
}

// injectPatchRace runs between the read of the node nodeName and its patch. It may start a binding to
// the node, or cordon it as an administrator.
func (f *faultInjector) injectPatchRace(nodeName string) {
	node := f.env.getNode(nodeName)
	if node == nil || !f.rollPercent(f.rates.Races) {
		return
	}
	w := chooseOne(f.random, f.env.workloads...)
	if f.rollPercent(70) && isSchedulable(node) && f.env.fitsOnNode(w, node) {
		f.env.addBoundReplica(w, nodeName, maxBindDelay)
	} else if f.rollPercent(30) {
		f.env.cordonNode(nodeName)
	}
}

func isSchedulable(node *corev1.Node) bool {
	isNoSchedule := func(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoSchedule }
	return !node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, isNoSchedule)
}

// injectEvictionRace runs between the read of pod and its eviction. It may replace a StatefulSet's pod
// by a protected one with the same name.
func (f *faultInjector) injectEvictionRace(pod *corev1.Pod) {
	if f.env.getWorkload(pod).isStatefulSet && f.rollPercent(f.rates.Races) {
		f.env.replaceWithProtectedPod(pod)
	}
}

// injectSaveRace runs between a decision and its execution. It may register an instance, or add a pod
// to a node, that is being removed.
func (f *faultInjector) injectSaveRace() {
	f.env.checker.checkCloud()
	if f.crashed || !f.rollPercent(f.rates.Races/3) {
		return
	}
	for _, removal := range f.env.getSavedState().Removals {
		if f.env.unregistered[removal.Instance] && !f.isDeletionInFlight(removal.Instance) {
			f.env.registerNode(removal.Instance)
		}
		if node := f.env.getNode(removal.Instance); node != nil && f.rollPercent(50) {
			f.env.addReplicaIgnoringTaints(chooseOne(f.random, f.env.workloads...), node)
		}
	}
}
