// Package timelinefile reads a timeline from a directory, whose format docs/simulate.md describes.
package timelinefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	strictjson "sigs.k8s.io/json"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/internal/cmdutil/groupfile"
	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
	"github.com/autoscale/autoscale/nodegroup/simulator"
	"github.com/autoscale/autoscale/nodegroup/simulator/timeline"
)

// The files of a timeline's directory.
const (
	TimelineFile = "timeline.json"
	GroupsFile   = "groups.json"
	ClusterFile  = "cluster.json"
)

// Read reads and validates the timeline in directory.
func Read(directory string) (*timeline.Timeline, error) {
	t := &timeline.Timeline{}
	for _, part := range []struct {
		name string
		read func(*timeline.Timeline, string, io.Reader) error
	}{{TimelineFile, readTimeline}, {GroupsFile, readGroups}, {ClusterFile, readDaemonSets}} {
		file, err := os.Open(filepath.Join(directory, part.name))
		if err != nil {
			return nil, err
		}
		if err := errors.Join(part.read(t, file.Name(), file), file.Close()); err != nil {
			return nil, err
		}
	}
	if err := t.Validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", directory, err)
	}
	return t, nil
}

type timelineJSON struct {
	WarmupSeconds            int32          `json:"warmupSeconds"`
	DurationSeconds          int32          `json:"durationSeconds"`
	Workloads                []workloadJSON `json:"workloads"`
	SpotInterruptionsPerHour float64        `json:"spotInterruptionsPerHour"`
	SpotOutages              [][]int32      `json:"spotOutages"`
}

type workloadJSON struct {
	Name           string              `json:"name"`
	Kind           simulator.Kind      `json:"kind"`
	Spec           json.RawMessage     `json:"spec"`
	Annotations    map[string]string   `json:"annotations"`
	Replicas       [][]int32           `json:"replicas"`
	Rollouts       []int32             `json:"rollouts"`
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable"`
	RunSeconds     int32               `json:"runSeconds"`
}

func toDuration(seconds int32) time.Duration { return time.Duration(seconds) * time.Second }

func readTimeline(t *timeline.Timeline, path string, source io.Reader) error {
	data, err := manifest.JSON(source)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	var parsed timelineJSON
	unknownFields, err := strictjson.UnmarshalStrict(data, &parsed)
	if err := errors.Join(append(unknownFields, err)...); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	t.Warmup, t.Duration = toDuration(parsed.WarmupSeconds), toDuration(parsed.DurationSeconds)
	t.SpotInterruptionsPerHour = parsed.SpotInterruptionsPerHour
	for index, pair := range parsed.SpotOutages {
		if len(pair) != 2 {
			return fmt.Errorf("%s: spotOutages[%d]: expected [start, end]", path, index)
		}
		t.SpotOutages = append(t.SpotOutages, timeline.Interval{Start: toDuration(pair[0]), End: toDuration(pair[1])})
	}
	for index, item := range parsed.Workloads {
		workload, err := item.toWorkload()
		if err != nil {
			return fmt.Errorf("%s: workloads[%d].%w", path, index, err)
		}
		t.Workloads = append(t.Workloads, workload)
	}
	return nil
}

// toWorkload returns an error that starts with the name of a field.
func (w workloadJSON) toWorkload() (timeline.Workload, error) {
	workload := timeline.Workload{
		Name: w.Name, Kind: w.Kind, Annotations: w.Annotations, MaxUnavailable: w.MaxUnavailable, RunTime: toDuration(w.RunSeconds),
	}
	if w.Kind == "ReplicaSet" {
		workload.Kind = simulator.Deployment
	}
	if len(w.Spec) == 0 {
		return workload, errors.New("spec: required")
	}
	if err := manifest.Unmarshal(w.Spec, &workload.Spec); err != nil {
		return workload, fmt.Errorf("spec: %w", err)
	}
	if len(workload.Spec.Containers) == 0 {
		return workload, errors.New("spec.containers: required")
	}
	for index, pair := range w.Replicas {
		if len(pair) != 2 {
			return workload, fmt.Errorf("replicas[%d]: expected [second, count]", index)
		}
		workload.Replicas = append(workload.Replicas, timeline.ReplicaChange{At: toDuration(pair[0]), Count: int(pair[1])})
	}
	for _, second := range w.Rollouts {
		workload.Rollouts = append(workload.Rollouts, toDuration(second))
	}
	return workload, nil
}

func readGroups(t *timeline.Timeline, path string, source io.Reader) error {
	groups, err := groupfile.Read(path, source)
	for _, group := range groups {
		t.Groups = append(t.Groups, memory.GroupSpec{
			ID: group.Name, MinSize: group.MinSize, MaxSize: ptr.Deref(group.MaxSize, math.MaxInt32),
			Template: group.Template, HourlyPrice: group.HourlyPrice,
		})
	}
	return err
}

func readDaemonSets(t *timeline.Timeline, path string, source io.Reader) error {
	var daemonSets []appsv1.DaemonSet
	var nodes []corev1.Node
	var pods []corev1.Pod
	_, err := manifest.Read(path, source,
		manifest.Into("apps/v1", "DaemonSet", &daemonSets), manifest.Into("v1", "Node", &nodes), manifest.Into("v1", "Pod", &pods))
	if err != nil {
		return err
	}
	if len(nodes)+len(pods) > 0 {
		return fmt.Errorf("%s: has %d nodes and %d pods, but a timeline starts with none", path, len(nodes), len(pods))
	}
	for index := range daemonSets {
		t.DaemonSets = append(t.DaemonSets, &daemonSets[index])
	}
	return nil
}
