package hpa

import (
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The first fixture was written by the first release, and has every key that it saved. The
// second has the keys that were added since. Do not regenerate them.
var version1Fixtures = []string{"testdata/history-v1-complete.json", "testdata/history-v1-forecast.json"}

func TestHistory_Version1FixturesRoundTrip(t *testing.T) {
	for _, path := range version1Fixtures {
		fixture, err := os.ReadFile(path)
		require.NoError(t, err)
		var history History
		require.NoError(t, json.Unmarshal(fixture, &history))
		saved, err := json.Marshal(history)
		require.NoError(t, err)
		assert.JSONEq(t, string(fixture), string(saved))
	}
}

func TestHistory_Version1FixturesHaveEveryKey(t *testing.T) {
	isSet := map[string]bool{}
	for _, path := range version1Fixtures {
		fixture, err := os.ReadFile(path)
		require.NoError(t, err)
		var saved savedHistory
		require.NoError(t, json.Unmarshal(fixture, &saved))
		collectKeys("", reflect.ValueOf(saved), isSet)
	}
	require.Contains(t, isSet, ".metrics.loads.value")
	for key, set := range isSet {
		assert.True(t, set, "no fixture has a non-zero value for %s", key)
	}
}

// collectKeys records, for the path of each JSON key in value, whether any occurrence is non-zero.
func collectKeys(path string, value reflect.Value, isSet map[string]bool) {
	switch value.Kind() {
	case reflect.Slice:
		for _, element := range value.Seq2() {
			collectKeys(path, element, isSet)
		}
	case reflect.Struct:
		for field, fieldValue := range value.Fields() {
			if !field.IsExported() {
				continue
			}
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			key := path + "." + name
			isSet[key] = isSet[key] || !fieldValue.IsZero()
			collectKeys(key, fieldValue, isSet)
		}
	}
}
