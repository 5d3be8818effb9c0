package manifest_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
	"sigs.k8s.io/yaml/kyaml"

	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
)

var benchmarkPods = flag.Int("pods", 5000, "number of pods in the benchmark input")

var formats = []string{"json", "yaml", "kyaml"}

// generateDump returns what kubectl prints for full-size pods, with one template for every ten.
func generateDump(t testing.TB, format string, pods int) []byte {
	pod, err := os.ReadFile("testdata/pod.yaml")
	require.NoError(t, err)
	head, separator, tail := "apiVersion: v1\nitems:\n", "", "kind: List\n"
	template := "- " + strings.ReplaceAll(strings.TrimSpace(string(pod)), "\n", "\n  ") + "\n"
	switch format {
	case "kyaml":
		var flow strings.Builder
		require.NoError(t, new(kyaml.Encoder).FromYAML(bytes.NewReader(pod), &flow))
		head, separator, tail = "---\n{\n  apiVersion: \"v1\",\n  items: [", ", ", "],\n  kind: \"List\",\n}\n"
		template = strings.ReplaceAll(strings.Trim(flow.String(), "-\n"), "\n", "\n  ")
	case "json":
		compact, err := yaml.YAMLToJSON(pod)
		require.NoError(t, err)
		var indented bytes.Buffer
		require.NoError(t, json.Indent(&indented, compact, "        ", "    "))
		head, separator, tail = "{\n    \"apiVersion\": \"v1\",\n    \"items\": [", ",", "\n    ],\n    \"kind\": \"List\"\n}\n"
		template = "\n        " + indented.String()
	}
	out := bytes.NewBufferString(head)
	for i := range pods {
		if i > 0 {
			out.WriteString(separator)
		}
		created := time.Unix(1767225600+int64(i), 0).UTC().Format(time.RFC3339)
		out.WriteString(strings.NewReplacer("APP", fmt.Sprint("app", i/10), "SERIAL", fmt.Sprintf("%06d", i), "2026-01-01T00:00:00Z", created).Replace(template))
	}
	return append(out.Bytes(), tail...)
}

func readPods(t require.TestingT, data []byte) []corev1.Pod {
	var pods []corev1.Pod
	_, err := manifest.Read("dump", bytes.NewReader(data), manifest.Into("v1", "Pod", &pods))
	require.NoError(t, err)
	return pods
}

// decodeWithAPIMachinery is the baseline: it decodes directly into a PodList, with no dispatch on kind.
func decodeWithAPIMachinery(t require.TestingT, data []byte) []corev1.Pod {
	var list corev1.PodList
	require.NoError(t, kubeyaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096).Decode(&list))
	return list.Items
}

func BenchmarkRead(b *testing.B) {
	for _, format := range formats {
		b.Run(format, func(b *testing.B) {
			data := generateDump(b, format, *benchmarkPods)
			run := func(name string, read func() int) {
				b.Run(name, func(b *testing.B) {
					b.SetBytes(int64(len(data)))
					b.ReportAllocs()
					for b.Loop() {
						require.Equal(b, *benchmarkPods, read())
					}
				})
			}
			run("manifest", func() int {
				var pods []*corev1.Pod
				_, err := manifest.Read("dump", bytes.NewReader(data), manifest.Into("v1", "Pod", &pods))
				require.NoError(b, err)
				return len(pods)
			})
			run("apimachinery", func() int { return len(decodeWithAPIMachinery(b, data)) })
		})
	}
}
