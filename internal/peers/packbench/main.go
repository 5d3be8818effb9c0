// Packbench runs binpack, Cluster Autoscaler's estimator and Karpenter's scheduler
// on the same objects, and prints Markdown tables. docs/benchmarks.md has the method.
//
//	go run ./packbench [flags] [FOLDER...]
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/autoscale/autoscale/internal/peers/packbench/scenario"
	"github.com/autoscale/autoscale/internal/peers/report"
)

const usage = `Usage: packbench [flags] [FOLDER...]

Runs binpack and its peers on the same objects, and prints Markdown tables. Each FOLDER
holds cluster.json and groups.json; with folders, nothing is generated and only the
peers table is printed.

`

// A bench is one run of the command.
type bench struct {
	out                           io.Writer
	scenarios, contenders, tables []string
	realised                      []string // scenarios
	seeds                         []uint64
	scale, effort                 float64
	limit                         time.Duration
	data, scratch                 string
	folders                       []string
	source                        *scenario.Source
}

// An input is a scenario's folder.
type input struct {
	label, dir string
	name       string // of the scenario, if it was generated
}

func main() {
	serveIfChild()
	report.Main("packbench", run)
}

func run(ctx context.Context, args []string, out io.Writer) error {
	b, err := parse(args, out)
	if err != nil {
		return err
	}
	if len(b.folders) > 0 {
		var inputs []input
		for _, dir := range b.folders {
			inputs = append(inputs, input{label: filepath.Base(dir), dir: dir})
		}
		return b.compare(ctx, inputs)
	}
	if b.source = scenario.MadeUp(); b.data != "" {
		if b.source, err = scenario.Real(b.data); err != nil {
			return err
		}
	}
	if b.scratch == "" {
		if b.scratch, err = os.MkdirTemp("", "packbench"); err != nil {
			return err
		}
		defer os.RemoveAll(b.scratch)
	}
	tables := map[string]func(context.Context) error{"peers": b.peers, "growth": b.growth, "optima": b.optima}
	for _, name := range b.tables {
		if err := tables[name](ctx); err != nil {
			return err
		}
	}
	return nil
}

func parse(args []string, out io.Writer) (*bench, error) {
	b := &bench{out: out, seeds: []uint64{1}}
	flags := flag.NewFlagSet("packbench", flag.ContinueOnError)
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
	}
	subsetFlag(flags, &b.scenarios, "scenarios", scenario.Names)
	subsetFlag(flags, &b.contenders, "contenders", []string{us, "ca", "ca-fastpath", "karpenter"})
	subsetFlag(flags, &b.tables, "tables", []string{"peers", "growth", "optima"})
	b.realised = []string{"services", "gpu", "spread"}
	flags.Func("realised", "a `list` of the scenarios whose pods kube-scheduler's plugins then place (default services,gpu,spread)", func(text string) error {
		b.realised = strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
		return nil
	})
	flags.Func("seeds", "a `list` of seeds and ranges, such as 1,5-8 (default 1)", b.setSeeds)
	flags.Float64Var(&b.scale, "scale", 0, "1 is 10,000 pods (default 1, and 0.02 too for services, gpu and spread)")
	flags.DurationVar(&b.limit, "cap", 2*time.Minute, "stop a peer whose decision takes this long; 0 never does")
	flags.Float64Var(&b.effort, "effort", 10, "the larger Effort of the optima table")
	flags.StringVar(&b.data, "data", "", "a `folder` with the real instance types, GPU trace and solved instances (default: made-up ones, and no optima table)")
	flags.StringVar(&b.scratch, "keep", "", "keep the generated scenarios in this `folder`")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	b.folders = flags.Args()
	switch {
	case !(b.scale >= 0) || math.IsInf(b.scale, 1):
		return nil, fmt.Errorf("-scale: want a positive number, not %v", b.scale)
	case b.limit < 0:
		return nil, fmt.Errorf("-cap: %v is negative", b.limit)
	}
	return b, nil
}

func subsetFlag(flags *flag.FlagSet, chosen *[]string, name string, all []string) {
	*chosen = all
	flags.Func(name, "a `list` out of "+strings.Join(all, ",")+" (default all)", func(text string) error {
		*chosen = strings.Split(text, ",")
		for _, item := range *chosen {
			if !slices.Contains(all, item) {
				return fmt.Errorf("%q is not one of %s", item, strings.Join(all, ","))
			}
		}
		return nil
	})
}

func (b *bench) setSeeds(text string) error {
	b.seeds = nil
	for item := range strings.SplitSeq(text, ",") {
		ends := strings.SplitN(item, "-", 2)
		first, firstErr := strconv.ParseUint(ends[0], 10, 16)
		last, lastErr := strconv.ParseUint(ends[len(ends)-1], 10, 16)
		if firstErr != nil || lastErr != nil || last < first {
			return fmt.Errorf("%q is not a seed from 0 to 65535, or a range of them", item)
		}
		for seed := first; seed <= last; seed++ {
			b.seeds = append(b.seeds, seed)
		}
	}
	return nil
}

func (b *bench) generate(name string, scale float64, seed uint64) (input, error) {
	in := input{name: name, label: name, dir: filepath.Join(b.scratch, fmt.Sprintf("%s-%g-%d", name, scale, seed))}
	if scale != 1 {
		in.label += fmt.Sprintf(" × %g", scale)
	}
	if len(b.seeds) > 1 {
		in.label += fmt.Sprint(", seed ", seed)
	}
	return in, b.source.Write(in.dir, name, seed, scale)
}
