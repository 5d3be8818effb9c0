package simulator

import (
	"errors"
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

type budget struct {
	object   *policyv1.PodDisruptionBudget
	selector labels.Selector
	pods     []*pod
}

func (b *budget) selects(p *pod) bool {
	return p.object.Namespace == b.object.Namespace && b.selector.Matches(labels.Set(p.object.Labels))
}

// SetBudget creates or replaces a PodDisruptionBudget. The cluster keeps the status of its copy current.
func (c *Cluster) SetBudget(object *policyv1.PodDisruptionBudget) error {
	if object == nil || object.Name == "" {
		return errors.New("budget: required, with a name")
	}
	selector, err := parseBudget(object.Spec)
	if err != nil {
		return fmt.Errorf("budget %q: %w", object.Name, err)
	}
	object = object.DeepCopy()
	object.Namespace = kubeobj.Namespace(&object.ObjectMeta)
	object.UID, object.CreationTimestamp, object.Generation = c.newUID(), metav1.NewTime(c.now), 1
	event := Event{New: object}
	if old := c.removeBudget(object.Namespace, object.Name); old != nil {
		object.UID, object.CreationTimestamp, object.Generation = old.UID, old.CreationTimestamp, old.Generation+1
		event.Old = old
	}
	b := &budget{object: object, selector: selector}
	for _, p := range c.listPods() {
		if b.selects(p) {
			b.pods, p.budgets = append(b.pods, p), append(p.budgets, b)
		}
	}
	object.Status = b.computeStatus()
	c.budgets = append(c.budgets, b)
	c.publish(event)
	return nil
}

func parseBudget(spec policyv1.PodDisruptionBudgetSpec) (labels.Selector, error) {
	if (spec.MinAvailable == nil) == (spec.MaxUnavailable == nil) {
		return nil, errors.New("spec: exactly one of minAvailable and maxUnavailable is required")
	}
	err := errors.Join(validateIntOrPercent("spec.minAvailable", spec.MinAvailable), validateIntOrPercent("spec.maxUnavailable", spec.MaxUnavailable))
	if err != nil {
		return nil, err
	}
	selector, err := metav1.LabelSelectorAsSelector(spec.Selector)
	if err != nil {
		return nil, fmt.Errorf("spec.selector: %w", err)
	}
	return selector, nil
}

// DeleteBudget deletes a PodDisruptionBudget.
func (c *Cluster) DeleteBudget(namespace, name string) error {
	old := c.removeBudget(namespace, name)
	if old == nil {
		return apierrors.NewNotFound(policyv1.Resource("poddisruptionbudgets"), name)
	}
	c.publish(Event{Old: old})
	return nil
}

// removeBudget returns the removed object, or nil if there was none.
func (c *Cluster) removeBudget(namespace, name string) *policyv1.PodDisruptionBudget {
	c.syncBudgets()
	index := slices.IndexFunc(c.budgets, func(b *budget) bool {
		return objectKey(b.object.Namespace, b.object.Name) == objectKey(namespace, name)
	})
	if index < 0 {
		return nil
	}
	removed := c.budgets[index]
	for _, p := range removed.pods {
		p.budgets = deleteItem(p.budgets, removed)
	}
	c.budgets = slices.Delete(c.budgets, index, index+1)
	return removed.object
}

func (c *Cluster) attachBudgets(p *pod) {
	for _, b := range c.budgets {
		if b.selects(p) {
			b.pods, p.budgets = append(b.pods, p), append(p.budgets, b)
			c.budgetQueue.add(b)
		}
	}
}

func (c *Cluster) detachBudgets(p *pod) {
	for _, b := range p.budgets {
		b.pods = deleteItem(b.pods, p)
		c.budgetQueue.add(b)
	}
	p.budgets = nil
}

// syncBudgets updates the status of the budgets whose pods have changed. Call it before reading one.
func (c *Cluster) syncBudgets() {
	c.budgetQueue.drain(func(b *budget) {
		old, status := b.object, b.computeStatus()
		sameCounts := status.CurrentHealthy == old.Status.CurrentHealthy && status.ExpectedPods == old.Status.ExpectedPods
		if sameCounts {
			return
		}
		b.object = new(*old)
		b.object.Status = status
		c.publish(Event{Old: old, New: b.object})
	})
}

// computeStatus is the disruption controller. It expects the desired replicas of the pods' workloads,
// except that an integer minAvailable expects the pods that exist.
func (b *budget) computeStatus() policyv1.PodDisruptionBudgetStatus {
	var healthyCount, expectedCount int
	var workloads []*workload
	for _, p := range b.pods {
		if p.isHealthy() {
			healthyCount++
		}
		if p.revision != nil && !slices.Contains(workloads, p.revision.workload) {
			workloads = append(workloads, p.revision.workload)
			expectedCount += p.revision.workload.desiredCount()
		}
	}
	spec := b.object.Spec
	var desiredCount int
	switch {
	case spec.MaxUnavailable != nil:
		desiredCount = max(0, expectedCount-scaleIntOrPercent(*spec.MaxUnavailable, expectedCount, true))
	case spec.MinAvailable.Type == intstr.Int:
		desiredCount, expectedCount = spec.MinAvailable.IntValue(), len(b.pods)
	default:
		desiredCount = scaleIntOrPercent(*spec.MinAvailable, expectedCount, true)
	}
	status := policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: b.object.Generation,
		CurrentHealthy:     int32(healthyCount),
		DesiredHealthy:     int32(desiredCount),
		ExpectedPods:       int32(expectedCount),
	}
	if expectedCount > 0 {
		status.DisruptionsAllowed = int32(max(0, healthyCount-desiredCount))
	}
	return status
}

// validateIntOrPercent accepts nil.
func validateIntOrPercent(fieldName string, value *intstr.IntOrString) error {
	if value == nil {
		return nil
	}
	scaled, err := intstr.GetScaledValueFromIntOrPercent(value, 100, true)
	if err != nil || scaled < 0 {
		return fmt.Errorf("%s: %q is not a non-negative integer or percentage", fieldName, value)
	}
	return nil
}

// scaleIntOrPercent evaluates a value that validateIntOrPercent has accepted.
func scaleIntOrPercent(value intstr.IntOrString, total int, roundUp bool) int {
	scaled, _ := intstr.GetScaledValueFromIntOrPercent(&value, total, roundUp)
	return scaled
}
