package manifest_test

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
)

func ExampleRead() {
	const dump = `
apiVersion: v1
kind: PodList
items:
- metadata: {name: web-0}
---
apiVersion: longhorn.io/v1beta2
kind: Node
metadata: {name: disk-0}
`
	var pods []*corev1.Pod
	var nodes []*corev1.Node
	counts, err := manifest.Read("dump.yaml", strings.NewReader(dump),
		manifest.Into("v1", "Pod", &pods),
		manifest.Into("v1", "Node", &nodes))
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(pods[0].Name, len(nodes))
	fmt.Println(counts)
	// Output:
	// web-0 0
	// 1 Node.longhorn.io, 1 Pod
}
