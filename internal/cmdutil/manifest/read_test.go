package manifest_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
)

func summarizePods(r io.Reader) (string, error) {
	var pods []*corev1.Pod
	counts, err := manifest.Read("dump", r, manifest.Into("v1", "Pod", &pods))
	var names string
	for _, pod := range pods {
		names += pod.Name + " "
	}
	return names + "| " + counts.String(), err
}

// expandPlaceholders shortens the tables: <a> is a pod in JSON, and (a) the same without a kind.
func expandPlaceholders(text string) string {
	for _, name := range []string{"a", "b", "é"} {
		metadata := `"metadata": {"name": "` + name + `"}}`
		text = strings.NewReplacer("<"+name+">", `{"apiVersion": "v1", "kind": "Pod", `+metadata, "("+name+")", "{"+metadata).Replace(text)
	}
	return text
}

func TestRead_AcceptedShapes(t *testing.T) {
	const two, podA = "a b | 2 Pod", "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\n"
	const raw = `{"kind":"PodList","apiVersion":"v1","items":[(b)]}`
	for name, c := range map[string]struct{ text, expected string }{
		"object":              {`<é>`, "é | 1 Pod"},
		"concatenated values": {"<a><b>\n", two},
		"List":                {`{"apiVersion": "v1", "items": [<a>, <b>], "kind": "List", "metadata": {}}`, two},
		"empty List":          {`{"apiVersion": "v1", "items": [], "kind": "List"}`, "| no objects"},
		"empty typed list":    {`{"apiVersion": "policy/v1", "kind": "PodDisruptionBudgetList", "items": null}`, "| 0 PodDisruptionBudget.policy"},
		"kind first":          {`{"kind": "PodList", "apiVersion": "v1", "items": [(a), (b)]}`, two},
		"kind last":           {`{"apiVersion": "v1", "items": [(a), <é>, (b)], "kind": "PodList"}`, "a é b | 3 Pod"},
		"nested":              {`{"kind": "List", "items": [{"apiVersion": "v1", "items": [(a)], "kind": "PodList"}, <b>]}`, two},
		"array":               {`[<a>, {"kind": "List", "items": [<b>]}] []`, two},
		"same kind":           {`{"apiVersion": "example.com/v1", "kind": "Pod", "spec": 7} <a>`, "a | 1 Pod, 1 Pod.example.com"},
		"named like a list":   {`{"apiVersion": "example.com/v1", "kind": "AllowList"}`, "| 1 AllowList.example.com"},
		"items in a non-list": {`{"apiVersion": "example.com/v1", "items": [<a>, 7], "kind": "Basket"}`, "| 1 Basket.example.com"},
		"documents":           {"# dump\n---\n" + podA + "...\n--- # none\n---\n<b>\n---\n", two},
		"appended dumps":      {"apiVersion: v1\nitems:\n- <a>\nkind: List\napiVersion: v1\nitems:\n- <b>\nkind: List\n" + podA, "a b a | 3 Pod"},
		"indented items":      {"kind: PodList\napiVersion: v1\nitems:\n  # first\n  - metadata:\n# odd\n      name: a\n\n  -\n    (b)", two},
		"YAML, kind last":     {"apiVersion: v1\nitems:\n- metadata:\n    name: a\n- (b)\nkind: PodList\n", two},
		"indented document":   {"  apiVersion: v1\n  kind: PodList\n  items:\n  - (a)\n  - (b)\n", two},
		"flow style":          {"---\n{\n  apiVersion: v1, kind: PodList, items: [(a), (b)],\n}\n", two},
		"KYAML":               {"---\n{\n  apiVersion: \"v1\",\n  items: [{\n    metadata: {name: \"a\"},\n  }, {\n# it's [\n    metadata: {name: 'b'},\n  }],\n  kind: \"PodList\",\n}\n", two},
		"KYAML, edited":       {"{\n  apiVersion: v1,\n  items: [{\n    metadata: {name: a},\n  }, {\n    metadata: {name: b}}, <é>,\n  ], kind: PodList}", "a b é | 3 Pod"},
		"KYAML, anchors":      {"{\n  apiVersion: v1,\n  items: [{\n    metadata: &m {name: a},\n  }, {\n    metadata: *m,\n  }],\n  kind: PodList}", "a a | 2 Pod"},
		"inner items":         {"{apiVersion: v1, kind: PodList, x: {\n  items: [{\n    metadata: {name: é},\n  }],\n}, items: [(a), (b)]}", two},
		"joined on Windows":   {"<é>\n\ufeffkind: List\nitems:\n- <a>\n\ufeff<b>", "é a b | 3 Pod"},
		"raw after YAML":      {"apiVersion: v1\nitems:\n- <a>\nkind: List\n" + raw, two},
		"raw after KYAML":     {"{\n  apiVersion: v1,\n  items: [{\n    metadata: {name: a},\n  }],\n  kind: PodList,\n}\n" + raw, two},
		"anchors":             {"apiVersion: v1\nitems:\n- (a)\n- metadata: &m\n    name: b\n- metadata: *m\nkind: PodList\n", "a b b | 3 Pod"},
		"overriding merges":   {"kind: List\nitems:\n- &p <a>\n- metadata: {name: b}\n  <<: *p\n", two},
		"anchor in the head":  {"apiVersion: &v v1\nitems:\n- {apiVersion: *v, kind: Pod, metadata: {name: a}}\nkind: List\n", "a | 1 Pod"},
		"line separator":      {"kind: List\nitems:\n- apiVersion: v1\n  kind: Pod\n  metadata: {name: a}\n  x: |\n\u2028    y\u2028- <b>\n", two},
		"syntax in strings":   {"apiVersion: v1\nitems:\n- x: |\n    items:\n    - run &job\n    ---\n  metadata: {name: a}\n- (b)\nkind: PodList\n", two},
	} {
		t.Run(name, func(t *testing.T) {
			text := expandPlaceholders(c.text)
			windows := strings.ReplaceAll(text, "\n", "\r\n")
			utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
			require.NoError(t, err)
			for _, encoded := range []string{text, "\ufeff" + windows, utf16, strings.ReplaceAll(text, "\n", "\r")} {
				actual, err := summarizePods(iotest.OneByteReader(strings.NewReader(encoded)))
				require.NoError(t, err)
				assert.Equal(t, c.expected, actual)
			}
		})
	}
}

func TestRead_InvalidInput(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: shop}\n"
	const cpu = pod + "spec: {containers: [{resources: {requests: {cpu: "
	for text, expected := range map[string]string{
		"\n# nothing\n":                                              "dump: is empty",
		"NAME READY\nweb 1/1\n":                                      "-o json or -o yaml",
		cpu + "lots}}}]}":                                            `dump: line 1: Pod "shop/a": spec.containers[0].resources.requests.cpu: "lots" is not a quantity`,
		cpu + `"1e-999999999"}}}]}`:                                  "sensible size",
		pod + "spec: {priority: 4294967296}":                         "spec.priority: want a whole number of 32 bits, with no quotes or point, but found 4294967296",
		pod + "spec: {nodeName: 7}":                                  "spec.nodeName: want a string",
		pod + "status: {startTime: noon}":                            `status.startTime: "noon" is not an RFC 3339 time`,
		pod + "spec: {}\nspec: {}":                                   `errors: line 5: key "spec" already set`,
		"apiVersion: v2\nkind: Pod":                                  `apiVersion is "v2", want v1`,
		"apiVersion: v1\nkind: pod":                                  "kind must be written Pod",
		pod + "spec:\n\tnodeName: a":                                 "(line 5 is indented with a tab)",
		"```yaml\n" + pod:                                            "(line 1 is a Markdown fence)",
		"// dump\n{\n\"kind\": \"List\"}":                            "(line 1 is a // comment",
		"\nspec:\u00a0{}\n" + pod:                                    "(line 2 has a no-break space)",
		"{\x00}\x00":                                                 "UTF-16 with no byte order mark?",
		"Warning: old\n{\n\"kind\": \"List\"}":                       "(line 1 is a warning from kubectl)",
		"<a>\nError from server: no":                                 `line 2: object: has no kind, and starts "{\"Error from server`,
		"kind: Deployment":                                           "Deployment: has no apiVersion",
		"{a: 1}\n{b: 2}":                                             "more text follows",
		"apiVersion: v1\nitems:\n- <a>\n":                            "cut short",
		"kind: List\nitems:\n- <a>\n- a: b\n   c: d":                 "line 5: mapping values are not allowed",
		"kind: List\nitems:\n- <a>\n- <b>\nx: y: z":                  "line 5: mapping values are not allowed",
		"{\n  kind: List,\n  items: [{\n  }, {\n    a: [,\n  }],\n}": "line 3: object: has no kind",
		"{\n  apiVersion: v1, kind: PodList,\n  items: [{\n  }, {\n    a: 1, a: 2\n  }],\n}": `line 5: key "a" already set`,
		"{\"items\": [<a>,\n(b)], \"kind\": \"List\"}":                                       `line 2: object "b": has no kind`,
		"{\"items\": [<a>,\n{\"kind\": ":                                                     "line 2: the JSON that starts here never ends",
		`{"kind": "List", "items": [<a>]`:                                                    "cut short",
		`{"kind": "List", "items": [<a> <b>]}`:                                               "after array element (expecting ',' or ']')",
		`{"kind": "List", "items": [<a>,]}`:                                                  "invalid character ','",
		`{"kind": "List", "items": [null]}`:                                                  "want a Kubernetes object",
		`{"kind": "List", "items": 7}`:                                                       "want a list",
		`{"kind": "List", "items": [], "items": []}`:                                         "items: is given twice",
		`{"apiVersion": "v1", "kind": "Node", "a": x}`:                                       "Node: invalid character 'x'",
		`{"apiVersion": "v1", "kind": "Pod", "spec": {}, "spec": {}}`:                        "spec: is given twice",
		strings.Repeat("[", 200) + strings.Repeat("]", 200):                                  "nested more than 100 deep",
	} {
		_, err := summarizePods(strings.NewReader(expandPlaceholders(text)))
		assert.ErrorContains(t, err, expected, text)
	}
}

// The first read of a long file ends somewhere in these line ends, whatever their offset.
func TestRead_CountsLineEndsAcrossReads(t *testing.T) {
	const lines = 300_000
	for _, end := range []string{"\n", "\r", "\r\n"} {
		for _, start := range []string{"", " "} {
			_, err := summarizePods(strings.NewReader(start + strings.Repeat(end, lines) + "kind: Pod" + end))
			assert.ErrorContains(t, err, fmt.Sprintf("line %d: Pod: has no apiVersion", lines+1), "%q", start+end)
		}
	}
}

func TestRead_ReturnsReadError(t *testing.T) {
	for _, cause := range []error{errors.New("I/O error"), io.ErrUnexpectedEOF} {
		_, err := summarizePods(io.MultiReader(strings.NewReader(expandPlaceholders("<a>")), iotest.ErrReader(cause)))
		assert.ErrorIs(t, err, cause)
	}
}

// A repeatingReader repeats its text, which may not be longer than a read.
type repeatingReader string

func (e repeatingReader) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(string(e), len(p)/len(e))), nil
}

func TestRead_ObjectCountLimit(t *testing.T) {
	_, err := summarizePods(io.MultiReader(strings.NewReader(`{"apiVersion": "v1", "kind": "EventList", "items": [`), repeatingReader("{},")))
	assert.EqualError(t, err, "dump: has more than the limit of 1000000 objects")
}

func TestRead_ObjectSizeLimit(t *testing.T) {
	for _, start := range []string{"", `{"items": [{"a": "`, "items:\n- a: "} {
		_, err := summarizePods(io.MultiReader(strings.NewReader(start), repeatingReader("x")))
		assert.ErrorContains(t, err, "limit of 64 MiB")
	}
}

func TestRead_DumpsMatchAPIMachinery(t *testing.T) {
	for _, format := range formats {
		data := generateDump(t, format, 300)
		assert.Equal(t, decodeWithAPIMachinery(t, data), readPods(t, data))
	}
}

func TestRead_ListExceedsObjectSizeLimit(t *testing.T) {
	for _, format := range formats {
		data := bytes.ReplaceAll(generateDump(t, format, 70), []byte("LOG_LEVEL"), bytes.Repeat([]byte("x"), 1<<20))
		assert.Len(t, readPods(t, data), 70, format)
	}
}

func TestRead_OmitsManagedFields(t *testing.T) {
	const text = `apiVersion: v1
kind: Pod
metadata:
  labels:
    managedFields: kept
  managedFields:
  - fieldsV1:
      f:spec: {}
    manager: kubectl
  name: a
`
	asJSON, err := manifest.JSON(strings.NewReader(text))
	require.NoError(t, err)
	for _, encoded := range [][]byte{[]byte(text), asJSON} {
		assert.Equal(t, metav1.ObjectMeta{Name: "a", Labels: map[string]string{"managedFields": "kept"}}, readPods(t, encoded)[0].ObjectMeta)
	}
}

func TestRead_RejectsTruncatedList(t *testing.T) {
	var compact bytes.Buffer
	require.NoError(t, json.Compact(&compact, generateDump(t, "json", 1)))
	yaml, kyaml := generateDump(t, "yaml", 1), generateDump(t, "kyaml", 2)
	for _, data := range [][]byte{compact.Bytes(), yaml[:len(yaml)-len(" List\n")], bytes.TrimSpace(kyaml)} {
		for n := 0; n < len(data); n += 7 {
			_, err := summarizePods(bytes.NewReader(data[:n]))
			require.Error(t, err, "%s", data[:n])
		}
	}
}

func TestJSON(t *testing.T) {
	for text, expected := range map[string]string{
		"\ufeff---\r\n- name: a\r\n---\r\n": `[{"name": "a"}]`,
		"# groups\r- name: a\r- name: b\r":  `[{"name": "a"}, {"name": "b"}]`,
		`["\ud83d\ude80", "a\/b"]`:          `["🚀", "a/b"]`,
		// A mapping's own key wins at any position, and otherwise the first merged mapping's.
		"[&a {k: 1, l: 1}, {<<: *a, k: 2}, {k: 3, <<: *a}]":      `[{"k": 1, "l": 1}, {"k": 2, "l": 1}, {"k": 3, "l": 1}]`,
		"[&a {k: 1}, &b {<<: *a, k: 2, l: 2}, {<<: [*a, *b]}]":   `[{"k": 1}, {"k": 2, "l": 2}, {"k": 1, "l": 2}]`,
		"{<<: {k: 1}, k: [yes, 'no', 2026-01-01, 010, ~], 7: x}": `{"k": [true, "no", "2026-01-01", 8, null], "7": "x"}`,
	} {
		actual, err := manifest.JSON(strings.NewReader(text))
		require.NoError(t, err, text)
		assert.JSONEq(t, expected, string(actual), text)
	}
	for text, expected := range map[string]string{
		"- name: a\n---\n- name: b": "more text follows",
		"&a [*a]":                   "aliases written out",
		"- name: [":                 "line 1: did not find expected node content",
		"<<: {k: 1}\nk: 2\nk: 3":    `line 3: mapping key "k" already defined`,
		"[&a " + strings.Repeat("x", 1<<16) + strings.Repeat(", *a", 1<<16) + "]": "aliases written out, a YAML document is larger than the limit of 64 MiB",
	} {
		_, err := manifest.JSON(strings.NewReader(text))
		assert.ErrorContains(t, err, expected)
	}
	_, err := manifest.JSON(repeatingReader(" "))
	assert.ErrorContains(t, err, "limit of 64 MiB")
}

// Kubernetes' converter rejects this ratio of aliases to other nodes, but the size is within the limit.
func TestRead_ManyAliasesWithinSizeLimit(t *testing.T) {
	text := "kind: List\nitems:\n- &p\n  apiVersion: v1\n  kind: Pod\n  x: [" + strings.Repeat("1, ", 200) + "]\n" + strings.Repeat("- *p\n", 999)
	assert.Len(t, readPods(t, []byte(text)), 1000)
}

func TestRead_RejectsTextAfterFlowItem(t *testing.T) {
	const text = "{\n  apiVersion: v1,\n  items: [{\n    metadata: {name: a}}}, {\n    metadata: {name: b},\n  }],\n  kind: PodList,\n}\n"
	_, err := summarizePods(strings.NewReader(text))
	assert.ErrorContains(t, err, "did not find expected")
}

func TestRead_SyntaxErrorNamesItsLine(t *testing.T) {
	_, err := summarizePods(strings.NewReader(expandPlaceholders("{\"items\": [\n<a>,\n{\"kind\": \"Pod\", \"metadata\": {\"name\": \"b\"},\n\"spec\": x}]}")))
	assert.ErrorContains(t, err, `dump: line 4: Pod "b": invalid character 'x'`)
}
