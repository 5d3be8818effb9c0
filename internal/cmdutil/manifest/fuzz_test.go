package manifest_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"

	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
)

// Read returns objects or an error with the file name, and the pods survive a JSON round trip.
func FuzzRead(f *testing.F) {
	for _, format := range formats {
		f.Add(generateDump(f, format, 1))
	}
	for _, text := range []string{
		`{"apiVersion": "v1", "items": [(a), <é>], "kind": "PodList"} [<b>]`,
		"{\n  apiVersion: v1,\n  items: [{\n    metadata: {name: a},\n  }, {\n  }],\n  kind: PodList,\n}\n{\"kind\":\"List\",\"items\":[<b>]}",
		"# dump\r---\rkind: List\ritems:\r- &p <a>\r- metadata: {name: b}\r  <<: *p\r...\r",
		"\ufeffapiVersion: v1\r\nitems:\r\n- metadata:\r\n    name: >-\r\n      a\r\n    labels: {'k': \"\\u00e9\"}\r\nkind: PodList\r\n",
	} {
		f.Add([]byte(expandPlaceholders(text)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var pods []corev1.Pod
		counts, err := manifest.Read("dump", bytes.NewReader(data), manifest.Into("v1", "Pod", &pods))
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "dump: "), err)
			return
		}
		require.Len(t, pods, counts[corev1.SchemeGroupVersion.WithKind("Pod").GroupKind()])
		list := corev1.PodList{Items: pods}
		list.APIVersion, list.Kind = "v1", "PodList"
		written, err := json.Marshal(list)
		require.NoError(t, err)
		var expected corev1.PodList
		require.NoError(t, kubejson.Unmarshal(written, &expected))
		require.Equal(t, expected.Items, readPods(t, written))
	})
}
