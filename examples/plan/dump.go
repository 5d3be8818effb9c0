package main

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/cmdutil/cli"
	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// A dump is what kubectl printed.
type dump struct {
	binpack.Objects
	budgets        []*policyv1.PodDisruptionBudget
	consolidate    bool
	name           string
	counts         manifest.Counts
	bound, pending []*corev1.Pod
}

func readDump(p *cli.Program, path string) (*dump, error) {
	input, err := p.Open(path, sampleCluster)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	d := &dump{name: input.Name}
	d.counts, err = manifest.Read(input.Name, input,
		supply("v1", "Node", &d.Nodes),
		supply("v1", "Pod", &d.Pods),
		supply("apps/v1", "DaemonSet", &d.DaemonSets),
		supply("policy/v1", "PodDisruptionBudget", &d.budgets),
		supply("v1", "Namespace", &d.Namespaces),
		supply("v1", "LimitRange", &d.LimitRanges),
		supply("node.k8s.io/v1", "RuntimeClass", &d.RuntimeClasses),
		supply("v1", "PersistentVolumeClaim", &d.PersistentVolumeClaims),
		supply("v1", "PersistentVolume", &d.PersistentVolumes),
		supply("storage.k8s.io/v1", "StorageClass", &d.StorageClasses),
		supply("storage.k8s.io/v1", "CSINode", &d.CSINodes),
		supply("storage.k8s.io/v1", "CSIDriver", &d.CSIDrivers),
		supply("storage.k8s.io/v1", "CSIStorageCapacity", &d.CSIStorageCapacities),
		supply("storage.k8s.io/v1", "VolumeAttachment", &d.VolumeAttachments),
	)
	if err != nil {
		return nil, err
	}
	p.Notef("Read %s from %s.", d.counts, d.name)
	for _, pod := range d.Pods {
		switch {
		case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		case pod.Spec.NodeName != "":
			d.bound = append(d.bound, pod)
		case pod.DeletionTimestamp == nil:
			d.pending = append(d.pending, pod)
		}
	}
	return d, nil
}

// supply starts a kind as "there are none". A dump cannot tell that from "not
// asked for", so requireKinds looks for signs of the latter.
func supply[T any](apiVersion, kind string, list *[]T) manifest.Target {
	*list = []T{}
	return manifest.Into(apiVersion, kind, list)
}

// newestKubelet is the nearest that a dump comes to the control plane's version.
func (d *dump) newestKubelet() string {
	var newest *version.Version
	for _, node := range d.Nodes {
		if v, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion); err == nil && (newest == nil || newest.LessThan(v)) {
			newest = v
		}
	}
	if newest == nil {
		return ""
	}
	return newest.String()
}

// daemonSetKey returns the namespace and name of the pod's DaemonSet, or "".
func daemonSetKey(pod *corev1.Pod) string {
	if name, found := kubeobj.DaemonSetName(pod); found {
		return kubeobj.Namespace(&pod.ObjectMeta) + "/" + name
	}
	return ""
}
