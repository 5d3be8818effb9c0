// Package csimigration maps in-tree volume plugins, such as kubernetes.io/aws-ebs, to the CSI drivers
// that replaced them. kube-scheduler applies attach limits and node affinity to the translated volume.
package csimigration

import (
	"cmp"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// ZoneSeparator separates the zones in the zone label of a multi-zone volume.
const ZoneSeparator = "__"

// Plugin is an in-tree volume plugin. The zero value stands for any other kind of volume.
type Plugin struct {
	Name, Driver string
	// The driver's topology labels. They are empty if the driver does not translate topology.
	zoneLabel, regionLabel string
}

//nolint:gochecknoglobals // constant values
var (
	awsEBS    = Plugin{"kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone", corev1.LabelTopologyRegion}
	gcePD     = Plugin{"kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone", corev1.LabelTopologyRegion}
	cinder    = Plugin{"kubernetes.io/cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone", corev1.LabelTopologyRegion}
	vsphere   = Plugin{"kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com", "topology.csi.vmware.com/zone", "topology.csi.vmware.com/region"}
	azureDisk = Plugin{Name: "kubernetes.io/azure-disk", Driver: "disk.csi.azure.com"}
	azureFile = Plugin{Name: "kubernetes.io/azure-file", Driver: "file.csi.azure.com"}
	portworx  = Plugin{Name: "kubernetes.io/portworx-volume", Driver: "pxd.portworx.com"}
)

// TranslateProvisioner returns the CSI driver for a StorageClass's provisioner, which is
// provisioner itself unless it names an in-tree plugin.
func TranslateProvisioner(provisioner string) string {
	for _, plugin := range [...]Plugin{awsEBS, gcePD, cinder, vsphere, azureDisk, azureFile, portworx} {
		if plugin.Name == provisioner {
			return plugin.Driver
		}
	}
	return provisioner
}

// TranslatePersistentVolume returns the plugin and the CSI volume handle of an in-tree volume, and
// zero values for any other.
func TranslatePersistentVolume(volume *corev1.PersistentVolume) (plugin Plugin, handle string) {
	switch source := &volume.Spec.PersistentVolumeSource; {
	case source.GCEPersistentDisk != nil:
		zones := cmp.Or(volume.Labels[corev1.LabelFailureDomainBetaZone], volume.Labels[corev1.LabelTopologyZone])
		return gcePD, formatGCEHandle(zones, source.GCEPersistentDisk.PDName)
	case source.Cinder != nil:
		return cinder, source.Cinder.VolumeID
	case source.AzureFile != nil:
		return azureFile, volume.Name
	default:
		return TranslateInlineVolume(&corev1.VolumeSource{
			AWSElasticBlockStore: source.AWSElasticBlockStore,
			VsphereVolume:        source.VsphereVolume,
			AzureDisk:            source.AzureDisk,
			PortworxVolume:       source.PortworxVolume,
		})
	}
}

// TranslateInlineVolume is TranslatePersistentVolume for a volume in a pod's spec.
func TranslateInlineVolume(source *corev1.VolumeSource) (plugin Plugin, handle string) {
	switch {
	case source.AWSElasticBlockStore != nil:
		return awsEBS, path.Base(source.AWSElasticBlockStore.VolumeID) // it may be aws://zone/id
	case source.GCEPersistentDisk != nil:
		return gcePD, formatGCEHandle("", source.GCEPersistentDisk.PDName)
	case source.Cinder != nil:
		return cinder, source.Cinder.VolumeID
	case source.VsphereVolume != nil:
		return vsphere, source.VsphereVolume.VolumePath
	case source.AzureDisk != nil:
		return azureDisk, source.AzureDisk.DataDiskURI
	case source.AzureFile != nil:
		return azureFile, source.AzureFile.SecretName + "/" + source.AzureFile.ShareName
	case source.PortworxVolume != nil:
		return portworx, source.PortworxVolume.VolumeID
	default:
		return Plugin{}, ""
	}
}

// formatGCEHandle returns the driver's handle for a disk. It includes the location, because disks in
// different zones may have the same diskName.
func formatGCEHandle(zones, diskName string) string {
	location := "zones/" + cmp.Or(zones, "UNSPECIFIED")
	if zone, _, regional := strings.Cut(zones, ZoneSeparator); regional {
		location = "regions/"
		if region, _, found := strings.CutLast(zone, "-"); found {
			location += region
		}
	}
	return "projects/UNSPECIFIED/" + location + "/disks/" + diskName
}

// IsMigrated reports whether csiNode, which may be nil, lists the plugin as migrated to its driver.
func (p Plugin) IsMigrated(csiNode *storagev1.CSINode) bool {
	if csiNode == nil {
		return false
	}
	return slices.Contains(strings.Split(csiNode.Annotations[corev1.MigratedPluginsAnnotationKey], ","), p.Name)
}
