package vpa_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"
	"sigs.k8s.io/randfill"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

func TestAdmit_SizedPodIsNotUpdatedAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		admission := vpatest.Admissions().Draw(t, "admission")
		if rapid.Bool().Draw(t, "has boost") {
			admission.Autoscaler.Spec.StartupBoost = vpatest.StartupBoosts().Draw(t, "boost")
		}
		resize, err := admission.Admit()
		require.NoError(t, err)
		require.NoError(t, vpatest.CheckResize(resize))
		_, err = vpatest.CheckNoUpdateLoop(admission, resize.Apply(admission.Pod))
		require.NoError(t, err)
	})
}

func TestPlanUpdates_KeepsInvariantsInEveryMode(t *testing.T) {
	modes := []vpa.UpdateMode{vpa.ModeOff, vpa.ModeInitial, vpa.ModeRecreate, vpa.ModeInPlaceOrRecreate, vpa.ModeInPlace}
	rapid.Check(t, func(t *rapid.T) {
		w := vpatest.Workloads().Draw(t, "workload")
		w.Autoscaler.Spec.UpdatePolicy.UpdateMode = rapid.SampledFrom(modes).Draw(t, "mode")
		plan, err := vpa.PlanUpdates(start, w, vpa.UpdateConfig{})
		require.NoError(t, err)
		require.NoError(t, vpatest.CheckPlan(w, plan))
	})
}

func TestDeepCopyObject_SharesNoMemory(t *testing.T) {
	filler := randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1).Funcs(
		func(q *resource.Quantity, c randfill.Continue) { *q = vpa.CPU.Quantity(c.Int63()) },
		func(m *metav1.ObjectMeta, c randfill.Continue) { m.Labels = map[string]string{"app": c.String(0)} })
	for _, original := range []runtime.Object{&vpa.AutoscalerList{}, &vpa.UpstreamCheckpointList{}} {
		filler.Fill(original)
		expected, err := json.Marshal(original)
		require.NoError(t, err)
		clone := original.DeepCopyObject()
		assert.Equal(t, original, clone)
		clearRecursively(reflect.ValueOf(clone))
		actual, err := json.Marshal(original)
		require.NoError(t, err)
		assert.Equal(t, string(expected), string(actual))
	}
}

// clearRecursively zeroes all exported memory that value can reach.
func clearRecursively(value reflect.Value) {
	switch value.Kind() {
	case reflect.Pointer:
		clearRecursively(value.Elem())
	case reflect.Map:
		value.Clear()
	case reflect.Slice:
		for _, element := range value.Seq2() {
			clearRecursively(element)
		}
	case reflect.Struct:
		for field, fieldValue := range value.Fields() {
			if field.IsExported() {
				clearRecursively(fieldValue)
			}
		}
	}
	if value.CanSet() {
		value.SetZero()
	}
}
