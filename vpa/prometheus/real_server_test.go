package prometheus_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/prometheus"
)

// startPrometheus runs the program that PROMETHEUS names on loopback, and returns its URL.
func startPrometheus(t *testing.T) string {
	program := os.Getenv("PROMETHEUS")
	if program == "" {
		t.Skip("set PROMETHEUS to the prometheus program, or run make e2e")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())
	directory := t.TempDir()
	configFile := filepath.Join(directory, "prometheus.yml")
	require.NoError(t, os.WriteFile(configFile, nil, 0o600))

	command := exec.CommandContext(t.Context(), program, "--config.file="+configFile, "--storage.tsdb.path="+filepath.Join(directory, "data"),
		"--web.listen-address="+address, "--web.enable-remote-write-receiver", "--log.level=warn",
		// Without compaction, samples that are days old stay appendable.
		"--storage.tsdb.min-block-duration=30d", "--storage.tsdb.max-block-duration=30d")
	command.Stderr = t.Output()
	require.NoError(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // The test's context has killed it.
	require.Eventually(t, func() bool {
		response, err := http.Get("http://" + address + "/-/ready")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	}, 2*time.Minute, 100*time.Millisecond)
	return "http://" + address
}

func appendField(message []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), value)
}

// appendSeries adds a series with a sample every 30 seconds to a remote write request. value takes
// the time since start.
func appendSeries(request []byte, labels map[string]string, start, end time.Time, value func(time.Duration) float64) []byte {
	var series []byte
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		series = appendField(series, 1, appendField(appendField(nil, 1, []byte(name)), 2, []byte(labels[name])))
	}
	for at := start; !at.After(end); at = at.Add(30 * time.Second) {
		sample := protowire.AppendFixed64(protowire.AppendTag(nil, 1, protowire.Fixed64Type), math.Float64bits(value(at.Sub(start))))
		sample = protowire.AppendVarint(protowire.AppendTag(sample, 2, protowire.VarintType), uint64(at.UnixMilli()))
		series = appendField(series, 2, sample)
	}
	return appendField(request, 1, series)
}

// backfill sends a remote write request, as a Snappy block of one uncompressed literal. An empty server
// accepts samples from the time of the request's first.
func backfill(t *testing.T, address string, request []byte) {
	const literalWith32BitLength = 63 << 2
	block := append(binary.AppendUvarint(nil, uint64(len(request))), literalWith32BitLength)
	block = append(binary.LittleEndian.AppendUint32(block, uint32(len(request)-1)), request...)
	response, err := http.Post(address+"/api/v1/write", "application/x-protobuf", bytes.NewReader(block))
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusNoContent, response.StatusCode, string(body))
}

func TestSource_RealPrometheus(t *testing.T) {
	address := startPrometheus(t)
	const cluster = "eu \"1\" \\ }"
	start, rollout := now.Add(-9*24*time.Hour), now.Add(-2*24*time.Hour)
	var request []byte
	addContainer := func(cluster, job, pod, container string, start, end time.Time, cores float64, memory func(time.Duration) float64) {
		labels := map[string]string{"cluster": cluster, "job": job, "namespace": "shop", "pod": pod, "container": container}
		labels["__name__"] = "container_cpu_usage_seconds_total"
		request = appendSeries(request, labels, start, end, func(age time.Duration) float64 { return cores * age.Seconds() })
		labels["__name__"] = "container_memory_working_set_bytes"
		request = appendSeries(request, labels, start, end, memory)
	}
	constant := func(time.Duration) float64 { return 8 << 30 }
	// The peaks fall between two steps.
	spiky := func(age time.Duration) float64 {
		if age%time.Hour == 0 {
			return 1 << 30
		}
		return 1 << 20
	}
	addContainer(cluster, "kubelet", "web-d4d7dc66-x7ndc", "app", start, rollout, 0.5, spiky)
	addContainer(cluster, "kubelet", "adopted", "app", rollout, now, 0.5, spiky)
	addContainer(cluster, "duplicate", "adopted", "app", rollout, now, 0.5, spiky)
	addContainer(cluster, "kubelet", "adopted", "POD", rollout, now, 4, constant)
	addContainer(cluster, "kubelet", "web-api-5d8f7c9b4d-x2x7z", "app", rollout, now, 4, constant)
	addContainer("us", "kubelet", "web-5d8f7c9b4d-q7m4k", "app", rollout, now, 4, constant)
	for _, labels := range []map[string]string{
		newOwnerSeries("Pod", "adopted", "ReplicaSet", "web-5d8f7c9b4d"),
		newOwnerSeries("ReplicaSet", "web-5d8f7c9b4d", "Deployment", "web"),
	} {
		labels["cluster"] = cluster
		request = appendSeries(request, labels, rollout, now, func(time.Duration) float64 { return 1 })
	}
	backfill(t, address, request)

	source := newSource(t, address, prometheus.Config{MatchLabels: map[string]string{"cluster": cluster}})
	history, autoscaler := newHistory(t), newAutoscaler("Deployment", "web")
	require.NoError(t, source.LoadHistory(t.Context(), history, autoscaler, now))
	recommender, err := vpa.NewRecommender(vpa.RecommenderConfig{})
	require.NoError(t, err)
	recommendation, err := recommender.Recommend(history, autoscaler, nil)
	require.NoError(t, err)
	require.Len(t, recommendation.Containers, 1)
	assert.EqualValues(t, 587, recommendation.Containers[0].CPU.Target)
	assert.EqualValues(t, 1238659775, recommendation.Containers[0].Memory.Target)
	// Eight days exceed the limit of 11,000 points. The rate of the old pod continues for under 5 minutes.
	assert.InDelta(t, 8*24*60, countCPUSamples(history, autoscaler), 5)

	namespaces, err := source.ListNamespaces(t.Context(), now)
	require.NoError(t, err)
	assert.Equal(t, []string{"shop"}, namespaces)
	workloads := map[string]string{}
	for _, sample := range readSamples(t, source, "shop") {
		workloads[sample.Pod] = sample.Workload
	}
	assert.Equal(t, map[string]string{"web-d4d7dc66-x7ndc": "web", "adopted": "web", "web-api-5d8f7c9b4d-x2x7z": "web-api"}, workloads)
}
