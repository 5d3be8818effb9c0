package simulator

import (
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/nodegroup/simulator/internal/scheduler"
)

// revision is one version of a workload's template.
type revision struct {
	workload *workload
	number   int
	template *corev1.Pod
	class    *scheduler.Class
	// replicaSet and its desired replicas are used only by a Deployment.
	replicaSet *appsv1.ReplicaSet
	replicas   int
}

func (c *Cluster) addRevision(w *workload, spec Workload) error {
	r := &revision{workload: w, number: w.revisionCount + 1}
	if err := c.setRevisionTemplate(r, spec); err != nil {
		return err
	}
	w.revisions, w.revisionCount = append(w.revisions, r), r.number
	return nil
}

// setRevisionTemplate builds the pod that the revision's pods are shallow copies of.
func (c *Cluster) setRevisionTemplate(r *revision, spec Workload) error {
	template := &corev1.Pod{Spec: spec.Template.Spec}
	template.Namespace, template.Labels, template.Annotations = spec.Template.Namespace, spec.Template.Labels, spec.Template.Annotations
	template.GenerateName = spec.Name + "-"
	owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: string(spec.Kind), Name: spec.Name, UID: r.workload.uid, Controller: new(true)}
	switch spec.Kind {
	case Deployment:
		hash := strconv.Itoa(r.number)
		owner.Kind, owner.Name, owner.UID = "ReplicaSet", spec.Name+"-"+hash, owner.UID+types.UID("-"+hash)
		template.Labels = labels.Merge(template.Labels, labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: hash})
		template.GenerateName = owner.Name + "-"
	case Job:
		owner.APIVersion = "batch/v1"
	case DaemonSet:
		template.Spec.Tolerations = slices.Concat(template.Spec.Tolerations, listDaemonTolerations())
	}
	if spec.Kind != BarePods {
		template.OwnerReferences = []metav1.OwnerReference{owner}
	}
	class, err := c.scheduler.NewClass(template)
	if err != nil {
		return fmt.Errorf("Template: %w", err) //nolint:staticcheck // it starts with a field name
	}
	r.template, r.class = template, class
	return nil
}
