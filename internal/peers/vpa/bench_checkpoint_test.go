package vpa

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/model"

	"github.com/autoscale/autoscale/vpa"
)

func (f *fleet) export() (checkpoints []vpa.UpstreamCheckpoint) {
	for _, w := range f.workloads {
		checkpoints = append(checkpoints, f.ours.Export(types.NamespacedName{Namespace: w.Autoscaler.Namespace, Name: w.Autoscaler.Name}, start)...)
	}
	return checkpoints
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// BenchmarkCheckpoints times one container's way to a checkpoint and back. Save and Restore
// make and take JSON, so for those upstream's side does too, of its checkpoints' status alone.
func BenchmarkCheckpoints(b *testing.B) {
	for _, containers := range []int{10, 20000} {
		b.Run(fmt.Sprint("containers=", containers), func(b *testing.B) {
			f, rounds := newFleet(b, containers, 1), max(1, 500/containers)
			theirSave := func() (saved []*api.VerticalPodAutoscalerCheckpointStatus) {
				for _, v := range f.theirs {
					saved = append(saved, must(v.AggregateStateByContainerName()["app"].SaveToCheckpoint()))
				}
				return saved
			}
			theirLoad := func(saved []*api.VerticalPodAutoscalerCheckpointStatus) {
				for _, status := range saved {
					must(0, model.NewAggregateContainerState().LoadFromCheckpoint(status))
				}
			}
			exported, statuses, empty := f.export(), theirSave(), make([]*vpa.History, rounds)
			ourJSON, theirJSON := must(f.ours.Save()), must(json.Marshal(statuses))
			require.Len(b, exported, len(statuses))
			run := func(name string, ours func(*vpa.History), theirs func()) {
				b.Run(name, func(b *testing.B) {
					compareBenchmarks(b, rounds*containers, func() {
						for i := range empty {
							empty[i] = newHistory(b)
						}
					}, func() {
						for _, h := range empty {
							ours(h)
						}
					}, repeat(rounds, theirs))
				})
			}
			run("Export", func(*vpa.History) { f.export() }, func() { theirSave() })
			run("Import", func(h *vpa.History) {
				for i := range exported {
					must(0, h.Import(&exported[i]))
				}
			}, func() { theirLoad(statuses) })
			run("Save", func(*vpa.History) { must(f.ours.Save()) }, func() { must(json.Marshal(theirSave())) })
			run("Restore", func(h *vpa.History) { must(0, h.Restore(ourJSON)) }, func() {
				var saved []*api.VerticalPodAutoscalerCheckpointStatus
				must(0, json.Unmarshal(theirJSON, &saved))
				theirLoad(saved)
			})
		})
	}
}
