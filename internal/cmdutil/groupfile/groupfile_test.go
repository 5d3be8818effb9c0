package groupfile_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/cmdutil/groupfile"
)

const room = `status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}`

func TestReadGivesTheSameForYAMLAndJSON(t *testing.T) {
	for _, text := range []string{
		"- name: a\n  maxSize: 0\n  hourlyPrice: 0.25\n  nodeSelector: {pool: a}\n  template: {" + room + "}\n",
		"\ufeff[{\"name\": \"a\", \"maxSize\": 0.0, \"hourlyPrice\": 0.25, \"nodeSelector\": {\"pool\": \"a\"},\r\n" +
			`"template": {"status": {"allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"}}}}]`,
	} {
		groups, err := groupfile.Read("f", strings.NewReader(text))
		require.NoError(t, err)
		require.Len(t, groups, 1)
		assert.Equal(t, new(0), groups[0].MaxSize)
		assert.Equal(t, new(0.25), groups[0].HourlyPrice)
		assert.Equal(t, map[string]string{"pool": "a"}, groups[0].Template.Labels)
		assert.EqualValues(t, 4000, groups[0].Template.Status.Allocatable.Cpu().MilliValue())
	}
}

func TestGroupOverridesWhatItMerges(t *testing.T) {
	groups, err := groupfile.Read("f", strings.NewReader("- &a\n  name: a\n  maxSize: 3\n  nodeSelector: {pool: a}\n- name: b\n  <<: *a\n  nodeSelector: {zone: b}\n"))
	require.NoError(t, err)
	assert.Equal(t, []groupfile.Group{
		{Name: "a", MaxSize: new(3), NodeSelector: map[string]string{"pool": "a"}},
		{Name: "b", MaxSize: new(3), NodeSelector: map[string]string{"zone": "b"}},
	}, groups)
}

// Any input gives an error that names the file, or groups that survive being written and read again.
func FuzzRead(f *testing.F) {
	f.Add("- &a\n  name: a\n  maxSize: 3\n  hourlyPrice: 0.25\n  template: {" + room + "}\n- {<<: *a, name: b, nodeSelector: {pool: b}}\n")
	f.Add(`[{"name": "\ud83d\ude80", "minSize": 1, "template": {"spec": {"taints": [{"key": "k", "effect": "NoExecute"}]}, "status": {"capacity": {"cpu": "1e3", "memory": "1Gi", "pods": 9}}}}]`)
	f.Fuzz(func(t *testing.T, text string) {
		groups, err := groupfile.Read("f", strings.NewReader(text))
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "f: "), err)
			return
		}
		written, err := json.Marshal(groups)
		require.NoError(t, err)
		again, err := groupfile.Read("f", bytes.NewReader(written))
		require.NoError(t, err, "%s", written)
		rewritten, err := json.Marshal(again)
		require.NoError(t, err)
		require.JSONEq(t, string(written), string(rewritten))
	})
}

func TestReadNamesTheFault(t *testing.T) {
	const a, b = "name: a, nodeSelector: {pool: a}", "name: b, nodeSelector: {pool: b}"
	for text, want := range map[string]string{
		"":                                      "f: want a list of groups, found nothing",
		"name: a":                               "f: want a list of groups, found object",
		"[{" + a + ", maxsize: 3}]":             `f: group 1 ("a"): unknown field "maxsize"`,
		"[{" + a + ", maxSize: 3, maxSize: 4}]": `"maxSize" already set`,
		`[{"name": "a", "name": "b"}]`:          `duplicate field "[0].name"`,
		"[{name: a, nodeSelector: {pool: 'a '}}]":                                    `nodeSelector: "pool": "a ": a valid label`,
		"[{name: a, template: {metadata: {labels: {my zone: a}}}}]":                  `template.metadata.labels: "my zone"`,
		"[{" + a + ", maxSize: many}]":                                               "maxSize of type int",
		"[{" + a + ", minSize: -1}]":                                                 "minSize: -1 is negative",
		"[{" + a + ", minSize: 2, maxSize: 1}]":                                      "maxSize: 1 is below minSize 2",
		"[{" + a + ", hourlyPrice: -1}]":                                             "hourlyPrice: -1 is negative",
		"[{" + a + "}, {" + a + "}]":                                                 `group 2 ("a"): name: an earlier group`,
		"[{maxSize: 1}]":                                                             "name: missing",
		"[{name: a, template: {status: {capacity: {cpu: 4 cores}}}}]":                `("a"): template: status.capacity.cpu: "4 cores" is not a quantity`,
		"[{name: a, template: {status: {capacity: {cpu: '1e-999999999'}}}}]":         "sensible size",
		"[{name: a, template: {status: {capacity: {cpu: -1, memory: 1, pods: 1}}}}]": "cpu: -1 is negative",
		"[{name: a, template: {spec: {taints: [{key: k, effect: noschedule}]}}}]":    `taints[0].effect: is "noschedule", want one of`,
		"[{name: a}]": "template: missing",
		"[{name: a, template: {spec: {taint: []}}}]":                             `unknown field "template.spec.taint"`,
		"[{name: a, template: {status: {capacity: {cpu: 1, memory: 1Gi}}}}]":     "template.status.allocatable.pods: missing",
		"[{" + a + ", template: {metadata: {labels: {pool: b}}, " + room + "}}]": `pool is "b", but nodeSelector wants "a"`,
	} {
		_, err := groupfile.Read("f", strings.NewReader(text))
		assert.ErrorContains(t, err, want, text)
	}
}

func TestMembers(t *testing.T) {
	one := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "one", Labels: map[string]string{"pool": "a", "zone": "x"}}}
	two := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "two", Labels: map[string]string{"pool": "b"}}}
	groups := []groupfile.Group{{Name: "a", NodeSelector: map[string]string{"pool": "a"}}, {Name: "no-selector"}}

	members, err := groupfile.Members(groups, []*corev1.Node{one, two})
	require.NoError(t, err)
	assert.Equal(t, [][]*corev1.Node{{one}, nil}, members)

	groups[1].NodeSelector = map[string]string{"zone": "x"}
	_, err = groupfile.Members(groups, []*corev1.Node{one, two})
	assert.ErrorContains(t, err, `both select node "one"`)
}

func TestHeadroom(t *testing.T) {
	assert.Nil(t, (&groupfile.Group{}).Headroom(3))
	assert.Equal(t, new(2), (&groupfile.Group{MaxSize: new(5)}).Headroom(3))
	assert.Equal(t, new(0), (&groupfile.Group{MaxSize: new(2)}).Headroom(3))
}
