package prometheus_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/vpa"
)

var now = time.Date(2027, time.January, 4, 12, 0, 30, 0, time.UTC)

// A fakePod has one container, named app, with constant usage.
type fakePod struct {
	name         string
	cores, bytes float64
}

// A fakeServer answers the queries of a Source for the namespace shop. It evaluates only the pod matcher.
type fakeServer struct {
	*httptest.Server
	pods []fakePod
	// owners holds the series of the owner metrics.
	owners []map[string]string

	mutex   sync.Mutex
	queries []string
}

var podMatcher = regexp.MustCompile(`pod=~("(?:[^"\\]|\\.)*")`)

func startFakeServer(pods []fakePod, owners ...map[string]string) *fakeServer {
	server := &fakeServer{pods: pods, owners: owners}
	mux := http.NewServeMux()
	mux.HandleFunc("/api/v1/query_range", server.serveQueryRange)
	mux.HandleFunc("/api/v1/series", server.serveSeries)
	mux.HandleFunc("/api/v1/label/namespace/values", func(w http.ResponseWriter, _ *http.Request) { writeData(w, []string{"shop", "", "auth"}) })
	server.Server = httptest.NewServer(mux)
	return server
}

func writeData[T any](w http.ResponseWriter, data T) {
	encoded, _ := json.Marshal(data)
	fmt.Fprintf(w, `{"status":"success","data":%s}`, encoded)
}

func (s *fakeServer) serveSeries(w http.ResponseWriter, r *http.Request) {
	series := []map[string]string{}
	for _, labels := range s.owners {
		if strings.HasPrefix(r.FormValue("match[]"), labels["__name__"]+"{") {
			series = append(series, labels)
		}
	}
	writeData(w, series)
}

func (s *fakeServer) serveQueryRange(w http.ResponseWriter, r *http.Request) {
	query := r.FormValue("query")
	s.mutex.Lock()
	s.queries = append(s.queries, query)
	s.mutex.Unlock()
	start, _ := strconv.Atoi(r.FormValue("start"))
	end, _ := strconv.Atoi(r.FormValue("end"))
	step, _ := strconv.Atoi(r.FormValue("step"))
	if (end-start)/step > 11_000 {
		http.Error(w, "exceeded maximum resolution of 11,000 points", http.StatusBadRequest)
		return
	}
	pattern, _ := strconv.Unquote(podMatcher.FindStringSubmatch(query)[1])
	matcher := regexp.MustCompile("^(?:" + pattern + ")$")
	var series []string
	for _, pod := range s.pods {
		if !matcher.MatchString(pod.name) {
			continue
		}
		value := pod.bytes
		if strings.Contains(query, "rate(") {
			value = pod.cores
		}
		var values []string
		for at := start; at <= end; at += step {
			values = append(values, fmt.Sprintf(`[%d,"%v"]`, at, value))
		}
		series = append(series, fmt.Sprintf(`{"metric":{"pod":%q,"container":"app"},"values":[%s]}`, pod.name, strings.Join(values, ",")))
	}
	writeData(w, json.RawMessage(`{"resultType":"matrix","result":[`+strings.Join(series, ",")+`]}`))
}

// newOwnerSeries returns the labels of an owner metric. kind is Pod, ReplicaSet or Job.
func newOwnerSeries(kind, name, ownerKind, ownerName string) map[string]string {
	nameLabel := map[string]string{"Pod": "pod", "ReplicaSet": "replicaset", "Job": "job_name"}[kind]
	return map[string]string{
		"__name__": "kube_" + strings.ToLower(kind) + "_owner", "namespace": "shop", nameLabel: name,
		"owner_kind": ownerKind, "owner_name": ownerName, "owner_is_controller": "true",
	}
}

func newAutoscaler(kind, name string) *vpa.Autoscaler {
	return &vpa.Autoscaler{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "autoscaler"},
		Spec:       vpa.Spec{TargetRef: &autoscalingv1.CrossVersionObjectReference{Kind: kind, Name: name}},
	}
}
