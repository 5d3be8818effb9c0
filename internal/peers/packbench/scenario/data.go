package scenario

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/internal/cmdutil/groupfile"
	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
)

// Real reads EC2's instance types and Alibaba's GPU trace from dir.
func Real(dir string) (*Source, error) {
	s := &Source{}
	err := eachRow(dir, "instances.csv", func(r *row) {
		family, size, _ := strings.Cut(r.text("name"), ".")
		read := instanceType{
			name: r.text("name"), family: family, arch: r.text("arch"), cores: r.whole("vcpu"), maxPods: r.whole("max_pods"),
			allocatable: request{r.whole("allocatable_cpu_milli"), r.whole("allocatable_memory_mib"), r.whole("gpus")},
			price:       r.number("usd_per_hour"),
		}
		s.all = append(s.all, read)
		switch {
		case family == "g5":
			s.gpu = append(s.gpu, read)
		case slices.Contains([]string{"c6i", "m6i", "r6i"}, family) && size != "metal":
			s.general = append(s.general, read)
		}
	})
	if err != nil {
		return nil, err
	}
	if len(s.general) != 27 || len(s.gpu) != 8 {
		return nil, fmt.Errorf("%s: instances.csv: want nine sizes each of c6i, m6i and r6i, and eight of g5", dir)
	}
	var trace []request
	s.trace = func(*rand.Rand) []request { return trace }
	return s, eachRow(dir, "openb_pod_list_default.csv", func(r *row) {
		trace = append(trace, request{r.whole("cpu_milli"), r.whole("memory_mib"), r.whole("num_gpu")})
	})
}

// A Solved scenario has one group, priced at 1, and a known least number of nodes.
type Solved struct {
	Scenario
	Name string
	// BestHeuristic is the fewest bins that any of the Vectorpack paper's heuristics used.
	Optimum, BestHeuristic int
}

// ReadSolved reads those of Vectorpack's three-dimensional instances whose optimum is known.
func ReadSolved(dir string) ([]*Solved, error) {
	var all []*Solved
	byID := map[string]*Solved{}
	err := eachRow(dir, "vbp3_instances.csv", func(r *row) {
		if r.text("optimum") == "" {
			return
		}
		room := r.vector("cap")
		room[corev1.ResourcePods] = count(r.whole("items"))
		bin := groupfile.Group{Name: "bin", HourlyPrice: new(1.0), Template: &corev1.Node{Status: corev1.NodeStatus{Capacity: room, Allocatable: room}}}
		solved := &Solved{Name: r.text("name"), Optimum: r.whole("optimum"), BestHeuristic: r.whole("best_heuristic")}
		solved.Groups = []Group{{Group: bin}}
		all, byID[r.text("id")] = append(all, solved), solved
	})
	if err != nil {
		return nil, err
	}
	return all, eachRow(dir, "vbp3_items.csv", func(r *row) {
		if solved := byID[r.text("id")]; solved != nil {
			spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: r.vector("w")}}}}
			solved.Pending = append(solved.Pending, newPod("Job", "item", len(solved.Pending), spec, ""))
		}
	})
}

// A row remembers a fault, so that a caller can read all its columns first.
type row struct {
	header, cells []string
	err           error
}

func eachRow(dir, name string, visit func(*row)) error {
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	defer file.Close()
	records, err := csv.NewReader(manifest.Text(file)).ReadAll()
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	if len(records) < 2 {
		return fmt.Errorf("%s: no rows", file.Name())
	}
	for i, cells := range records[1:] {
		r := &row{header: records[0], cells: cells}
		if visit(r); r.err != nil {
			return fmt.Errorf("%s: row %d: %w", file.Name(), i+1, r.err)
		}
	}
	return nil
}

func (r *row) text(column string) string {
	i := slices.Index(r.header, column)
	if i < 0 {
		r.err = fmt.Errorf("no column %q", column)
		return ""
	}
	return r.cells[i]
}

func (r *row) number(column string) float64 {
	value, err := strconv.ParseFloat(r.text(column), 64)
	if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s: %w", column, err)
	}
	return value
}

func (r *row) whole(column string) int { return int(r.number(column)) }

// vector reads three numbered columns as three resources.
func (r *row) vector(prefix string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		list[name] = count(r.whole(fmt.Sprint(prefix, i+1)))
	}
	return list
}

func count(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }
