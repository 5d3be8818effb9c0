// Controller is a complete autoscaler on controller-runtime, made to be copied. It scales nodes, and
// the replicas and resources of the Deployments that opt in. See docs/controller.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	hpakube "github.com/autoscale/autoscale/hpa/kube"
)

const (
	name = "autoscale"
	// prefix starts the keys of our annotations. Use a domain of your own.
	prefix = "autoscale.example.com/"
)

// controller is what the node loop and the workload reconcilers share.
type controller struct {
	options
	manager ctrl.Manager
	// cached reads from the manager's informers, and live from the API server.
	cached client.Client
	live   kubernetes.Interface
	// metrics reads the three metrics APIs.
	metrics *hpakube.MetricsReader
}

func main() {
	options, err := parseOptions(flag.CommandLine, os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	ctrl.SetLogger(logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil)))
	klog.SetLogger(ctrl.Log)
	if err := run(options); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(options options) error {
	ctx := ctrl.SetupSignalHandler()
	c, err := newController(options)
	if err != nil {
		return err
	}
	err = errors.Join(
		c.scaleNodes(ctx),
		c.serveVerticalPodAutoscalers(ctx),
		reconcileOptedIn(c, horizontal, c.scaleReplicas),
		reconcileOptedIn(c, vertical, c.sizeContainers),
		reconcileOptedIn(c, balance, c.balanceReplicas),
		reconcileOptedIn(c, addon, c.sizeAddon),
		c.manager.AddHealthzCheck("ping", healthz.Ping),
		c.manager.AddReadyzCheck("informers", c.checkInformers),
	)
	if err != nil {
		return err
	}
	return c.manager.Start(ctx)
}

func newController(options options) (*controller, error) {
	config, err := ctrl.GetConfig()
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), metricsv1beta1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:                 scheme,
		Cache:                  cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Metrics:                metricsserver.Options{BindAddress: options.metricsAddress},
		HealthProbeBindAddress: options.healthAddress,
		// A dry run must not keep the lease from a controller that acts.
		LeaderElection:                options.leaderElect && !options.dryRun,
		LeaderElectionID:              name,
		LeaderElectionNamespace:       options.namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return nil, err
	}
	metrics, err := hpakube.NewMetricsReader(config)
	if err != nil {
		return nil, err
	}
	live, err := kubernetes.NewForConfigAndClient(config, manager.GetHTTPClient())
	return &controller{options, manager, manager.GetClient(), live, metrics}, err
}

func (c *controller) checkInformers(request *http.Request) error {
	if !c.manager.GetCache().WaitForCacheSync(request.Context()) {
		return errors.New("they have not listed their objects yet")
	}
	return nil
}
