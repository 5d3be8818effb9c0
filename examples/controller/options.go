package main

import (
	"errors"
	"flag"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/autoscale/autoscale/cloud/externalgrpc"
	"github.com/autoscale/autoscale/nodegroup"
	vpakube "github.com/autoscale/autoscale/vpa/kube"
	"github.com/autoscale/autoscale/vpa/prometheus"
)

type options struct {
	namespace                     string
	interval                      time.Duration
	dryRun, leaderElect           bool
	metricsAddress, healthAddress string

	// At most one of these three names the cloud.
	groupsFile, clusterAPI, grpcAddress string
	managementKubeconfig                string
	grpcTLS                             externalgrpc.TLS

	planner nodegroup.Config
	steer   bool

	vpaWebhook webhook.Options
	vpaHistory vpakube.HistorySource
}

func parseOptions(flags *flag.FlagSet, args []string) (options, error) {
	var o options
	flags.StringVar(&o.namespace, "namespace", name, "where the lease and the saved state are kept")
	flags.DurationVar(&o.interval, "interval", 10*time.Second, "pause between two looks at the nodes, or at a workload")
	flags.BoolVar(&o.dryRun, "dry-run", false, "log the decisions, and write nothing")
	flags.BoolVar(&o.leaderElect, "leader-elect", true, "act only while holding the lease")
	flags.StringVar(&o.metricsAddress, "metrics-address", "127.0.0.1:8080", "where /metrics is served, or 0 for nowhere")
	flags.StringVar(&o.healthAddress, "health-address", "127.0.0.1:8081", "where /healthz and /readyz are served, or 0 for nowhere")

	flags.StringVar(&o.groupsFile, "memory", "", "scale made-up nodes, of the groups in this `file`")
	flags.StringVar(&o.clusterAPI, "clusterapi", "", "scale the groups of this Cluster API cluster, as `namespace/name`")
	flags.StringVar(&o.managementKubeconfig, "clusterapi-kubeconfig", "", "`file` for the management cluster, if it is another")
	flags.StringVar(&o.grpcAddress, "grpc", "", "scale through the external provider at this `host:port`")
	flags.StringVar(&o.grpcTLS.CertFile, "grpc-cert", "", "`file` with our certificate")
	flags.StringVar(&o.grpcTLS.KeyFile, "grpc-key", "", "`file` with its key")
	flags.StringVar(&o.grpcTLS.CAFile, "grpc-ca", "", "`file` with the provider's authority")

	flags.StringVar(&o.vpaWebhook.CertDir, "vpa-certs", "", "serve VerticalPodAutoscalers, with the webhook's tls.crt and tls.key in this `directory`")
	flags.StringVar(&o.vpaWebhook.Host, "vpa-host", "127.0.0.1", "`address` on which that webhook listens")
	flags.IntVar(&o.vpaWebhook.Port, "vpa-port", webhook.DefaultPort, "`port` on which that webhook listens")
	flags.Func("vpa-prometheus", "load each new VerticalPodAutoscaler's history from the Prometheus at this `URL`", func(url string) (err error) {
		o.vpaHistory, err = prometheus.New(url, prometheus.Config{})
		return err
	})

	down := &o.planner.ScaleDown
	down.Unneeded = flags.Duration("unneeded", 10*time.Minute, "how long a node is underused before it is removed")
	down.AfterGrowth = flags.Duration("after-growth", 10*time.Minute, "how long after a scale-up no node is removed")
	flags.IntVar(&down.MaxDrains, "max-drains", 1, "how many underused nodes are drained at once")
	flags.BoolVar(&o.planner.Disruption.Consolidate, "consolidate", false, "also remove busier nodes, and replace nodes by cheaper ones")
	flags.BoolVar(&o.steer, "steer", false, "plan tightly, and nominate each pending pod for its planned node")
	o.planner.Groups = map[string]nodegroup.GroupConfig{}
	flags.Func("upgrade", "replace the outdated nodes of this `group`, one surge node at a time; may be repeated", func(id string) error {
		o.planner.Groups[id] = nodegroup.GroupConfig{Upgrade: &nodegroup.Upgrade{}}
		return nil
	})

	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if o.steer {
		o.planner.ScaleUp.Rounds = new(0) // no spare room for the scheduler's own choices
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case o.interval <= 0:
		return o, errors.New("-interval must be positive")
	case o.dryRun && o.vpaWebhook.CertDir != "":
		return o, errors.New("-vpa-certs does not support -dry-run")
	case o.vpaHistory != nil && o.vpaWebhook.CertDir == "":
		return o, errors.New("-vpa-prometheus requires -vpa-certs")
	case o.clouds() > 1:
		return o, errors.New("give only one of -memory, -clusterapi and -grpc")
	case o.steer && o.clouds() == 0:
		return o, errors.New("-steer needs one of -memory, -clusterapi and -grpc")
	}
	return o, nil
}

func (o options) clouds() (count int) {
	for _, given := range []string{o.groupsFile, o.clusterAPI, o.grpcAddress} {
		if given != "" {
			count++
		}
	}
	return count
}
