// Package kubeobj holds the predicates and accessors of Kubernetes objects that several packages
// need, so that they all agree. Objects need not have been defaulted by an API server.
package kubeobj

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/saturate"
)

// ValidateNoNil returns an error that names the first nil element of list, which is called name.
func ValidateNoNil[T any](name string, list []*T) error {
	if i := slices.Index(list, nil); i >= 0 {
		return fmt.Errorf("%s[%d] is nil", name, i)
	}
	return nil
}

// Namespace returns the object's namespace. An empty one means "default", as it does for kubectl.
func Namespace(object *metav1.ObjectMeta) string {
	return cmp.Or(object.Namespace, metav1.NamespaceDefault)
}

// SameNamespace reports whether two objects are in one namespace.
func SameNamespace(a, b *metav1.ObjectMeta) bool { return Namespace(a) == Namespace(b) }

// NamespacedName returns "namespace/name".
func NamespacedName(object *metav1.ObjectMeta) string { return Namespace(object) + "/" + object.Name }

// AnnotationEquals reports whether the annotation key has the given value. It ignores letter case and
// surrounding space, so that "False" protects a pod as its author intended.
func AnnotationEquals(annotations map[string]string, key, value string) bool {
	return len(annotations) > 0 && strings.EqualFold(strings.TrimSpace(annotations[key]), value)
}

// Units returns a quantity as the scheduler counts it: millicores of CPU, and whole units of the rest.
func Units(name corev1.ResourceName, quantity resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return saturate.Milli(quantity)
	}
	return saturate.Value(quantity)
}
