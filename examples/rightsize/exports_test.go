package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The recommendations for a constant 500m and 1Gi.
const expectedCPU, expectedMemory = 587, 1238659775

func runForResults(t *testing.T, stdin string, args ...string) (results []result) {
	stdout, stderr, code := runRightsize(stdin, append(args, "-o", "json")...)
	require.Zero(t, code, stderr)
	require.NoError(t, json.Unmarshal([]byte(stdout), &results))
	return results
}

// summarizeResults gives each series' name, pod count and resources, and checks their sizes.
func summarizeResults(t *testing.T, results []result) string {
	var lines []string
	for _, r := range results {
		line := fmt.Sprint(r.Series, " ", r.PodCount)
		if r.CPUMillicores != 0 {
			assert.EqualValues(t, expectedCPU, r.CPUMillicores)
			line += " cpu"
		}
		if r.MemoryBytes != 0 {
			assert.EqualValues(t, expectedMemory, r.MemoryBytes)
			line += " memory"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "; ")
}

func formatCloudMonitoringHeading(pod string) string {
	return `container/cpu/core_usage_time.k8s_container.ALIGN_RATE.REDUCE_NONE.metric.type="kubernetes.io/container/cpu/core_usage_time"` +
		` resource.type="k8s_container".cluster_name:eu.container_name:app.namespace_name:shop.pod_name:` + pod + ".project_id:p"
}

func TestRun_ReadsExports(t *testing.T) {
	const (
		podA, podB = "web-5d8f7c9b4d-x2x7z", "web-d4d7dc66-x7ndc"
		jsTime     = "Tue Mar 02 2027 09:30:00 GMT-0500 (Eastern Standard Time)"
		queryCSV   = "namespace,pod,timestamp,value\nshop," + podA + ",1799067600.781,0.5\nshop," + podB + ",1799067600.781,0.5\n"
		response   = `{"data":{"result":[{"metric":{"namespace":"shop","pod":"` + podA + `","container":"app"},"values":[[60,"0.5"]]}]}}`
	)
	for name, test := range map[string]struct{ args, input, expected string }{
		"query":         {"-cpu - -cpu-unit cores", queryCSV, "shop/web 2 cpu"},
		"query by flag": {"-usage - -cpu-column value -cpu-unit cores -group-by pod", queryCSV, "shop/" + podA + " 0 cpu; shop/" + podB + " 0 cpu"},
		"Cloud Monitoring": {"-usage -",
			"Time," + formatCloudMonitoringHeading(podA) + "," + formatCloudMonitoringHeading(podB) + "," + formatCloudMonitoringHeading("a.b-0") + "\n" + jsTime + ",0.5,undefined,0.5",
			"eu/shop/a.b/app 1 cpu; eu/shop/web/app 1 cpu"},
		"Cloud Monitoring label rows": {"-memory - -memory-unit bytes",
			"TimeSeries ID,id-0-0,id-0-1\ncontainer_name,app,app\nproject_id,p,p\npod_name,db-0,db-1\n" + jsTime + ",1073741824,1073741824", "db/app 2 memory"},
		"OpenShift": {"-usage -",
			"report_period_start,interval_start,container_name,pod,workload,namespace,cpu_limit_container_avg,cpu_usage_container_avg,cpu_usage_container_max,memory_usage_container_avg,memory_usage_container_max\n" +
				"x,2027-03-02 09:30:00 +0000 UTC,app,p,web,shop,4,0.5,2,1,1073741824\nx,2027-03-02 09:30:00 +0000 UTC,app,db-0,<none>,shop,4,0.5,2,1,1073741824",
			"shop/db/app 1 cpu memory; shop/web/app 1 cpu memory"},
		"Grafana formatted": {"-memory -", "sep=,\r\n\"Time\",\"" + podA + "\",\"" + podB + "\",limits\r\n2027-01-04 13:00:00,1 GiB,1024 MiB,1Gi", "limits 0 memory; web 2 memory"},
		"text column":       {"-cpu -", "Time,db-0,Remarks\n1799067600,500m,checked\n1799067660,500m,", "db 1 cpu"},
		"Grafana labels":    {"-cpu - -cpu-unit cores", "Time,\"{container=\"\"app\"\", pod=\"\"db-0\"\"}\"\n1799067600000,0.5", "db/app 1 cpu"},
		"Grafana rows":      {"-cpu - -cpu-unit 40m", "Series;Time;Value\ndb-0;2027-01-04T13:00:00Z;12.5%", "db-0 0 cpu"},
		"units in headings": {"-usage -", "Time,Pod,CPU (cores),CPU limit,Memory [MiB]\n1799067600,db-0,0.5,4,1024", "db 1 cpu memory"},
		"kubectl top":       {"-usage -", "time,pod,CPU(cores),MEMORY(bytes)\n1799067600,db-0,500m,1024Mi", "db 1 cpu memory"},
		"memory only":       {"-usage -", "series,unix_seconds,memory_bytes\na,0,1073741824", "a 0 memory"},
		"one series":        {"-memory - -time-unit s -memory-unit KiB", "Timestamp [ms];\tCPU cores;\tMemory usage [KB]\n1372629804;\t2;\t1048576.0", "usage 0 memory"},
		"named columns":     {"-usage - -time-column at -series-column vm -memory-column ram -memory-unit GiB", "at,vm,ram\n1799067600,a,1", "a 0 memory"},
		"series and pod":    {"-usage -", "series,pod,unix_seconds,cpu_millicores,cpu_cores\ndb-0,x,0,500,9", "db-0 0 cpu"},
		"grouped series":    {"-usage - -group-by workload", header + "shop/db-0/app,0,500,1073741824\nshop/db-1/app,0,500,1073741824", "shop/db/app 2 cpu memory"},
		"response":          {"-prometheus-cpu -", response, "shop/" + podA + "/app 0 cpu"},
		"grouped response":  {"-prometheus-cpu - -group-by workload", response, "shop/web/app 1 cpu"},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, test.expected, summarizeResults(t, runForResults(t, test.input, strings.Fields(test.args)...)))
		})
	}
}

func TestRun_JoinsCPUAndMemoryFiles(t *testing.T) {
	memory := writeFile(t, "memory.csv", "Time,db-1,db-0\n1799067600,1 GiB,1 GiB")
	results := runForResults(t, "Time,db-0\n1799067600,500m", "-cpu", "-", "-memory", memory)
	assert.Equal(t, "db 2 cpu memory", summarizeResults(t, results))
}

func TestRun_NamesFlagForAmbiguousFile(t *testing.T) {
	for _, test := range []struct{ args, input, expected string }{
		{"-usage -", "namespace,pod,timestamp,value\nshop,db-0,1799067600,0.5", "-cpu-column and -memory-column, or pass a file of one resource to -cpu or -memory"},
		{"-usage -", "Time,db-0\n1799067600,1", "to -cpu or -memory"},
		{"-cpu -", "Time,db-0\n1799067600,1", `line 2: db-0 is "1": the unit is unknown: set -cpu-unit`},
		{"-cpu -", "Time,cpu_cores\n1799067600,1%", "set -cpu-unit"},
		{"-cpu -", "Time,pod,load\n1799067600,a,1", "name it with -cpu-column"},
		{"-cpu -", "Time,db-0\n1799067600,#REF!\n1799067660,1m", `in an earlier row, db-0 is "#REF!"`},
		{"-memory -", "Time,db-0\n1799067600,5m", `"m" is not a unit of memory`},
		{"-usage -", "time,CPU cores,CPU usage [%]\n1799067600,2,1", "choose one with -cpu-column"},
		{"-usage -", "Timestamp [ms],memory_bytes\n1372629804,1", "set -time-unit"},
		{"-usage -", "date,time,memory_bytes\n1,1,1", "choose one with -time-column"},
		{"-usage -", "time,vm,memory_bytes\n1799067600,a,1\n1799067600,b,1", "-series-column"},
		{"-usage - -pod-column name", header, `-pod-column is "name", but the header is "series,`},
		{"-cpu-unit MiB", "", "expected cores"},
		{"-usage - -cpu -", "", "not both"},
		{"-prometheus-url localhost", "", "-prometheus-url: address: must be a URL"},
	} {
		_, stderr, code := runRightsize(test.input, strings.Fields(test.args)...)
		assert.Equal(t, 2, code, test.expected)
		assert.Contains(t, stderr, test.expected)
	}
}

// Each day has new pods, so none has enough history for a backtest of its own.
func TestRun_BacktestsWorkloadAcrossPods(t *testing.T) {
	input := "pod,unix_seconds,memory_mib\n"
	for day := 4; day >= 0; day-- {
		for replica := range 2 {
			mebibytes := 1024
			if day == 4 && replica == 1 {
				mebibytes = 2048
			}
			for hour := range 24 {
				input += fmt.Sprintf("db-%d%d,%d,%d\n", day, replica, (day*24+hour)*3600, mebibytes)
			}
		}
	}
	results := runForResults(t, input, "-usage", "-", "-backtest")
	require.Len(t, results, 1)
	assert.Equal(t, 10, results[0].PodCount)
	assert.Equal(t, 3, results[0].Backtest.Memory.Days)
	assert.Equal(t, 1, results[0].Backtest.Memory.Overruns)
}

func TestRun_ReadsPrometheusURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer token", r.Header.Get("Authorization"))
		query, data := r.FormValue("query"), "[]"
		assert.Contains(t, query+r.FormValue("match[]"), `cluster="eu"`)
		switch {
		case strings.HasSuffix(r.URL.Path, "/values"):
			data = `["shop"]`
		case strings.Contains(query, `"shop"`):
			value := "1073741824"
			if strings.Contains(query, "rate(") {
				value = "0.5"
			}
			series := `{"metric":{"pod":"db-0","container":"app"},"values":[[` + r.FormValue("end") + `,"` + value + `"]]}`
			data = `{"resultType":"matrix","result":[` + series + "," + strings.Replace(series, "db-0", "db-1", 1) + "]}"
		case query != "":
			data = `{"resultType":"matrix","result":[]}`
		}
		fmt.Fprintf(w, `{"status":"success","data":%s}`, data)
	}))
	defer server.Close()
	args := []string{
		"-prometheus-url", server.URL, "-prometheus-label", "cluster=eu", "-prometheus-lookback", "1h",
		"-prometheus-token-file", writeFile(t, "token", "token\n"), "-now", "2027-01-04T12:00:00Z",
	}
	assert.Equal(t, "shop/db/app 2 cpu memory", summarizeResults(t, runForResults(t, "", args...)))
	byPod := runForResults(t, "", append(args, "-group-by", "pod")...)
	assert.Equal(t, "shop/db-0/app 0 cpu memory; shop/db-1/app 0 cpu memory", summarizeResults(t, byPod))

	_, stderr, code := runRightsize("", append(args, "-prometheus-namespace", "empty")...)
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr, "no cAdvisor metrics in the 1h0m0s before 2027-01-04T12:00:00Z")
}
