package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack/internal/csimigration"
	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
)

const (
	bindCompletedAnnotation    = "pv.kubernetes.io/bind-completed"
	selectedNodeAnnotation     = "volume.kubernetes.io/selected-node"
	defaultClassAnnotation     = "storageclass.kubernetes.io/is-default-class"
	betaDefaultClassAnnotation = "storageclass.beta.kubernetes.io/is-default-class"
)

// volumeConstraints is what a pod's volumes and resource claims require of a node. It omits their
// identities, so that the pods of a StatefulSet share one.
type volumeConstraints struct {
	predicates       []*nodePredicate
	inTreeAffinities []inTreeAffinity
	volumeCounts     []VolumeCount
	claimSpecs       []*ClaimSpec
}

// inTreeAffinity is the node affinity of an in-tree volume, before and after a node migrates its plugin.
type inTreeAffinity struct {
	plugin               csimigration.Plugin
	original, translated *nodePredicate
}

// VolumeCount is the number of volumes that a pod has of one CSI driver.
type VolumeCount struct {
	Driver string
	Count  int
}

func incrementVolumeCount(counts []VolumeCount, driver string) []VolumeCount {
	i := slices.IndexFunc(counts, func(count VolumeCount) bool { return count.Driver == driver })
	if i < 0 {
		return append(counts, VolumeCount{driver, 1})
	}
	counts[i].Count++
	return counts
}

func (c *volumeConstraints) addToKey(key *intern.Key) {
	addPredicatesToKey(key, c.predicates)
	key.AddInt(len(c.claimSpecs))
	for _, spec := range c.claimSpecs {
		key.AddInt(spec.index)
	}
	key.AddInt(len(c.inTreeAffinities))
	for _, affinity := range c.inTreeAffinities {
		key.AddString(affinity.plugin.Name)
		key.AddInt(affinity.original.index)
		key.AddInt(affinity.translated.index)
	}
	for _, count := range c.volumeCounts {
		key.AddString(count.Driver)
		key.AddInt(count.Count)
	}
}

// volumeReader builds the volumeConstraints of one pod, and fills in its podVolumes.
type volumeReader struct {
	snapshot    *Snapshot
	index       *volumeIndex
	podVolumes  *podVolumes
	constraints volumeConstraints
	rejection   Status // the first reason that no node accepts the pod
	missingKind string // the first kind that was required and not supplied
}

// readVolumeConstraints resolves the volumes and resource claims of pod. recreated is as for ReadPod.
func (s *Snapshot) readVolumeConstraints(pod *PodInfo, recreated bool) (_ *volumeConstraints, rejection Status, _ error) {
	r := volumeReader{snapshot: s, index: s.volumeIndex(), podVolumes: pod.volumes}
	pod.volumes.resolvedBy, pod.volumes.claims = r.index, pod.volumes.claims[:0]
	pod.volumes.addInlineVolumes(pod.object)
	for i := range pod.object.Spec.Volumes {
		volume := &pod.object.Spec.Volumes[i]
		switch {
		case volume.Ephemeral != nil && recreated:
			r.readClaimTemplate(volume, pod.id)
		case volume.Ephemeral != nil || volume.PersistentVolumeClaim != nil:
			r.readClaim(pod.object, volume)
		}
	}
	r.countVolumesByDriver()
	r.readResourceClaims(pod.object, recreated)
	if r.missingKind != "" {
		return nil, Status{}, &kubeobj.NotSuppliedError{Kind: r.missingKind}
	}
	s.key.Reset()
	r.constraints.addToKey(&s.key)
	return r.index.constraints.Intern(s.key, func() *volumeConstraints { return new(r.constraints) }), r.rejection, nil
}

func (r *volumeReader) requireKind(kind string, supplied bool) {
	if !supplied && r.missingKind == "" {
		r.missingKind = kind
	}
}

func (r *volumeReader) reject(reason Reason, subject string) {
	if r.rejection.OK() {
		r.rejection = Status{Reason: reason, Subject: subject}
	}
}

func (r *volumeReader) addPredicate(predicate *nodePredicate) {
	r.constraints.predicates = append(r.constraints.predicates, predicate)
}

func (r *volumeReader) readClaim(pod *corev1.Pod, volume *corev1.Volume) {
	r.requireKind("PersistentVolumeClaims", r.snapshot.objects.PersistentVolumeClaims != nil)
	id := findVolumeClaim(pod, volume)
	claim := r.index.claims[id]
	switch {
	case claim == nil:
		r.reject(ReasonVolumeNotReady, id.Name+" does not exist")
		return
	case claim.DeletionTimestamp != nil:
		r.reject(ReasonVolumeNotReady, id.Name+" is being deleted")
	case claim.Status.Phase == corev1.ClaimLost:
		r.reject(ReasonVolumeNotReady, id.Name+" has lost its volume")
	case volume.Ephemeral != nil && !metav1.IsControlledBy(claim, pod):
		r.reject(ReasonVolumeNotReady, id.Name+" belongs to another pod")
	case claim.Spec.VolumeName == "":
		r.podVolumes.unboundClaims = append(r.podVolumes.unboundClaims, id)
		r.readUnboundClaim(claim)
	case !metav1.HasAnnotation(claim.ObjectMeta, bindCompletedAnnotation) && claim.Status.Phase != corev1.ClaimBound:
		r.reject(ReasonVolumeNotReady, id.Name+" is not bound yet")
	default:
		r.readBoundClaim(claim)
	}
	r.podVolumes.claims = append(r.podVolumes.claims, id)
	r.podVolumes.addCSIVolume(r.index.resolveClaim(claim))
	if volume.Ephemeral == nil && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) {
		r.podVolumes.readWriteOncePodClaims = append(r.podVolumes.readWriteOncePodClaims, id)
	}
}

// readClaimTemplate reads the new claim that the replacement of podID gets for an ephemeral volume.
func (r *volumeReader) readClaimTemplate(volume *corev1.Volume, podID ObjectID) {
	template := volume.Ephemeral.VolumeClaimTemplate
	if template == nil {
		r.reject(ReasonVolumeNotReady, volume.Name+" has no template")
		return
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	claim.Name = volume.Name + " of " + podID.String()
	if claim.Spec.StorageClassName == nil {
		claim.Spec.StorageClassName = new(findDefaultStorageClass(r.snapshot.objects.StorageClasses))
	}
	r.readUnboundClaim(claim)
	r.podVolumes.addCSIVolume(r.index.resolveClaim(claim))
}

// findDefaultStorageClass returns the name of the newest of the classes marked as default, as the
// admission plugin does, or "".
func findDefaultStorageClass(classes []*storagev1.StorageClass) string {
	var newest *storagev1.StorageClass
	for _, class := range classes {
		if class.Annotations[defaultClassAnnotation] != "true" && class.Annotations[betaDefaultClassAnnotation] != "true" {
			continue
		}
		if newest == nil || newest.CreationTimestamp.Before(&class.CreationTimestamp) ||
			newest.CreationTimestamp.Equal(&class.CreationTimestamp) && class.Name < newest.Name {
			newest = class
		}
	}
	if newest == nil {
		return ""
	}
	return newest.Name
}

func (r *volumeReader) readBoundClaim(claim *corev1.PersistentVolumeClaim) {
	s := r.snapshot
	r.requireKind("PersistentVolumes", s.objects.PersistentVolumes != nil)
	volume := r.index.persistentVolumes[claim.Spec.VolumeName]
	if volume == nil {
		r.reject(ReasonVolumeNotReady, claim.Name+" is bound to a volume that does not exist")
		return
	}
	affinity := s.internNodeSelectorPredicate(ReasonVolumeTopology, nil, requiredVolumeAffinity(volume))
	if plugin, _ := csimigration.TranslatePersistentVolume(volume); plugin.TranslatesTopology() {
		translated := s.internNodeSelectorPredicate(ReasonVolumeTopology, nil, plugin.TranslateNodeAffinity(volume))
		r.constraints.inTreeAffinities = append(r.constraints.inTreeAffinities, inTreeAffinity{plugin, affinity, translated})
	} else {
		r.addPredicate(affinity)
	}
	for _, label := range zoneAndRegionLabels() {
		if zones := parseZoneLabel(volume.Labels[label]); zones != nil {
			r.addPredicate(s.internVolumeZonePredicate(label, zones))
		}
	}
}

func (r *volumeReader) readUnboundClaim(claim *corev1.PersistentVolumeClaim) {
	s := r.snapshot
	r.requireKind("StorageClasses", s.objects.StorageClasses != nil)
	class := r.index.findStorageClass(claim)
	switch {
	case class == nil || class.VolumeBindingMode == nil || *class.VolumeBindingMode != storagev1.VolumeBindingWaitForFirstConsumer:
		r.reject(ReasonVolumeNotReady, claim.Name+" is not bound yet")
		return
	case class.Provisioner == "" || class.Provisioner == noProvisioner:
		r.requireKind("PersistentVolumes", s.objects.PersistentVolumes != nil)
		if r.index.hasUnclaimedVolumes[class.Name] {
			r.reject(ReasonUnknown, "which existing volume claim "+claim.Name+" would get")
		}
		r.reject(ReasonVolumeNotReady, claim.Name+" has no volume to bind to")
		return
	}
	if nodeName, found := claim.Annotations[selectedNodeAnnotation]; found {
		r.addPredicate(s.internNodeNamePredicate(nodeName, Status{Reason: ReasonVolumeTopology}))
	}
	if len(class.AllowedTopologies) > 0 {
		r.addPredicate(s.internNodeSelectorPredicate(ReasonVolumeTopology, nil, convertToNodeSelector(class.AllowedTopologies)))
	}
	size, hasSize := claim.Spec.Resources.Requests[corev1.ResourceStorage]
	if driver := r.index.csiDrivers[class.Provisioner]; hasSize && driver != nil && isTrue(driver.Spec.StorageCapacity) {
		r.requireKind("CSIStorageCapacities", s.objects.CSIStorageCapacities != nil)
		r.addPredicate(s.internStorageCapacityPredicate(class.Name, saturate.Value(size)))
	}
}

func (r *volumeReader) countVolumesByDriver() {
	objects := &r.snapshot.objects
	for _, volume := range r.podVolumes.csiVolumes {
		r.requireKind("CSINodes", objects.CSINodes != nil)
		r.requireKind("CSIDrivers", objects.CSIDrivers != nil)
		r.requireKind("VolumeAttachments", objects.VolumeAttachments != nil)
		r.constraints.volumeCounts = incrementVolumeCount(r.constraints.volumeCounts, volume.driver)
	}
}

func convertToNodeSelector(topologies []corev1.TopologySelectorTerm) *corev1.NodeSelector {
	terms := make([]corev1.NodeSelectorTerm, len(topologies))
	for i, topology := range topologies {
		for _, label := range topology.MatchLabelExpressions {
			requirement := corev1.NodeSelectorRequirement{Key: label.Key, Operator: corev1.NodeSelectorOpIn, Values: label.Values}
			terms[i].MatchExpressions = append(terms[i].MatchExpressions, requirement)
		}
	}
	return &corev1.NodeSelector{NodeSelectorTerms: terms}
}
