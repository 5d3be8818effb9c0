package differential

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	diskDriver = "disk.example.com"
	ebsDriver  = "ebs.csi.aws.com"
	gceDriver  = "pd.csi.storage.gke.io"
	ebsInTree  = "kubernetes.io/aws-ebs"
	ebsZoneKey = "topology.ebs.csi.aws.com/zone"

	bindCompleted = "pv.kubernetes.io/bind-completed"
	selectedNode  = "volume.kubernetes.io/selected-node"
	noProvisioner = "kubernetes.io/no-provisioner"
)

var (
	drivers    = []string{diskDriver, ebsDriver, gceDriver}
	classNames = []string{"fast", "slow"}
)

func (d *generator) usesClaims() bool {
	return d.uses[boundVolumes] || d.uses[waitingVolumes] || d.uses[attachLimits]
}

func (d *generator) storageClasses() []*storagev1.StorageClass {
	classes := []*storagev1.StorageClass{}
	if !d.usesClaims() {
		return classes
	}
	for _, name := range classNames {
		class := &storagev1.StorageClass{
			ObjectMeta:        metav1.ObjectMeta{Name: name},
			Provisioner:       pick(d, diskDriver, diskDriver, diskDriver, diskDriver, diskDriver, diskDriver, ebsDriver, ebsInTree),
			VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		}
		if d.faultOneIn(16) {
			class.Provisioner = noProvisioner
		}
		if d.faultOneIn(16) {
			class.VolumeBindingMode = pick(d, new(storagev1.VolumeBindingImmediate), nil)
		}
		if d.enables(waitingVolumes, 2) {
			class.AllowedTopologies = some(d, 1, 2, func() (term corev1.TopologySelectorTerm) {
				for _, key := range subset(d, zoneKey, pick(d, rackKey, hostKey)) {
					term.MatchLabelExpressions = append(term.MatchLabelExpressions,
						corev1.TopologySelectorLabelRequirement{Key: key, Values: subset(d, nodeValues[key]...)})
				}
				return term
			})
		}
		classes = append(classes, class)
	}
	return classes
}

func (d *generator) csiDrivers() []*storagev1.CSIDriver {
	drawn := []*storagev1.CSIDriver{}
	for _, name := range drivers {
		if !d.usesClaims() && !d.uses[inlineDisks] || d.oneIn(4) {
			continue
		}
		driver := &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: name}}
		if d.enables(waitingVolumes, 2) {
			driver.Spec.StorageCapacity = new(!d.oneIn(4))
		}
		if d.oneIn(2) {
			driver.Spec.PreventPodSchedulingIfMissing = new(!d.oneIn(4))
		}
		if d.oneIn(8) {
			driver.Spec.AttachRequired = new(false)
		}
		drawn = append(drawn, driver)
	}
	return drawn
}

func (d *generator) capacities() []*storagev1.CSIStorageCapacity {
	if !d.uses[waitingVolumes] {
		return []*storagev1.CSIStorageCapacity{}
	}
	return some(d, 1, 4, func() *storagev1.CSIStorageCapacity {
		capacity := &storagev1.CSIStorageCapacity{
			ObjectMeta:       metav1.ObjectMeta{Name: d.name("capacity"), Namespace: "default"},
			StorageClassName: pick(d, classNames...),
			NodeTopology:     d.selector(nodeValues, zoneKey, zoneKey, hostKey),
		}
		if !d.oneIn(8) {
			capacity.Capacity = new(d.quantity("2Gi", "1Gi", "4Gi"))
		}
		if d.oneIn(4) {
			capacity.MaximumVolumeSize = new(d.quantity("2Gi", "1Gi", "4Gi"))
		}
		return capacity
	})
}

// csiNodes draws for every node name, since a CSINode may be there before its node.
func (d *generator) csiNodes() []*storagev1.CSINode {
	drawn := []*storagev1.CSINode{}
	if !d.usesClaims() && !d.uses[inlineDisks] {
		return drawn
	}
	for _, name := range nodeNames {
		if !d.oneIn(16) {
			drawn = append(drawn, d.csiNode(name))
		}
	}
	return drawn
}

func (d *generator) csiNode(name string) *storagev1.CSINode {
	csiNode := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if d.oneIn(2) {
		set(&csiNode.Annotations, corev1.MigratedPluginsAnnotationKey, ebsInTree+",kubernetes.io/gce-pd")
	}
	for _, driver := range drivers {
		if d.oneIn(16) {
			continue
		}
		entry := storagev1.CSINodeDriver{Name: driver, NodeID: name}
		if d.uses[attachLimits] && !d.oneIn(8) {
			entry.Allocatable = &storagev1.VolumeNodeResources{Count: pick(d, new(int32(1)), new(int32(2)), new(int32(2)), new(int32(3)), new(int32(1)), new(int32(0)), nil)}
		}
		csiNode.Spec.Drivers = append(csiNode.Spec.Drivers, entry)
	}
	return csiNode
}

func (d *generator) attachments() []*storagev1.VolumeAttachment {
	drawn := []*storagev1.VolumeAttachment{}
	for _, volume := range d.objects.PersistentVolumes {
		if !d.enables(attachLimits, 4) {
			continue
		}
		attachment := &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: d.name("attachment")}, Spec: storagev1.VolumeAttachmentSpec{
			Attacher: ebsDriver, NodeName: pick(d, nodeNames[:3]...), Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume.Name},
		}}
		if volume.Spec.CSI != nil {
			attachment.Spec.Attacher = volume.Spec.CSI.Driver
		}
		if d.oneIn(16) {
			attachment.Spec.Source.PersistentVolumeName = pick(d, nil, new("gone"))
		}
		drawn = append(drawn, attachment)
	}
	return drawn
}

func (d *generator) volumes(pod *corev1.Pod) {
	pod.Spec.Volumes = nil
	add := func(source corev1.VolumeSource) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: d.name("v"), VolumeSource: source})
	}
	if d.enables(inlineDisks, 2) {
		add(d.inlineDisk())
	}
	if !d.usesClaims() || d.oneIn(4) {
		return
	}
	for range pick(d, 1, 1, 1, 2) {
		if d.oneIn(8) {
			add(corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: d.claimSpec()}}})
		} else {
			add(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: d.claimName(pod), ReadOnly: d.oneIn(8)}})
		}
	}
}

func (d *generator) inlineDisk() corev1.VolumeSource {
	id, readOnly := pick(d, "vol-1", "vol-2"), d.oneIn(2)
	// The volumes of one case are mostly of one kind, or they would seldom clash.
	kind := len(d.objects.CSIDrivers) + len(d.objects.Nodes)
	if d.oneIn(4) {
		kind = d.below(8)
	}
	switch kind % 8 {
	case 0, 4:
		return corev1.VolumeSource{GCEPersistentDisk: &corev1.GCEPersistentDiskVolumeSource{PDName: id, ReadOnly: readOnly}}
	case 1, 5:
		return corev1.VolumeSource{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: pick(d, "", "", "", "aws://a/") + id, ReadOnly: readOnly}}
	case 2:
		return corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{IQN: id, TargetPortal: "10.0.0.9", Lun: pick[int32](d, 0, 1), ReadOnly: readOnly}}
	case 3, 6:
		return corev1.VolumeSource{RBD: &corev1.RBDVolumeSource{
			CephMonitors: subset(d, "m1", "m2"), RBDPool: pick(d, "", "rbd", "rbd", "cold"), RBDImage: id, ReadOnly: readOnly,
		}}
	default:
		return pick(d, corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: diskDriver}}, corev1.VolumeSource{})
	}
}

// claimName returns a new claim's name, a name already in use (maybe in another namespace), or no claim's.
func (d *generator) claimName(pod *corev1.Pod) string {
	if d.faultOneIn(64) {
		return "missing"
	}
	name := d.name("claim")
	if claims := d.objects.PersistentVolumeClaims; len(claims) > 0 && d.oneIn(4) {
		if other := pick(d, claims...); other.OwnerReferences == nil || d.faultOneIn(1) {
			name = other.Name
		}
	}
	if findClaim(d.objects.PersistentVolumeClaims, pod.Namespace, name) == nil {
		d.objects.PersistentVolumeClaims = append(d.objects.PersistentVolumeClaims, d.claim(pod.Namespace, name))
	}
	return name
}

func findClaim(claims []*corev1.PersistentVolumeClaim, namespace, name string) *corev1.PersistentVolumeClaim {
	i := slices.IndexFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.Name == name && cmp.Or(claim.Namespace, "default") == cmp.Or(namespace, "default")
	})
	if i < 0 {
		return nil
	}
	return claims[i]
}

// ephemeralClaims does the ephemeral volume controller's job, nearly always in time.
func (d *generator) ephemeralClaims(pod *corev1.Pod) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral == nil || d.faultOneIn(16) {
			continue
		}
		claim := d.claim(pod.Namespace, findClaimName(pod, volume))
		claim.OwnerReferences = ownedBy(pod)
		d.objects.PersistentVolumeClaims = append(d.objects.PersistentVolumeClaims, claim)
	}
}

func ownedBy(pod *corev1.Pod) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID, Controller: new(true)}}
}

func (d *generator) claimSpec() corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: new(pick(d, classNames...)),
		AccessModes:      []corev1.PersistentVolumeAccessMode{pick(d, corev1.ReadWriteOnce, corev1.ReadWriteOnce, corev1.ReadWriteMany, corev1.ReadWriteOncePod)},
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: d.quantity("1Gi", "2Gi", "3Gi")}},
	}
}

func (d *generator) claim(namespace, name string) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: d.claimSpec()}
	if d.oneIn(16) {
		set(&claim.Annotations, corev1.BetaStorageClassAnnotation, pick(d, classNames...))
	} else if d.faultOneIn(32) {
		claim.Spec.StorageClassName = pick(d, nil, new(""), new("missing"))
	}
	if d.faultOneIn(64) {
		claim.DeletionTimestamp = &epoch
	}
	waits := d.uses[waitingVolumes]
	if d.uses[waitingVolumes] == d.uses[boundVolumes] {
		waits = d.oneIn(2)
	}
	if !waits {
		d.bind(claim)
		return claim
	}
	if d.faultOneIn(8) {
		set(&claim.Annotations, selectedNode, pick(d, nodeNames[:3]...))
	}
	if d.oneIn(64) { // a volume made in advance, which the claim could bind to
		volume := d.volume(claim)
		volume.Spec.ClaimRef, volume.Status.Phase = nil, corev1.VolumeAvailable
		if d.oneIn(4) {
			volume.Spec.ClaimRef = claimRef(claim)
		}
		d.objects.PersistentVolumes = append(d.objects.PersistentVolumes, volume)
	}
	return claim
}

func (d *generator) bind(claim *corev1.PersistentVolumeClaim) {
	volume := d.volume(claim)
	claim.Spec.VolumeName = volume.Name
	if !d.faultOneIn(64) {
		d.objects.PersistentVolumes = append(d.objects.PersistentVolumes, volume)
	}
	if d.faultOneIn(32) { // the binding is not complete yet
		return
	}
	set(&claim.Annotations, bindCompleted, "yes")
	claim.Status.Phase = corev1.ClaimBound
	if d.faultOneIn(16) {
		claim.Status.Phase = pick(d, corev1.ClaimLost, corev1.ClaimPending)
	}
}

// selectNode records on a bound pod's waiting claims where they are being provisioned.
func (d *generator) selectNode(pod *corev1.Pod) {
	for _, volume := range pod.Spec.Volumes {
		if claim := findClaim(d.objects.PersistentVolumeClaims, pod.Namespace, findClaimName(pod, volume)); claim != nil && claim.Spec.VolumeName == "" {
			set(&claim.Annotations, selectedNode, pod.Spec.NodeName)
		}
	}
}

// findClaimName returns "" for a volume without a claim.
func findClaimName(pod *corev1.Pod, volume corev1.Volume) string {
	switch {
	case volume.PersistentVolumeClaim != nil:
		return volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		return pod.Name + "-" + volume.Name
	default:
		return ""
	}
}

func claimRef(claim *corev1.PersistentVolumeClaim) *corev1.ObjectReference {
	return &corev1.ObjectReference{Namespace: cmp.Or(claim.Namespace, "default"), Name: claim.Name}
}

func (d *generator) volume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: d.name("pv")},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, ClaimRef: claimRef(claim),
			StorageClassName: *cmp.Or(claim.Spec.StorageClassName, new("")),
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}
	handle := d.name("vol-a")
	if d.oneIn(8) { // two volumes, or a volume and an inline disk, may be one disk
		handle = pick(d, "vol-1", "vol-2")
	}
	switch d.below(8) {
	case 5:
		volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: ebsDriver, VolumeHandle: handle}
	case 6:
		volume.Spec.AWSElasticBlockStore = &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: handle}
	case 7:
		if d.oneIn(2) {
			volume.Spec.GCEPersistentDisk = &corev1.GCEPersistentDiskVolumeSource{PDName: handle}
		} else {
			volume.Spec.NFS = &corev1.NFSVolumeSource{Server: "nfs", Path: "/"}
		}
	default:
		volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: diskDriver, VolumeHandle: handle}
	}
	d.volumeTopology(volume)
	return volume
}

func (d *generator) volumeTopology(volume *corev1.PersistentVolume) {
	if d.enables(boundVolumes, 2) {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: d.nodeSelector()}
	}
	if d.enables(boundVolumes, 4) {
		zones := strings.Join(subset(d, nodeValues[zoneKey]...), "__")
		if volume.Spec.CSI != nil && d.oneIn(8) {
			zones += "__" // malformed, so the scheduler ignores it
		}
		set(&volume.Labels, pick(d, zoneKey, corev1.LabelFailureDomainBetaZone), zones)
	}
	if d.enables(boundVolumes, 16) {
		set(&volume.Labels, pick(d, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion), pick(d, "east", "west"))
	}
}
