// Package clusterautoscaler runs Cluster Autoscaler's whole loop, with the defaults of its flags, on a
// simulated cluster.
//
// Cluster Autoscaler reads the wall clock and drains nodes in goroutines, so it must run in a
// [testing/synctest] bubble, whose clock [Autoscaler.Step] keeps aligned with the simulator's. Its
// goroutines never end, so the process must exit inside the bubble.
package clusterautoscaler

import (
	"context"
	"fmt"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/klog/v2"
	"sigs.k8s.io/cluster-autoscaler/pkg/builder"
	"sigs.k8s.io/cluster-autoscaler/pkg/config/flags"
	"sigs.k8s.io/cluster-autoscaler/pkg/core"
	"sigs.k8s.io/cluster-autoscaler/pkg/debuggingsnapshot"
	"sigs.k8s.io/cluster-autoscaler/pkg/loop"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/autoscale/autoscale/nodegroup/simulator"
)

const (
	// firstLoopDelay is the offset of the first loop in a tick. A scale-up is skipped while all
	// pending pods are younger than 2 s.
	firstLoopDelay = 2 * time.Second
	// loopDuration is the virtual time between consecutive loops of one tick.
	loopDuration = 100 * time.Millisecond
)

// Autoscaler is Cluster Autoscaler as a [simulator.Autoscaler].
type Autoscaler struct {
	cluster    *simulator.Cluster
	tick       time.Duration
	clientset  *fake.Clientset
	autoscaler core.Autoscaler
}

// nopManager satisfies the builder, which uses its results only for features that are off by default.
type nopManager struct{ manager.Manager }

func (nopManager) GetClient() client.Client { return nil }
func (nopManager) GetCache() cache.Cache    { return nil }

// New returns Cluster Autoscaler for a cluster whose Config.Tick is tick. It turns klog off for the process.
func New(ctx context.Context, cluster *simulator.Cluster, tick time.Duration) (*Autoscaler, error) {
	klog.SetLogger(logr.Discard())
	time.Sleep(time.Until(cluster.Now()))

	var defaults flags.AutoscalingFlags
	defaults.AddFlags(pflag.NewFlagSet("cluster-autoscaler", pflag.ContinueOnError))
	options, err := defaults.Options()
	if err != nil {
		return nil, err
	}
	// Encoding the status takes a third of a small cluster's loop, and affects no decision.
	options.WriteStatusConfigMap = false
	provider, err := newProvider(ctx, cluster.Cloud())
	if err != nil {
		return nil, err
	}
	clientset := newClientset(ctx, cluster)
	factory := informers.NewSharedInformerFactory(clientset, 0)
	autoscaler, _, err := builder.New(options).
		WithDebuggingSnapshotter(debuggingsnapshot.NewDebuggingSnapshotter(false)).
		WithManager(nopManager{}).
		WithKubeClient(clientset).
		WithInformerFactory(factory).
		WithPodObserver(&loop.UnschedulablePodObserver{}).
		WithCloudProvider(provider).
		Build(ctx)
	if err != nil {
		return nil, fmt.Errorf("build Cluster Autoscaler: %w", err)
	}
	cluster.Watch(func(event simulator.Event) { updateCaches(factory, event) })
	if err := autoscaler.Start(); err != nil {
		return nil, fmt.Errorf("start Cluster Autoscaler: %w", err)
	}
	return &Autoscaler{cluster: cluster, tick: tick, clientset: clientset, autoscaler: autoscaler}, nil
}

// Step implements [simulator.Autoscaler]. It runs one loop, and another after each that scaled up or
// deleted a node, as --frequent-loops-enabled does. Drains then run until the end of the tick.
func (a *Autoscaler) Step(ctx context.Context) error {
	tickEnd := a.cluster.Now().Add(a.tick)
	time.Sleep(time.Until(a.cluster.Now().Add(firstLoopDelay)))
	for time.Now().Before(tickEnd) {
		loopStart := time.Now()
		if err := a.autoscaler.RunOnce(ctx, loopStart); err != nil {
			return fmt.Errorf("RunOnce: %w", err)
		}
		if a.autoscaler.LastScaleUpTime().Before(loopStart) && a.autoscaler.LastScaleDownDeleteTime().Before(loopStart) {
			break
		}
		time.Sleep(loopDuration)
	}
	time.Sleep(time.Until(tickEnd))
	// All other goroutines are now blocked until the next Step, so the caller may use the simulator.
	synctest.Wait()
	a.clientset.ClearActions()
	return nil
}
