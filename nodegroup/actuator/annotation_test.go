package actuator_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

// annotationCases has one case for each value of the undo annotation. Each name is a key of
// testdata/nodes-v1.json, whose nodes were written by the first release and must not be regenerated.
var annotationCases = []struct {
	name string
	// prepare makes the changes to the node pool-1 that are not the actuator's.
	prepare func(scenario)
	// expectedAfterRollback is what must remain on the node after a rollback.
	expectedAfterRollback corev1.NodeSpec
}{
	{"taint and cordon", func(scenario) {}, corev1.NodeSpec{}},
	{"taint only", func(s scenario) { s.cordonNode("pool-1") }, corev1.NodeSpec{Unschedulable: true}},
	{"cordon only", addForeignTaintAfterPlanning, corev1.NodeSpec{Taints: []corev1.Taint{foreignTaint}}},
}

// foreignTaint is another autoscaler's taint with the same key as the actuator's.
var foreignTaint = corev1.Taint{Key: "ToBeDeletedByClusterAutoscaler", Value: "1", Effect: corev1.TaintEffectNoSchedule}

// addForeignTaintAfterPlanning waits for the removal, because the planner skips a tainted node.
func addForeignTaintAfterPlanning(s scenario) {
	s.faults.script = func(method string) fault {
		if method == "Node" && len(s.getSavedState().Removals) > 0 {
			s.faults.script = nil
			s.updateNode("pool-1", func(node *corev1.Node) { node.Spec.Taints = append(node.Spec.Taints, foreignTaint) })
		}
		return noFault
	}
}

func loadNodeFixture(t *testing.T, name string) *corev1.Node {
	text, err := os.ReadFile("testdata/nodes-v1.json")
	require.NoError(t, err)
	var nodes map[string]*corev1.Node
	require.NoError(t, json.Unmarshal(text, &nodes))
	require.Contains(t, nodes, name)
	return nodes[name]
}

func applyNodeFixture(s scenario, name string) {
	fixture := loadNodeFixture(s.t, name)
	s.updateNode(fixture.Name, func(node *corev1.Node) {
		node.Annotations = fixture.Annotations
		node.Spec.Taints, node.Spec.Unschedulable = fixture.Spec.Taints, fixture.Spec.Unschedulable
	})
}

func TestUndoAnnotation_WritesVersion1(t *testing.T) {
	for _, test := range annotationCases {
		t.Run(test.name, func(t *testing.T) {
			s := newScenario(t, newPoolConfig(1, newSmallWorkload(0)))
			test.prepare(s)
			s.stepUntil(actuator.Tainted)
			expected, actual := loadNodeFixture(t, test.name), s.getNode("pool-1")
			assert.Equal(t, expected.Annotations, actual.Annotations)
			assert.Equal(t, expected.Spec.Taints, actual.Spec.Taints)
			assert.Equal(t, expected.Spec.Unschedulable, actual.Spec.Unschedulable)
		})
	}
}

func TestUndoAnnotation_Version1IsRolledBackWithoutState(t *testing.T) {
	for _, test := range annotationCases {
		t.Run(test.name, func(t *testing.T) {
			s := newScenario(t, newPoolConfig(1, newLargeWorkload(1)))
			applyNodeFixture(s, test.name)
			s.stepUntil(actuator.Restored)
			node := s.getNode("pool-1")
			assert.Empty(t, node.Annotations)
			assert.ElementsMatch(t, test.expectedAfterRollback.Taints, node.Spec.Taints)
			assert.Equal(t, test.expectedAfterRollback.Unschedulable, node.Spec.Unschedulable)
		})
	}
}

func TestUndoAnnotation_Version1RemovalIsResumed(t *testing.T) {
	for _, test := range annotationCases {
		t.Run(test.name, func(t *testing.T) {
			s := newScenario(t, newPoolConfig(1, newSmallWorkload(0)))
			s.stepUntil(actuator.Tainted)
			require.Equal(t, nodegroup.RemovalEvicting, s.getSavedState().Removals[0].Phase)
			applyNodeFixture(s, test.name)
			s.restartAutoscaler()
			assert.Equal(t, "pool-1", s.stepUntil(actuator.Deleted).Node)
			assert.Zero(t, s.countEvents(actuator.Aborted))
		})
	}
}
