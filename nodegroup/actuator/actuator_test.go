package actuator_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

func TestActuator_InvalidInputErrorNamesField(t *testing.T) {
	env := newTestEnv(t, newPoolConfig(0))
	planner, err := nodegroup.New(nodegroup.Config{})
	require.NoError(t, err)
	provider, err := cloud.NewProvider(env.cloud)
	require.NoError(t, err)
	cluster, store := env.cluster, &actuator.MemoryStore{}
	errorOnly := func(_ any, err error) error { return err }
	newWithConfig := func(config actuator.Config) error {
		return errorOnly(actuator.New(planner, provider, cluster, store, time.Now, config))
	}
	for field, err := range map[string]error{
		"planner":                   errorOnly(actuator.New(nil, provider, cluster, store, time.Now, actuator.Config{})),
		"provider":                  errorOnly(actuator.New(planner, nil, cluster, store, time.Now, actuator.Config{})),
		"cluster":                   errorOnly(actuator.New(planner, provider, nil, store, time.Now, actuator.Config{})),
		"store":                     errorOnly(actuator.New(planner, provider, cluster, nil, time.Now, actuator.Config{})),
		"now":                       errorOnly(actuator.New(planner, provider, cluster, store, nil, actuator.Config{})),
		"observer":                  errorOnly(env.autoscaler.Step(t.Context(), nil)),
		"plan":                      errorOnly(env.autoscaler.Act(t.Context(), nodegroup.Observation{}, nil, nodegroup.State{})),
		"Config.MaxGrace":           newWithConfig(actuator.Config{MaxGrace: 600}),
		"Config.BindWait":           newWithConfig(actuator.Config{BindWait: new(-time.Second)}),
		"Config.EvictionTimeout":    newWithConfig(actuator.Config{EvictionTimeout: -1}),
		"Config.ReplacementTimeout": newWithConfig(actuator.Config{ReplacementTimeout: -1}),
		"Config.MaxCandidateWrites": newWithConfig(actuator.Config{MaxCandidateWrites: new(-1)}),
	} {
		assert.ErrorContains(t, err, field)
	}
}

func TestEvent_StringIsOneLine(t *testing.T) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web-1"}}
	for expected, event := range map[string]actuator.Event{
		"Evicted group=g node=n pod=shop/web-1 reason=Underused": {Kind: actuator.Evicted, Group: "g", Node: "n", Instance: "i", Pod: pod, Reason: nodegroup.ReasonUnderused},
		"Deleted instance=i":                        {Kind: actuator.Deleted, Instance: "i"},
		`Aborted detail="a b"`:                      {Kind: actuator.Aborted, Detail: "a b"},
		`GrowthRefused count=2 error="no\n\x1b[2J"`: {Kind: actuator.GrowthRefused, Count: 2, Err: errors.New("no\n\x1b[2J")},
	} {
		assert.Equal(t, expected, event.String())
		assert.Equal(t, event.Kind == actuator.Aborted || event.Kind == actuator.GrowthRefused, event.Warning())
	}
}

func TestStep_FailedSavePreventsAllWrites(t *testing.T) {
	s := newScenario(t, newPoolConfig(0, newLargeWorkload(1)))
	s.rejectAllCalls("Save")
	_, err := s.stepAfter(stepInterval)
	assert.ErrorIs(t, err, errInjected)
	assert.Zero(t, s.checker.writeCount)
}

func TestStep_DryRunPlansWithoutWriting(t *testing.T) {
	zonal := &workload{name: "zonal", milliCPU: 500, memoryMiB: 1024, zone: "b"}
	config := newPoolConfig(2, newSmallWorkload(2), zonal)
	config.addGroup(newGroup("other", 4, "b", 1), 0)
	config.actuator.DryRun = true
	s := newScenario(t, config)
	s.runFor(5*time.Minute, stepInterval)
	for range 2 {
		result, err := s.stepAfter(stepInterval)
		require.NoError(t, err)
		assert.Len(t, result.Plan.Removals, 1)
	}
	s.scaleWorkload(zonal, 1)
	s.runFor(stepInterval, stepInterval)
	for range 2 {
		result, err := s.stepAfter(stepInterval)
		require.NoError(t, err)
		assert.Len(t, result.Plan.Growths, 1)
	}
	assert.Zero(t, s.checker.writeCount)
	assert.Empty(t, s.storage.stateJSON)
}
