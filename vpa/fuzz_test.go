package vpa_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

// withChecksum returns a checkpoint whose checksum is right, whatever its workloads.
func withChecksum(version int, workloads string) []byte {
	return fmt.Appendf(nil, `{"version":%d,"checksum":%d,"workloads":%s}`, version, crc32.ChecksumIEEE([]byte(workloads)), workloads)
}

func extractWorkloads(t require.TestingT, checkpoint string) string {
	var saved struct{ Workloads json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(checkpoint), &saved))
	return string(saved.Workloads)
}

// checkLoad requires that load either changes nothing or leaves a history that works.
func checkLoad(t *testing.T, load func(*vpa.History) error) {
	h := newHistory(t)
	require.NoError(t, h.Add(id("a", "app"), vpa.Sample{Time: start, CPUMillicores: 500, MemoryBytes: gi}))
	if before := save(t, h); load(h) != nil {
		require.Equal(t, before, save(t, h))
		return
	}
	if err := h.Add(id("a", "app"), vpa.Sample{Time: start.Add(2*day + 1), CPUMillicores: 900, MemoryBytes: 3 * gi}); !errors.Is(err, vpa.ErrStale) {
		require.NoError(t, err)
	}
	var a vpa.Autoscaler
	a.Namespace, a.Name = web.Namespace, web.Name
	for _, estimator := range []vpa.Estimator{vpa.Percentile{}, vpa.Adaptive{}} {
		recommendWith(t, vpa.RecommenderConfig{Estimator: estimator}, h, &a) // checks the invariants
	}
	h.Export(web, start)
	h.Expire(start)
	_, err := vpatest.CheckRestore(h, vpa.HistoryConfig{})
	require.NoError(t, err)
}

func FuzzRestore(f *testing.F) {
	f.Add(save(f, fixture(f)), false)
	f.Add(extractWorkloads(f, save(f, fixture(f))), true)
	f.Add(string(readFixture(f, "history-v1-complete.json")), false)
	f.Fuzz(func(t *testing.T, text string, seal bool) {
		data := []byte(text)
		if seal {
			data = withChecksum(2, text)
		}
		checkLoad(t, func(h *vpa.History) error { return h.Restore(data) })
	})
}

func FuzzImport(f *testing.F) {
	data, err := json.Marshal(fixture(f).Export(web, start)[0])
	require.NoError(f, err)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		var checkpoint vpa.UpstreamCheckpoint
		if json.Unmarshal(data, &checkpoint) == nil {
			checkLoad(t, func(h *vpa.History) error { return h.Import(&checkpoint) })
		}
	})
}

func FuzzAnnotations(f *testing.F) {
	f.Add(`{"requests": {"cpu": "500m"}, "limits": {"cpu": 1}}`, "a,b", "1Gi,2Gi", "memory")
	f.Add(`{"requests": {"cpu": "1e-999999999"}}`, "a", "1e-999999999", "memory,cpu")
	a, p := autoscaler(f, "startupBoost: {cpu: {factor: 3}}", oneCoreRecommendation), pod(f, "p", app("requests: {cpu: 100m}"))
	f.Fuzz(func(t *testing.T, unboosted, names, usages, starved string) {
		p.Annotations = map[string]string{"vpaCpuStartupBoost/app": unboosted}
		if resize, err := vpa.Admit(a, p, nil, vpa.SizeConfig{}); err == nil {
			require.EqualValues(t, 3000, resize.Containers[0].CPU.Target)
			require.Equal(t, "p:ResizeInPlace:BoostEnded", describePlan(t, start, vpatest.Workload(a, resize.Apply(p)), vpa.UpdateConfig{}))
		}

		event := &corev1.Event{Reason: "Evicted", InvolvedObject: corev1.ObjectReference{Kind: "Pod"}}
		event.Annotations = map[string]string{"offending_containers": names, "offending_containers_usage": usages, "starved_resource": starved}
		ooms, _ := vpa.EvictionOOMs(event)
		for name := range ooms {
			require.Contains(t, names, name)
		}
	})
}
