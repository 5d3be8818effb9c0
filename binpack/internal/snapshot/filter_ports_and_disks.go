package snapshot

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// exclusiveResource is a host port or an inline disk, which only one pod of a node can use at a time.
type exclusiveResource struct {
	conflictReason Reason // ReasonHostPort or ReasonVolumeInUse
	name           string
	hostIP         string // "" for all of the node's addresses
	readOnly       bool
}

func (r exclusiveResource) conflictsWith(other exclusiveResource) bool {
	return r.name == other.name && r.conflictReason == other.conflictReason && (!r.readOnly || !other.readOnly) &&
		(r.hostIP == "" || other.hostIP == "" || r.hostIP == other.hostIP)
}

// appendHostPorts appends the host ports of spec's sidecars and regular containers.
func appendHostPorts(list []exclusiveResource, spec *corev1.PodSpec) []exclusiveResource {
	for i := range spec.InitContainers {
		if kubeobj.IsSidecar(&spec.InitContainers[i]) {
			list = appendContainerPorts(list, spec.InitContainers[i].Ports, spec.HostNetwork)
		}
	}
	for i := range spec.Containers {
		list = appendContainerPorts(list, spec.Containers[i].Ports, spec.HostNetwork)
	}
	return list
}

func appendContainerPorts(list []exclusiveResource, ports []corev1.ContainerPort, hostNetwork bool) []exclusiveResource {
	for i := range ports {
		port := &ports[i]
		number := port.HostPort
		if number == 0 && hostNetwork {
			number = port.ContainerPort
		}
		if number <= 0 {
			continue
		}
		protocol := cmp.Or(port.Protocol, corev1.ProtocolTCP)
		hostPort := exclusiveResource{conflictReason: ReasonHostPort, name: string(protocol) + "/" + strconv.Itoa(int(number))}
		if port.HostIP != "0.0.0.0" {
			hostPort.hostIP = port.HostIP
		}
		list = append(list, hostPort)
	}
	return list
}

// appendInlineDisks appends the disks that spec's volumes name directly, without a claim.
func appendInlineDisks(list []exclusiveResource, spec *corev1.PodSpec) []exclusiveResource {
	add := func(name string, readOnly bool) {
		list = append(list, exclusiveResource{conflictReason: ReasonVolumeInUse, name: name, readOnly: readOnly})
	}
	for i := range spec.Volumes {
		switch source := &spec.Volumes[i].VolumeSource; {
		case source.GCEPersistentDisk != nil:
			add("gce/"+source.GCEPersistentDisk.PDName, source.GCEPersistentDisk.ReadOnly)
		case source.AWSElasticBlockStore != nil:
			add("ebs/"+source.AWSElasticBlockStore.VolumeID, false)
		case source.ISCSI != nil:
			add("iscsi/"+source.ISCSI.IQN, source.ISCSI.ReadOnly)
		case source.RBD != nil:
			for _, monitor := range source.RBD.CephMonitors {
				add("rbd/"+monitor+"/"+cmp.Or(source.RBD.RBDPool, "rbd")+"/"+source.RBD.RBDImage, source.RBD.ReadOnly)
			}
		}
	}
	return list
}

// filterExclusiveResources rejects a pod if a pod on node uses one of its requested ports or disks.
func filterExclusiveResources(requested []exclusiveResource, node *NodeInfo) Status {
	for _, item := range requested {
		for _, pod := range node.pods {
			for _, used := range pod.usage.exclusiveResources {
				if item.conflictsWith(used) {
					return Status{Reason: item.conflictReason, Subject: item.name}
				}
			}
		}
	}
	return Status{}
}
