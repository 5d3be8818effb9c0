// Shrinkbench runs package nodegroup and Cluster Autoscaler's removal simulation on the same
// objects, times whole planning passes, and prints Markdown tables. docs/nodegroup.md has the method.
//
//	go run ./shrinkbench [flags] [FOLDER...]
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/autoscale/autoscale/internal/peers/packbench/scenario"
	"github.com/autoscale/autoscale/internal/peers/report"
)

const usage = `Usage: shrinkbench [flags] [FOLDER...]

Runs the node-group planner and its peer on the same objects, and prints Markdown tables. Each
FOLDER holds cluster.json and groups.json. One with pending pods goes in the table of passes,
and one without in that of removals. With no folder it makes shrink, busy and busy × 5.

`

// A bench is one run of the command.
type bench struct {
	out          io.Writer
	peer, verify bool
	// heading is the table that has been started, and first the fresh pass that others are compared with.
	heading string
	first   time.Duration
}

func main() {
	report.Main("shrinkbench", run)
}

func run(ctx context.Context, args []string, out io.Writer) error {
	b := &bench{out: out}
	flags := flag.NewFlagSet("shrinkbench", flag.ContinueOnError)
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
	}
	flags.BoolVar(&b.peer, "peer", true, "run Cluster Autoscaler too")
	flags.BoolVar(&b.verify, "verify", true, "replay our plans through kube-scheduler's plugins")
	scale := flags.Float64("scale", 1, "1 is 1,000 nodes")
	seed := flags.Uint64("seed", 1, "the seed of the generated scenarios")
	data := flags.String("data", "", "a `folder` with the real instance types (default: made-up ones)")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if !(*scale > 0) || math.IsInf(*scale, 1) {
		return fmt.Errorf("-scale: want a positive number, not %v", *scale)
	}
	folders := flags.Args()
	if len(folders) == 0 {
		scratch, err := os.MkdirTemp("", "shrinkbench")
		if err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		if folders, err = generate(scratch, *data, *seed, *scale); err != nil {
			return err
		}
	}
	for _, dir := range folders {
		s, err := scenario.Read(dir)
		if err != nil {
			return err
		}
		measure := b.removals
		if len(s.Pending) > 0 {
			measure = b.passes
		}
		if err := measure(ctx, filepath.Base(dir), s); err != nil {
			return fmt.Errorf("%s: %w", dir, err)
		}
	}
	return nil
}

func generate(scratch, data string, seed uint64, scale float64) (folders []string, err error) {
	source := scenario.MadeUp()
	if data != "" {
		if source, err = scenario.Real(data); err != nil {
			return nil, err
		}
	}
	for _, made := range []struct {
		label, name string
		times       float64
	}{{"shrink", "shrink", 1}, {"busy", "busy", 1}, {"busy × 5", "busy", 5}} {
		folders = append(folders, filepath.Join(scratch, made.label))
		if err := source.Write(folders[len(folders)-1], made.name, seed, made.times*scale); err != nil {
			return nil, err
		}
	}
	return folders, nil
}
