package kube_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/kube"
)

func TestClusterRules_MatchWatchedKinds(t *testing.T) {
	var watched, allowed []schema.GroupResource
	for kind := range newObserverFixtureWithConfig(t, binpack.ClusterConfig{Devices: allocateNoDevices}).handlers {
		kinds, _, err := scheme.Scheme.ObjectKinds(reflect.New(kind.Elem()).Interface().(runtime.Object))
		require.NoError(t, err)
		resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
		watched = append(watched, resource.GroupResource())
	}
	for _, rule := range slices.Concat(kube.ClusterRules(), kube.DeviceRules()) {
		for _, resource := range rule.Resources {
			if slices.Contains(rule.Verbs, "list") && slices.Contains(rule.Verbs, "watch") {
				allowed = append(allowed, schema.GroupResource{Group: rule.APIGroups[0], Resource: resource})
			}
		}
	}
	assert.ElementsMatch(t, watched, allowed)
}
