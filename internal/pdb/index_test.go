package pdb_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/pdb"
)

type budgetList = []*policyv1.PodDisruptionBudget

func newPod() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Labels: map[string]string{"app": "web"}}}
}

func newBudget(name string, disruptionsAllowed int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: disruptionsAllowed},
	}
}

func newExpression(operator metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: operator, Values: values}}}
}

func TestLookup_MatchesAsTheEvictionAPI(t *testing.T) {
	for name, test := range map[string]struct {
		namespace     string
		selector      *metav1.LabelSelector
		expectedCount int
	}{
		"nil selector":     {"default", nil, 0},
		"empty selector":   {"default", &metav1.LabelSelector{}, 1},
		"invalid selector": {"default", newExpression("Unknown", "web"), 0},
		"expression":       {"default", newExpression(metav1.LabelSelectorOpIn, "db", "web"), 1},
		"other label":      {"default", &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}, 0},
		"other namespace":  {"shop", &metav1.LabelSelector{}, 0},
		"empty namespace":  {"", &metav1.LabelSelector{}, 1},
	} {
		budget := newBudget("web", 1)
		budget.Namespace, budget.Spec.Selector = test.namespace, test.selector
		pod := newPod()
		for _, index := range []*pdb.Index{pdb.NewIndex(budgetList{budget}), pdb.NewIndexForPods(budgetList{budget}, []*corev1.Pod{pod})} {
			_, count := index.Lookup(pod)
			assert.Equal(t, test.expectedCount, count, name)
		}
	}
}

func TestLookup_ReturnsFirstByName(t *testing.T) {
	first, count := pdb.NewIndex(budgetList{newBudget("b", 1), newBudget("a", 1), newBudget("c", 1)}).Lookup(newPod())
	assert.Equal(t, "a", first.Name)
	assert.Equal(t, 3, count)
}

func TestTryEvict(t *testing.T) {
	const attempts = 5
	pendingPod := newPod()
	pendingPod.Status.Phase = corev1.PodPending
	unreadyPod := newPod()
	unreadyPod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
	staleBudget := newBudget("web", 2)
	staleBudget.Generation = 1
	healthyBudget := newBudget("web", 0)
	healthyBudget.Status.CurrentHealthy, healthyBudget.Status.DesiredHealthy = 2, 2
	alwaysAllowBudget := newBudget("web", 0)
	alwaysAllowBudget.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)

	for name, test := range map[string]struct {
		pod               *corev1.Pod
		budgets           budgetList
		expectedEvictions int
	}{
		"no budget":                    {newPod(), nil, attempts},
		"one budget":                   {newPod(), budgetList{newBudget("web", 2)}, 2},
		"stale status":                 {newPod(), budgetList{staleBudget}, 0},
		"two budgets":                  {newPod(), budgetList{newBudget("a", 2), newBudget("b", 2)}, 0},
		"pending pod with two budgets": {pendingPod, budgetList{newBudget("a", 0), newBudget("b", 0)}, attempts},
		"unready pod":                  {unreadyPod, budgetList{newBudget("web", 0)}, 0},
		"unready pod, others healthy":  {unreadyPod, budgetList{healthyBudget}, attempts},
		"unready pod, AlwaysAllow":     {unreadyPod, budgetList{alwaysAllowBudget}, attempts},
	} {
		index := pdb.NewIndex(test.budgets)
		evictions := 0
		for range attempts {
			if index.TryEvict(test.pod) {
				evictions++
			}
		}
		assert.Equal(t, test.expectedEvictions, evictions, name)
	}
}
