package prometheus

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestInferWorkload(t *testing.T) {
	longName := strings.Repeat("a", 52)
	for pod, expected := range map[string]string{
		"web-5d8f7c9b4d-x2x7z":        "web",
		"web-api-d4d7dc66-x7ndc":      "web-api",
		"backup-29997120-q7m4k":       "backup",
		"node-exporter-x2x7z":         "node-exporter",
		"redis-2-x2x7z":               "redis-2",
		"db-12":                       "db",
		"my-nginx":                    "my-nginx",
		"etcd-control-plane":          "etcd-control-plane",
		"-0":                          "-0",
		"":                            "",
		longName + "-5d8f7" + "x2x7z": longName,
	} {
		assert.Equal(t, expected, InferWorkload(pod), pod)
	}
}

func TestFormatPodPattern_MatchesGeneratedNames(t *testing.T) {
	infixes := map[string]string{"Deployment": "5d8f7c9b4d-", "CronJob": "29997120-", "DaemonSet": "", "Job": "", "Rollout": "d4d7dc66-"}
	rapid.Check(t, func(t *rapid.T) {
		kind := rapid.SampledFrom([]string{"Deployment", "CronJob", "DaemonSet", "Job", "Rollout"}).Draw(t, "kind")
		name := "a.b" + strings.Repeat("e", rapid.IntRange(0, 60).Draw(t, "length"))
		prefix := name + "-" + infixes[kind]
		pod := prefix[:min(len(prefix), maxPrefixLength)] + "x2x7z"
		pattern := regexp.MustCompile("^(?:" + formatPodPattern(owner{kind, name}) + ")$")
		require.Regexp(t, pattern, pod)
		require.NotRegexp(t, pattern, strings.Replace(pod, ".", "-", 1))
	})
}
