package repo

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// TestImports_BinpackLayers checks direct and indirect imports among the packages in binpack/internal.
func TestImports_BinpackLayers(t *testing.T) {
	const directory = "binpack/internal/"
	const snapshot = "snapshot resources intern csimigration"
	const solver = "solver lp vector bitset"
	allowedDependencies := map[string]string{
		"headroom":     "scoring optimizer placement " + snapshot + " " + solver,
		"scoring":      "placement bitset " + snapshot,
		"optimizer":    "placement " + snapshot + " " + solver,
		"drain":        snapshot,
		"placement":    "bitset " + snapshot,
		"snapshot":     "resources intern csimigration",
		"solver":       "lp vector bitset",
		"resources":    "intern",
		"csimigration": "", "intern": "", "bitset": "", "lp": "vector", "vector": "",
	}
	checkedCount := 0
	for name, dependencies := range linked(t) {
		if !strings.HasPrefix(name, directory) {
			continue
		}
		checkedCount++
		allowed, found := allowedDependencies[path.Base(name)]
		assert.True(t, found, "%s has no rule", name)
		for _, dependency := range dependencies {
			if within(dependency, "binpack") {
				assert.Contains(t, strings.Fields(allowed), path.Base(dependency), "%s links %s", name, dependency)
			}
		}
	}
	assert.Equal(t, len(allowedDependencies), checkedCount)
}
