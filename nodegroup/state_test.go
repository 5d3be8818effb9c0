package nodegroup_test

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/nodegroup"
)

// newFixtureEnv returns the environment from which testdata/state-v1.json was saved.
func newFixtureEnv(t require.TestingT) *testEnv {
	env := newTestEnv(t)
	env.addBusyGroup("old", 2).Revision = "v2"
	env.config.Groups = map[string]nodegroup.GroupConfig{"old": {Upgrade: &nodegroup.Upgrade{}}}
	env.addNode(env.addGroup("idle", 0.5))
	env.addGroup("scarce", 8)
	env.addGroup("plenty", 9)
	env.addPod("big", 8)
	return env
}

func TestStateV1_PlansFromSavedState(t *testing.T) {
	saved, err := os.ReadFile("testdata/state-v1.json")
	require.NoError(t, err)
	env := newFixtureEnv(t)
	require.NoError(t, json.Unmarshal(saved, &env.state))
	again, err := json.Marshal(env.state)
	require.NoError(t, err)
	assert.JSONEq(t, string(saved), string(again))

	plan := env.runPass()
	assert.Empty(t, plan.addedNodes())
	assert.Equal(t, nodegroup.ReasonBackedOff, plan.groupStatus("scarce").Blocked.Reason)
	assert.Equal(t, 1, plan.groupStatus("plenty").Upcoming)
	assert.Equal(t, reasonsByName{"idle-1": nodegroup.ReasonEmpty}, plan.startedRemovals())
	assert.Equal(t, nodegroup.RemovalWaiting, env.removalPhases()["old-1"])
}

func TestUnmarshalJSON_RejectsInvalidState(t *testing.T) {
	for text, expected := range map[string]string{
		`{}`:                         "version is 0",
		`{"version":2,"growths":{}}`: "version is 2",
		`{"version":1,"growths":[{"group":"a","from":2,"to":1,"phase":"Intended"}]}`:                "growths[0].to must be greater than from (2)",
		`{"version":1,"removals":[{"group":"a","instance":"i","phase":"Odd"}]}`:                     "removals[0].phase",
		`{"version":1,"growths":[{"group":"a","to":1,"reason":"PendingPods","phase":"Odd"}]}`:       `growths[0].phase "Odd" is unknown`,
		`{"version":1,"growths":[{"group":"a","to":1,"reason":"Empty","phase":"Intended"}]}`:        `growths[0].reason "Empty" is unknown`,
		`{"version":1,"removals":[{"group":"a","instance":"i","reason":"Odd","phase":"Intended"}]}`: `removals[0].reason "Odd" is unknown`,
		`{"version":1,"groups":{"a":{"floor":{"size":2000000}}}}`:                                   `groups["a"]`,
	} {
		state := nodegroup.State{Growths: []nodegroup.Growth{{Group: "kept"}}}
		require.ErrorContains(t, json.Unmarshal([]byte(text), &state), expected)
		assert.Len(t, state.Growths, 1)
	}
}

// Any state that loads can be planned from, and yields a state that loads.
func FuzzState(f *testing.F) {
	saved, err := os.ReadFile("testdata/state-v1.json")
	require.NoError(f, err)
	f.Add(saved)
	f.Add([]byte(`{"version":1,"removals":[{"node":"old-1","nodeUID":"old-1","group":"idle","instance":"old-2","reason":"Underused","phase":"Evicting","together":true,"moves":[{"to":"idle-1","milliCPU":-1}]}]}`))
	f.Add([]byte(`{"version":1,"exchanging":["old-1"],"weighed":"2026-06-01T11:59:00Z","regrets":{"a":{"at":"2026-06-01T10:00:00Z"}},
		"groups":{"multizone":{"zones":{"a":{"most":2},"b":{"most":1},"c":{"backoff":{"since":"2026-06-01T11:59:00Z","until":"2026-06-01T12:04:00Z"}}}}}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		env := newFixtureEnv(t)
		env.addMultiZoneGroup(0, 2, 1)
		env.addPod("db", 3, withNodeSelector(zoneLabel, "c"))
		env.config.Limits.MaxNodes = new(20)
		if json.Unmarshal(text, &env.state) != nil || len(text) > 1<<14 {
			return
		}
		env.runPass()
		env.runPassAfter(10 * time.Minute)
	})
}
