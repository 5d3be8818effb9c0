package prometheus_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/prometheus"
)

func newSource(t *testing.T, address string, config prometheus.Config) *prometheus.Source {
	source, err := prometheus.New(address, config)
	require.NoError(t, err)
	return source
}

func newHistory(t *testing.T) *vpa.History {
	history, err := vpa.NewHistory(vpa.HistoryConfig{})
	require.NoError(t, err)
	return history
}

func readSamples(t *testing.T, source *prometheus.Source, namespace string) (samples []prometheus.Sample) {
	require.NoError(t, source.ReadUsage(t.Context(), namespace, now, func(sample prometheus.Sample) error {
		samples = append(samples, sample)
		return nil
	}))
	return samples
}

func countCPUSamples(history *vpa.History, autoscaler *vpa.Autoscaler) (count int) {
	for _, checkpoint := range history.Export(types.NamespacedName{Namespace: autoscaler.Namespace, Name: autoscaler.Name}, now) {
		count += int(checkpoint.Status.TotalSamplesCount)
	}
	return count
}

func TestLoadHistory_SelectsPodsOfTarget(t *testing.T) {
	var pods []fakePod
	for _, name := range []string{
		"web-5d8f7c9b4d-x2x7z", "web-d4d7dc66-x7ndc", "web-api-5d8f7c9b4d-q7m4k", "web-0", "web-x2x7z", "backup-29997120-q7m4k", "adopted",
	} {
		pods = append(pods, fakePod{name, 1, 1})
	}
	ownedByWeb := []map[string]string{
		newOwnerSeries("Pod", "adopted", "ReplicaSet", "web-5d8f7c9b4d"),
		newOwnerSeries("ReplicaSet", "web-5d8f7c9b4d", "Deployment", "web"),
	}
	for name, test := range map[string]struct {
		kind, target     string
		owners           []map[string]string
		expectedPodCount int
	}{
		"Deployment by name":  {"Deployment", "web", nil, 2},
		"StatefulSet by name": {"StatefulSet", "web", nil, 1},
		"DaemonSet by name":   {"DaemonSet", "web", nil, 1},
		"CronJob by name":     {"CronJob", "backup", nil, 1},
		"custom kind by name": {"Rollout", "web-api", nil, 1},
		"no pods":             {"Deployment", "absent", nil, 0},
		"name is not a regex": {"Deployment", "web.*", nil, 0},
		"owner adds a pod":    {"Deployment", "web", ownedByWeb, 3},
		"owner removes a pod": {"Deployment", "web", []map[string]string{newOwnerSeries("Pod", "web-d4d7dc66-x7ndc", "DaemonSet", "web-d4d7dc66")}, 1},
		"ReplicaSet unknown":  {"Deployment", "web", []map[string]string{newOwnerSeries("Pod", "web-d4d7dc66-x7ndc", "ReplicaSet", "web-d4d7dc66")}, 2},
		"custom kind's child": {"Database", "web", []map[string]string{newOwnerSeries("Pod", "web-0", "StatefulSet", "web")}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			server := startFakeServer(pods, test.owners...)
			defer server.Close()
			history, autoscaler := newHistory(t), newAutoscaler(test.kind, test.target)
			source := newSource(t, server.URL, prometheus.Config{Lookback: time.Minute})
			require.NoError(t, source.LoadHistory(t.Context(), history, autoscaler, now))
			assert.Equal(t, test.expectedPodCount, countCPUSamples(history, autoscaler))
		})
	}
}

func TestLoadHistory_CountsOverlapOnce(t *testing.T) {
	server := startFakeServer([]fakePod{{"db-0", 1, 1}})
	defer server.Close()
	history, autoscaler := newHistory(t), newAutoscaler("StatefulSet", "db")
	live := vpa.ContainerID{Namespace: "shop", Autoscaler: autoscaler.Name, Pod: "db-0", Container: "app"}
	require.NoError(t, history.Add(live, vpa.Sample{Time: now, CPUMillicores: 1000, MemoryBytes: 1}))
	source := newSource(t, server.URL, prometheus.Config{Lookback: time.Hour})
	for range 2 {
		require.NoError(t, source.LoadHistory(t.Context(), history, autoscaler, now))
		assert.Equal(t, 61, countCPUSamples(history, autoscaler))
	}
}

func TestReadUsage_SplitsLongRange(t *testing.T) {
	server := startFakeServer([]fakePod{{"db-0", 1, math.NaN()}})
	defer server.Close()
	samples := readSamples(t, newSource(t, server.URL, prometheus.Config{Lookback: 12_001 * time.Minute}), "shop")
	require.Len(t, samples, 12_001, "one CPU sample for each step, and no NaN")
	last := now.Truncate(time.Minute)
	for i, sample := range samples {
		require.Equal(t, last.Add(time.Duration(i-12_000)*time.Minute), sample.Time)
	}
}

func TestReadUsage_PrefersOwnerToPodName(t *testing.T) {
	expected := map[string]string{"runner-abc": "ci", "bare-1": "bare-1", "etcd-node-1": "etcd-node-1", "db-0": "db", "cycle": "b"}
	var pods []fakePod
	for name := range expected {
		pods = append(pods, fakePod{name, 1, 1})
	}
	server := startFakeServer(pods,
		newOwnerSeries("Pod", "runner-abc", "Job", "ci-manual"), newOwnerSeries("Job", "ci-manual", "CronJob", "ci"),
		newOwnerSeries("Pod", "bare-1", "<none>", "<none>"), newOwnerSeries("Pod", "etcd-node-1", "Node", "node-1"),
		newOwnerSeries("Pod", "cycle", "Job", "b"), newOwnerSeries("Job", "b", "Job", "b"))
	defer server.Close()
	workloads := map[string]string{}
	for _, sample := range readSamples(t, newSource(t, server.URL, prometheus.Config{Lookback: time.Minute}), "shop") {
		workloads[sample.Pod] = sample.Workload
	}
	assert.Equal(t, expected, workloads)
}

func TestReadUsage_QuotesValues(t *testing.T) {
	server := startFakeServer(nil)
	defer server.Close()
	source := newSource(t, server.URL, prometheus.Config{Lookback: time.Minute, MatchLabels: map[string]string{"cluster": "eu\\1\n"}})
	readSamples(t, source, `a"}`)
	const matchers = `{namespace="a\"}",pod=~".+",container!="",container!="POD",cluster="eu\\1\n"}`
	assert.Equal(t, []string{
		"max by (pod, container) (rate(container_cpu_usage_seconds_total" + matchers + "[5m]))",
		"max by (pod, container) (max_over_time(container_memory_working_set_bytes" + matchers + "[1m]))",
	}, server.queries)
}

func TestReadUsage_StopsOnError(t *testing.T) {
	server := startFakeServer([]fakePod{{"db-0", 1, 1}})
	defer server.Close()
	source := newSource(t, server.URL, prometheus.Config{})
	errStop := errors.New("stop")
	require.ErrorIs(t, source.ReadUsage(t.Context(), "shop", now, func(prometheus.Sample) error { return errStop }), errStop)
	assert.Len(t, server.queries, 2)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.ErrorIs(t, source.LoadHistory(ctx, newHistory(t), newAutoscaler("StatefulSet", "db"), now), context.Canceled)
}

func TestListNamespaces_SendsBearerToken(t *testing.T) {
	backend := startFakeServer(nil)
	defer backend.Close()
	server := httptest.NewServer(http.StripPrefix("/prefix", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer token", r.Header.Get("Authorization"))
		backend.Config.Handler.ServeHTTP(w, r)
	})))
	defer server.Close()
	namespaces, err := newSource(t, server.URL+"/prefix/", prometheus.Config{BearerToken: "token"}).ListNamespaces(t.Context(), now)
	require.NoError(t, err)
	assert.Equal(t, []string{"auth", "shop"}, namespaces)
}

func TestLoadHistory_ReportsServerErrors(t *testing.T) {
	for _, test := range []struct {
		status         int
		body, expected string
	}{
		{422, `{"status":"error","errorType":"execution","error":"too many samples"}`, "too many samples"},
		{401, "login required", `401: "login required"`},
		{200, "<html>", "bad_response"},
		{200, `{"status":"success","warnings":["store is down"],"data":{"resultType":"matrix","result":[]}}`, `warned "store is down"`},
		{200, `{"status":"success","data":{"resultType":"vector","result":[]}}`, "expected a matrix"},
		{200, `{"status":"success","data":{"resultType":"matrix","result":[null]}}`, "expected a matrix"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/api/v1/series" {
				writeData(w, []string{})
				return
			}
			w.WriteHeader(test.status)
			fmt.Fprint(w, test.body)
		}))
		err := newSource(t, server.URL, prometheus.Config{}).LoadHistory(t.Context(), newHistory(t), newAutoscaler("Deployment", "web"), now)
		server.Close()
		assert.ErrorContains(t, err, `query cpu usage in namespace "shop": `)
		assert.ErrorContains(t, err, test.expected)
	}
}

func TestNew_RejectsInvalidInput(t *testing.T) {
	for _, address := range []string{"", "localhost:9090", "ftp://127.0.0.1", "http://user:secret@127.0.0.1:port"} {
		_, err := prometheus.New(address, prometheus.Config{})
		assert.EqualError(t, err, "address: must be a URL that starts with http:// or https://")
	}
	for field, config := range map[string]prometheus.Config{
		"Config.Step":        {Step: 1500 * time.Millisecond},
		"Config.Lookback":    {Lookback: -time.Hour},
		"Config.RateWindow":  {RateWindow: time.Millisecond},
		"Config.CPUMetric":   {CPUMetric: "up or cpu"},
		"Config.PodLabel":    {PodLabel: "pod)"},
		"Config.MatchLabels": {MatchLabels: map[string]string{`a="b",c`: ""}},
	} {
		_, err := prometheus.New("http://127.0.0.1", config)
		assert.ErrorContains(t, err, field)
	}
}

func TestLoadHistory_RejectsMissingArguments(t *testing.T) {
	var source prometheus.Source
	autoscaler := newAutoscaler("Deployment", "web")
	assert.ErrorContains(t, source.LoadHistory(t.Context(), nil, autoscaler, now), "history: required")
	assert.ErrorContains(t, source.LoadHistory(t.Context(), newHistory(t), nil, now), "autoscaler: required")
	assert.ErrorContains(t, source.LoadHistory(t.Context(), newHistory(t), &vpa.Autoscaler{}, now), "spec.targetRef.name: required")
	assert.ErrorContains(t, source.LoadHistory(t.Context(), newHistory(t), autoscaler, now), "create it with New")
}
