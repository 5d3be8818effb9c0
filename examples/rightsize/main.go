// Rightsize recommends CPU and memory requests from containers' recorded usage, and can replay
// that usage to score the recommendations.
package main

import (
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
	"github.com/autoscale/autoscale/internal/cmdutil/usagefile"
	"github.com/autoscale/autoscale/vpa"
)

const help = `
Usage: rightsize [-usage FILE | -cpu FILE -memory FILE | -prometheus-url URL]
                 [-estimator percentile|adaptive] [-backtest]

Recommends CPU and memory requests for each series, which is one container of a
workload or a pod. With no input it reads a synthetic sample. A FILE may be
gzipped (.gz), or - for standard input. With -now, later samples are skipped.

-usage takes CSV with a row for each series and time, such as
  series,unix_seconds,cpu_millicores,memory_bytes
  time,namespace,pod,container,cpu_cores,memory_mib
Either resource may be absent. Times are Unix seconds or milliseconds, or dates
such as 2027-01-04 13:00:00, which are in UTC unless they have an offset. The
-column and -unit flags describe a file with other headings.

-cpu and -memory take CSV of one resource, with a value column or, as Grafana
and Cloud Monitoring export it, with one column for each series.

-prometheus-cpu and -prometheus-memory take responses of /api/v1/query_range to
  sum by (namespace, pod, container) (rate(container_cpu_usage_seconds_total{container!=""}[5m]))
  max by (namespace, pod, container) (container_memory_working_set_bytes{container!=""})

The limits are a million series, 1 MiB for a row, 64 MiB for one series of a
response, 100 million values in series that are out of time order or grouped by
workload, and 4 GiB for a file on disk. Pipe a larger one to standard input.`

//go:embed sample.csv
var sample []byte

func main() {
	os.Exit(cli.Run("rightsize", os.Args[1:], os.Stdin, os.Stdout, os.Stderr, run))
}

// fileOptions holds the flags for reading files. The arrays are by resource.
type fileOptions struct {
	usagePath               string
	csvPaths, responsePaths [2]string
	format                  usagefile.Format
}

func (o *fileOptions) registerFlags(flags *flag.FlagSet) {
	flags.StringVar(&o.usagePath, "usage", "", "CSV `file` of usage")
	flags.StringVar(&o.csvPaths[vpa.CPU], "cpu", "", "CSV `file` of CPU usage")
	flags.StringVar(&o.csvPaths[vpa.Memory], "memory", "", "CSV `file` of memory usage")
	flags.StringVar(&o.responsePaths[vpa.CPU], "prometheus-cpu", "", "`file` with a Prometheus range query of CPU, in cores")
	flags.StringVar(&o.responsePaths[vpa.Memory], "prometheus-memory", "", "`file` with a Prometheus range query of memory, in bytes")
	o.format.RegisterFlags(flags)
}

func (o *fileOptions) listFiles() ([]usagefile.File, error) {
	var files []usagefile.File
	for _, resource := range []vpa.Resource{vpa.CPU, vpa.Memory} {
		switch csvPath, responsePath := o.csvPaths[resource], o.responsePaths[resource]; {
		case csvPath != "" && responsePath != "":
			return nil, fmt.Errorf("set either -%s or -prometheus-%[1]s, not both", resource)
		case csvPath != "":
			files = append(files, usagefile.File{Path: csvPath, Read: o.format.NewCSVReader(resource)})
		case responsePath != "":
			files = append(files, usagefile.File{Path: responsePath, Read: o.format.NewResponseReader(resource)})
		}
	}
	if o.usagePath == "" {
		return files, nil
	}
	if files != nil {
		return nil, errors.New("set either -usage or a file for each resource, not both")
	}
	return []usagefile.File{{Path: o.usagePath, Read: o.format.NewCSVReader(vpa.CPU, vpa.Memory)}}, nil
}

func run(program *cli.Program) error {
	var fileFlags fileOptions
	var serverFlags serverOptions
	fileFlags.registerFlags(program.Flags)
	serverFlags.registerFlags(program.Flags)
	estimatorName := program.Flags.String("estimator", "percentile", "percentile, which is the Vertical Pod Autoscaler's rule, or adaptive, which runs out of memory less often")
	withBacktest := program.Flags.Bool("backtest", false, "also resize daily after two days of warm-up, and score the result")
	if err := program.Parse(help); err != nil {
		return err
	}
	estimator := map[string]vpa.Estimator{"percentile": vpa.Percentile{}, "adaptive": vpa.Adaptive{}}[*estimatorName]
	if estimator == nil {
		return fmt.Errorf("-estimator is %q: expected percentile or adaptive", *estimatorName)
	}
	recommender, err := vpa.NewRecommender(vpa.RecommenderConfig{Estimator: estimator})
	if err != nil {
		return err
	}
	recorded, err := readUsage(program, &fileFlags, &serverFlags, func() (*recorder, error) { return newRecorder(recommender, *withBacktest) })
	if err != nil {
		return err
	}
	return program.Print(recorded.results, func(table *cli.Table) { printTable(table, recorded.results, *withBacktest) })
}

// readUsage returns a recorder that has read the input which the flags name.
func readUsage(program *cli.Program, fileFlags *fileOptions, serverFlags *serverOptions, makeRecorder func() (*recorder, error)) (*recorder, error) {
	files, err := fileFlags.listFiles()
	switch {
	case err != nil:
		return nil, err
	case serverFlags.url != "" && files != nil:
		return nil, errors.New("set either -prometheus-url or files, not both")
	case serverFlags.url != "":
		recorded, err := makeRecorder()
		if err != nil {
			return nil, err
		}
		if err := readServer(program, serverFlags, fileFlags.format.Grouping, recorded); err != nil {
			return nil, fmt.Errorf("-prometheus-url: %w", err)
		}
		return recorded, nil
	case files == nil:
		program.Notef("no input given: reading a synthetic sample")
		files = []usagefile.File{{Default: sample, Read: fileFlags.format.NewCSVReader(vpa.CPU, vpa.Memory)}}
	}
	printedNotes := map[string]bool{}
	fileFlags.format.Note = func(message string) {
		if !printedNotes[message] {
			printedNotes[message] = true
			program.Notef("%s", message)
		}
	}
	return usagefile.Load(program, files, makeRecorder)
}
