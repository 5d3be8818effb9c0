package nodegroup

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// readKeyFixtures returns saved states that together have every key, saved reason and phase of format
// version 1. A released fixture must never change, so new keys go in a new file.
func readKeyFixtures(t *testing.T) (fixtures [][]byte) {
	paths, err := filepath.Glob("testdata/state-v1-*-keys.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		saved, err := os.ReadFile(path)
		require.NoError(t, err)
		fixtures = append(fixtures, saved)
	}
	return fixtures
}

func TestStateV1_RoundTripLosesNothing(t *testing.T) {
	for _, saved := range readKeyFixtures(t) {
		var state State
		require.NoError(t, json.Unmarshal(saved, &state))
		savedAgain, err := json.Marshal(state)
		require.NoError(t, err)
		assert.JSONEq(t, string(saved), string(savedAgain))
	}
}

func TestStateV1_FixturesHaveEveryKey(t *testing.T) {
	var documents []any
	for _, saved := range readKeyFixtures(t) {
		var document any
		require.NoError(t, json.Unmarshal(saved, &document))
		documents = append(documents, document)
	}
	assert.Empty(t, findMissingKeys(reflect.TypeFor[stateV1](), documents, ""))
}

// findMissingKeys returns the path of each JSON key of wireType that occurs in none of values.
func findMissingKeys(wireType reflect.Type, values []any, path string) (missing []string) {
	switch wireType.Kind() {
	case reflect.Slice, reflect.Map:
		return findMissingKeys(wireType.Elem(), listElements(values), path+"[]")
	case reflect.Struct:
		for _, field := range reflect.VisibleFields(wireType) {
			if field.Anonymous || !field.IsExported() {
				continue
			}
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			var fieldValues []any
			for _, value := range values {
				if fieldValue, found := value.(map[string]any)[key]; found {
					fieldValues = append(fieldValues, fieldValue)
				}
			}
			if len(fieldValues) == 0 {
				missing = append(missing, path+"."+key)
			}
			missing = append(missing, findMissingKeys(field.Type, fieldValues, path+"."+key)...)
		}
	default:
	}
	return missing
}

// listElements returns the elements of all JSON arrays and objects in containers.
func listElements(containers []any) (elements []any) {
	for _, container := range containers {
		switch container := container.(type) {
		case []any:
			elements = append(elements, container...)
		case map[string]any:
			for _, element := range container {
				elements = append(elements, element)
			}
		}
	}
	return elements
}
