package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
)

// Apply applies manifests, a stream of YAML or JSON documents, as the administrator, like kubectl apply
// --server-side. It waits until the API server serves the kind of a new CustomResourceDefinition.
func (p *Plane) Apply(t testing.TB, manifests []byte) {
	t.Helper()
	client, err := dynamic.NewForConfig(p.Admin.Config)
	require.NoError(t, err)
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(p.Client.Discovery()))
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(manifests), len(manifests))
	for {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return
		}
		require.NoError(t, err)
		if len(object.Object) == 0 {
			continue
		}
		kind := object.GroupVersionKind()
		var mapping *meta.RESTMapping
		p.waitUntil(t, kind.String(), func(context.Context) (err error) {
			mapping, err = mapper.RESTMapping(kind.GroupKind(), kind.Version)
			if err != nil {
				mapper.Reset()
			}
			return err
		})
		namespace := ""
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
			namespace = cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
		}
		_, err = client.Resource(mapping.Resource).Namespace(namespace).
			Apply(t.Context(), object.GetName(), &object, metav1.ApplyOptions{FieldManager: "test", Force: true})
		require.NoError(t, err, "%s %s", kind.Kind, object.GetName())
	}
}
