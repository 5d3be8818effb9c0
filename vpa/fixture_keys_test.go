package vpa

import (
	"bytes"
	"encoding"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/vpa/histogram"
)

// A key that no fixture has could be renamed or dropped without failing a test.
func TestFixtures_HaveEverySavedKey(t *testing.T) {
	for path, wireType := range map[string]reflect.Type{
		"testdata/history-v1-complete.json":   reflect.TypeFor[savedHistory[savedWorkloadV1]](),
		"testdata/history-v2.json":            reflect.TypeFor[savedHistory[savedWorkload]](),
		"testdata/refusals-v1-complete.json":  reflect.TypeFor[Refusals](),
		"histogram/testdata/snapshot-v1.json": reflect.TypeFor[histogram.Snapshot](),
	} {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		var document any
		require.NoError(t, json.Unmarshal(data, &document))
		assert.Empty(t, findMissingKeys(wireType, []any{document}), path)
	}
}

// findMissingKeys returns the paths of wireType's JSON keys that none of the decoded values has.
func findMissingKeys(wireType reflect.Type, values []any) (missing []string) {
	switch kind := wireType.Kind(); {
	case kind == reflect.Pointer:
		return findMissingKeys(wireType.Elem(), values)
	case kind == reflect.Slice:
		var elements []any
		for _, value := range values {
			list, _ := value.([]any)
			elements = append(elements, list...)
		}
		return findMissingKeys(wireType.Elem(), elements)
	case kind != reflect.Struct || reflect.PointerTo(wireType).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return nil
	}
	for field := range wireType.Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		var children []any
		for _, value := range values {
			if child, found := value.(map[string]any)[key]; found {
				children = append(children, child)
			}
		}
		if len(children) == 0 {
			missing = append(missing, key)
		}
		for _, path := range findMissingKeys(field.Type, children) {
			missing = append(missing, key+"."+path)
		}
	}
	return missing
}

func TestRestore_Version1OpensWhole(t *testing.T) {
	// The first is as Save wrote it, and the second is reformatted.
	for _, path := range []string{"testdata/history-v1-complete.json", "testdata/history-v1.json"} {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		var expected savedHistory[savedWorkloadV1]
		require.NoError(t, json.Unmarshal(data, &expected))

		h, err := NewHistory(HistoryConfig{})
		require.NoError(t, err)
		assert.ErrorIs(t, h.Restore(bytes.Replace(data, []byte("web"), []byte("wed"), 1)), errChecksumMismatch)
		require.NoError(t, h.Restore(data))
		upgraded, err := h.Save()
		require.NoError(t, err)
		require.NoError(t, h.Restore(upgraded))

		require.Len(t, h.workloads, len(expected.Workloads))
		for _, saved := range expected.Workloads {
			w := h.workloads[types.NamespacedName{Namespace: saved.Namespace, Name: saved.Name}]
			assert.ElementsMatch(t, saved.Overrides, convertEach(w.overrides, func(o override) overrideV1 { return overrideV1(o) }))
			assert.Equal(t, saved.Containers, convertEach(w.containers, toVersion1))
		}
	}
}

func toVersion1(u *Usage) savedUsageV1 {
	cpu := u.counts[CPU]
	saved := savedUsageV1{
		Name: u.name, CPU: u.histograms[CPU].Snapshot(), Memory: u.histograms[Memory].Snapshot(),
		Latest: toTime(u.latest), FirstCPU: toTime(cpu.first), LastCPU: toTime(cpu.last), CPUSamples: cpu.count,
		FirstMemory: toTime(u.recent.first), Today: u.recent.today, DailyPeaks: u.recent.peaks, MeanSum: u.recent.sum, MeanWeight: u.recent.weight,
	}
	for _, p := range u.pods {
		saved.Pods = append(saved.Pods, savedPodV1{
			p.name, toTime(p.ranges[CPU].last), toTime(p.ranges[Memory].last), toTime(p.lastOOM), toTime(p.window.end), p.peak, p.window.counted,
		})
	}
	for _, oom := range u.ooms {
		saved.OOMs = append(saved.OOMs, savedOOMV1{toTime(oom.at), oom.failed, oom.needed})
	}
	return saved
}
