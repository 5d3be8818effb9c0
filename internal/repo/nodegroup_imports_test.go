package repo

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// TestImports_NodegroupLayers checks direct and indirect imports among the planner's stages and leaves.
// In particular, scaleup and disruption do not import each other.
func TestImports_NodegroupLayers(t *testing.T) {
	const clusterState = "clusterstate expectations backoff zones nodetemplate podkey timewindow intent reason"
	const simulation = "simulation preference drainability " + clusterState
	allowedDependencies := map[string]string{
		"scaleup":      "expander launches " + simulation,
		"disruption":   simulation,
		"simulation":   simulation,
		"clusterstate": clusterState,
		"drainability": "podkey intent reason",
		"expectations": "podkey timewindow",
		"launches":     "backoff podkey timewindow",
		"nodetemplate": "podkey",
		"zones":        "backoff timewindow",
		"backoff":      "timewindow",
		"intent":       "reason",
		"reason":       "", "expander": "", "preference": "", "podkey": "", "timewindow": "",
	}
	checkedCount := 0
	for name, dependencies := range linked(t) {
		if !within(name, "nodegroup/internal", "nodegroup/intent", "nodegroup/reason", "nodegroup/expander") {
			continue
		}
		checkedCount++
		allowed, found := allowedDependencies[path.Base(name)]
		assert.True(t, found, "%s has no rule", name)
		for _, dependency := range dependencies {
			if within(dependency, "nodegroup") {
				assert.Contains(t, strings.Fields(allowed), path.Base(dependency), "%s links %s", name, dependency)
			}
		}
	}
	assert.Equal(t, len(allowedDependencies), checkedCount)
}
