package manifest_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
	"sigs.k8s.io/yaml/kyaml"

	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
)

// syntaxStrings generates strings from tokens that have a meaning in YAML or JSON.
func syntaxStrings() *rapid.Generator[string] {
	parts := strings.Split("a|key|y|No|null|true|~|0|1|08|0x1F|1e3|1_0|.|.inf|-|--|+|:|: |#| #| |  |\n|\n\n|\t|\r|\"|'|\\|&x|*x|!|%|@|>|?|,|<<|{|}|[|]|/|é|\x7f|\u0085|\u00a0|🚀|$|-X|\u2028|2026-01-01|Mi|a long run of words that has to be folded somewhere", "|")
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(append(parts, "|")), 0, 4), func(p []string) string { return strings.Join(p, "") })
}

func drawTree(t *rapid.T, depth int) any {
	switch shape := rapid.IntRange(0, 5).Draw(t, "shape"); {
	case depth == 0 || shape < 2 && depth < 4:
		members := map[string]any{}
		for range rapid.IntRange(0, 4).Draw(t, "members") {
			members[rapid.OneOf(rapid.StringMatching("[a-d]{1,2}"), rapid.StringMatching("[e-h]"), syntaxStrings()).Draw(t, "key")] = drawTree(t, depth+1)
		}
		return members
	case shape == 2 && depth < 4:
		return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) any { return drawTree(t, depth+1) }), 0, 3).Draw(t, "elements")
	case shape == 3:
		return rapid.SampledFrom([]any{nil, true, 0, -3, 1.5, 1 << 60}).Draw(t, "scalar")
	}
	return syntaxStrings().Draw(t, "text")
}

// mutateText makes up to two edits at random offsets.
func mutateText(t *rapid.T, text []byte) []byte {
	for range rapid.IntRange(0, 2).Draw(t, "edits") {
		at := int(rapid.Uint32().Draw(t, "at") * 2654435761 % uint32(len(text)+1))
		end := min(len(text), at+rapid.IntRange(0, 2).Draw(t, "cut"))
		text = []byte(string(text[:at]) + syntaxStrings().Draw(t, "insert") + string(text[end:]))
	}
	return text
}

// drawYAML writes a value as kubectl does with -o yaml or -o kyaml.
func drawYAML(t *rapid.T, value any) ([]byte, error) {
	if rapid.Bool().Draw(t, "flow") {
		return new(kyaml.Encoder).Marshal(value)
	}
	return yaml.Marshal(value)
}

// An alias selects the syntax tree decoder, which must read every scalar as Kubernetes' converter does.
func TestJSON_AliasesMatchKubernetesConverter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, err := yaml.Marshal(map[string]any{"tree": drawTree(t, 0)})
		if err != nil {
			t.Skip("the library cannot marshal this key")
		}
		scalar := rapid.SampledFrom(strings.Fields("yes No on OFF y ~ 010 0o17 0x1F 1_000 1e3 1.50 2026-01-01 12:30 'yes' 1Gi")).Draw(t, "scalar")
		text = fmt.Appendf(text, "anchor: &x %s\nalias: *x\n", scalar)
		expected, err := yaml.YAMLToJSONStrict(text)
		if err != nil || bytes.Contains(text, []byte("<<:")) {
			t.Skip("the library cannot parse its own output, or wrote a merge key")
		}
		actual, err := manifest.JSON(bytes.NewReader(text))
		require.NoError(t, err, "%q", text)
		require.JSONEq(t, string(expected), string(actual), "%q", text)
	})
}

// populateValue sets some fields of v, recursively.
func populateValue(t *rapid.T, v reflect.Value) {
	if unmarshaler, ok := v.Addr().Interface().(json.Unmarshaler); ok {
		for _, text := range rapid.Permutation([]string{`"2026-01-01T01:00:00+01:00"`, `"250m"`, `12`}).Draw(t, "texts") {
			if v.SetZero(); unmarshaler.UnmarshalJSON([]byte(text)) == nil {
				return
			}
		}
		v.SetZero()
		return
	}
	n := rapid.IntRange(0, 2).Draw(t, "n")
	switch v.Kind() {
	case reflect.Struct:
		for range n + 1 {
			populateValue(t, v.Field(rapid.IntRange(0, v.NumField()-1).Draw(t, "field")))
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populateValue(t, v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			populateValue(t, v.Index(i))
		}
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		populateValue(t, key)
		populateValue(t, value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.String:
		v.SetString(syntaxStrings().Draw(t, "text"))
	case reflect.Bool:
		v.SetBool(n > 0)
	case reflect.Int32, reflect.Int64:
		v.SetInt([]int64{1, 12, -1}[n])
	}
}

// drawPods makes each pod a variation on the one before.
func drawPods(t *rapid.T) corev1.PodList {
	list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Items: make([]corev1.Pod, 4)}
	for i := range list.Items {
		pod := &list.Items[i]
		list.Items[max(0, i-1)].DeepCopyInto(pod)
		for _, part := range []any{&pod.ObjectMeta, &pod.Spec, &pod.Spec.Containers, &pod.Spec.Overhead, &pod.Status} {
			populateValue(t, reflect.ValueOf(part).Elem())
		}
		pod.ManagedFields = nil
		for _, volume := range pod.Spec.Volumes {
			if volume.Ephemeral != nil && volume.Ephemeral.VolumeClaimTemplate != nil {
				volume.Ephemeral.VolumeClaimTemplate.ManagedFields = nil
			}
		}
	}
	return list
}

func TestRead_JSONListMatchesAPIMachinery(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, err := json.MarshalIndent(drawPods(t), "", rapid.SampledFrom([]string{"", "    ", "\t"}).Draw(t, "indent"))
		require.NoError(t, err)
		// With its first and last bytes intact, the text cannot turn into YAML or into several documents.
		mutated := slices.Concat(text[:16], mutateText(t, text[16:len(text)-8]), text[len(text)-8:])

		var actual []corev1.Pod
		if _, err := manifest.Read("dump", bytes.NewReader(mutated), manifest.Into("v1", "Pod", &actual)); err != nil || len(actual) == 0 {
			require.NotEqual(t, text, mutated, "%v", err)
			return
		}
		var expected corev1.PodList
		require.NoError(t, kubejson.Unmarshal(mutated, &expected))
		require.Equal(t, expected.Items, actual)
	})
}

func TestRead_YAMLListMatchesKubernetesConverter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var expected corev1.PodList
		list := drawPods(t)
		list.Kind, list.Items = "List", append(list.Items, corev1.Pod{})
		for i := range list.Items {
			list.Items[i].APIVersion, list.Items[i].Kind = "v1", "Pod"
		}
		text, err := drawYAML(t, list)
		if err != nil || yaml.UnmarshalStrict(text, &expected) != nil {
			t.Skip("the library cannot read what it wrote")
		}
		var actual []corev1.Pod
		_, err = manifest.Read("dump", bytes.NewReader(text), manifest.Into("v1", "Pod", &actual))
		require.NoError(t, err, "%q", text)
		require.Equal(t, expected.Items, actual)
	})
}
