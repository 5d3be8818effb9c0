package nodegroup_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
)

func TestPlan_ErrorNamesInvalidField(t *testing.T) {
	for expected, makeInvalid := range map[string]func(*nodegroup.Observation){
		"Now":             func(observation *nodegroup.Observation) { observation.Now = time.Time{} },
		"Pods[0] is nil":  func(observation *nodegroup.Observation) { observation.Objects.Pods = []*corev1.Pod{nil} },
		"Budgets[0]":      func(observation *nodegroup.Observation) { observation.Budgets = []*policyv1.PodDisruptionBudget{nil} },
		"Groups[1].ID":    func(observation *nodegroup.Observation) { observation.Groups[1].ID = "old" },
		"TargetSize":      func(observation *nodegroup.Observation) { observation.Groups[0].TargetSize = math.MaxInt },
		"HourlyPrice":     func(observation *nodegroup.Observation) { observation.Groups[0].HourlyPrice = new(-1.0) },
		"Instances[0].ID": func(observation *nodegroup.Observation) { observation.Groups[0].Instances = []cloud.Instance{{}} },
	} {
		env := newFixtureEnv(t)
		observation := env.buildObservation()
		makeInvalid(&observation)
		_, _, err := env.newPlanner().Plan(background, observation, env.state)
		assert.ErrorContains(t, err, expected)
	}
}
