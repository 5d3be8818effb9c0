package hpa_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

func TestSelectPods(t *testing.T) {
	observation := hpatest.Observe(2, hpatest.Pods(2, 1), hpatest.Pods(1, 1, hpatest.WithPhase("Succeeded")))
	all := observation.Pods
	all[0].Labels, all[2].Labels = labels.Set{"app": "web", "track": "stable"}, labels.Set{"app": "web", "track": "canary"}

	pods, err := hpa.SelectPods("app=web", all, labels.Set{"track": "canary"}.AsSelector())
	require.NoError(t, err)
	assert.Len(t, pods, 2)
	_, err = hpa.SelectPods("app in web", all)
	require.ErrorContains(t, err, `selector "app in web"`)

	observation.Pods, observation.PodsErr = hpa.SelectPods("app=web", all, labels.Set{"track": "stable"}.AsSelector())
	d := decide(t, newAutoscaler(t, spec{MaxReplicas: 9}, hpa.Config{}), observation, nil)
	assert.Equal(t, "2 -> 2 replicas: held at 2: pod web-0 is selected by another autoscaler too", d.String())
	assert.Contains(t, conditions(d.Status(status{}, 1, nil)), "ScalingActive=False AmbiguousSelector")
	require.ErrorIs(t, d.Err, hpa.ErrAmbiguousSelector)

	all[0].Namespace, all[1].Namespace = "shop", "staging"
	_, err = hpa.SelectPods("app=web", all)
	require.NoError(t, err)
	all[2].Namespace = "staging"
	_, err = hpa.SelectPods("app=web", all)
	require.ErrorContains(t, err, "several namespaces")
}

func TestSelectPods_DetectsOverlappingSelector(t *testing.T) {
	const clause = `([a-c](=|!=)[xy]?|!?[a-c]|[a-c] (in|notin) \([xy](,z)?\))`
	rapid.Check(t, func(t *rapid.T) {
		pods := hpatest.Observe(3, hpatest.Pods(3, 1)).Pods
		for _, pod := range pods {
			pod.Labels = rapid.MapOf(rapid.StringMatching("[a-c]"), rapid.StringMatching("[x-z]?")).Draw(t, "labels")
		}
		var others []labels.Selector
		shared := false
		for _, text := range rapid.SliceOfN(rapid.StringMatching(clause+"(,"+clause+"){0,2}"), 0, 3).Draw(t, "others") {
			other, err := labels.Parse(text)
			require.NoError(t, err)
			others = append(others, other)
			shared = shared || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return other.Matches(labels.Set(pod.Labels)) })
		}
		_, err := hpa.SelectPods("!d", pods, others...)
		require.Equal(t, shared, errors.Is(err, hpa.ErrAmbiguousSelector))
	})
}
