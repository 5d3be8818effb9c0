// Plan says which nodes to add for a cluster's pending pods, at the least cost, and which can go.
// It only reads files. With no flags it runs on a made-up sample.
//
//	go run ./examples/plan -cluster cluster.json -groups groups.yaml
package main

import (
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"time"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/cmdutil/cli"
)

const kubectlGet = "kubectl get nodes,pods,daemonsets,pdb,namespaces,limitranges,runtimeclasses," +
	"pvc,pv,storageclasses,csinodes,csidrivers,csistoragecapacities,volumeattachments -A -o json"

const help = `Plan says which nodes to add for a cluster's pending pods, at the least cost, and which
can go. It changes nothing. With no flags it runs on a made-up sample.

  ` + kubectlGet + ` |
    go run ./examples/plan -cluster -

Without -groups, node groups are inferred from the nodes' pool, instance-type and zone
labels. They have no prices, so the plan is the one that wastes least. A groups file is a list:

  - name: general
    maxSize: 20                    # existing nodes included
    hourlyPrice: 0.19
    nodeSelector: {pool: general}  # which existing nodes belong
    template:                      # a Node; leave it out to copy an existing one
      status: {allocatable: {cpu: 3900m, memory: 14Gi, pods: 58}}`

var (
	//go:embed sample/cluster.yaml
	sampleCluster []byte
	//go:embed sample/groups.yaml
	sampleGroups []byte
)

func main() {
	os.Exit(cli.Run("plan", os.Args[1:], os.Stdin, os.Stdout, os.Stderr, run))
}

func run(p *cli.Program) error {
	clusterPath := p.Flags.String("cluster", "", "a `file` that kubectl get printed as JSON or YAML, or - for standard input")
	groupsPath := p.Flags.String("groups", "", "a YAML or JSON `file` of node groups (default: inferred from the nodes)")
	consolidate := p.Flags.Bool("consolidate", false, "also remove nodes above the utilization threshold, and replace nodes by cheaper ones")
	var config binpack.ClusterConfig
	p.Flags.Func("kubernetes-version", "the control plane's `version`, such as 1.35 (default: the newest kubelet's)", func(text string) error {
		config.Version = text
		_, err := binpack.NewCluster(binpack.Objects{}, config)
		return err
	})
	if err := p.Parse(help); err != nil {
		return err
	}
	dump, err := readDump(p, *clusterPath)
	if err != nil {
		return err
	}
	dump.consolidate = *consolidate
	var file *groupsFile
	if *groupsPath != "" || *clusterPath == "" {
		if file, err = readGroups(p, *groupsPath); err != nil {
			return err
		}
	}

	start := time.Now()
	groups, err := findGroups(file, dump.Nodes)
	if err != nil {
		return err
	}
	if err := dump.requireKinds(groups); err != nil {
		return err
	}
	config.Version = cmp.Or(config.Version, dump.newestKubelet())
	plan, err := dump.plan(config, groups, p.NowOr(start))
	if err != nil {
		return fmt.Errorf("%s: %w", dump.name, err)
	}
	took := time.Since(start)

	p.Notef("Planned for %s with %s in %v.", count(len(dump.pending), "pending pod"), count(len(groups), "node group"), took.Round(10*time.Microsecond))
	dump.noteDoubts(p, groups, plan.Plan)
	return p.Print(newReport(plan, took), func(t *cli.Table) {
		printAdditions(t, plan, groups)
		printRemovals(t, plan.Plan, plan.prices)
	})
}
