package repo

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/autoscale/autoscale"

// within reports whether a path is one of the trees or lies below it.
func within(name string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(name+"/", tree+"/") })
}

func runGo(t *testing.T, args ...string) []byte {
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), "go", args...)
	command.Dir, command.Stderr = top, &stderr
	out, err := command.Output()
	require.NoError(t, err, stderr.String())
	return out
}

// linked maps the root module's packages to all that they link, with our own paths made relative.
func linked(t *testing.T) map[string][]string {
	// go test repeats a cached result unless a file that the test itself looked at has changed.
	files(t, "*.go")
	packages := map[string][]string{}
	for line := range strings.Lines(string(runGo(t, "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./..."))) {
		names := strings.Fields(strings.ReplaceAll(line, module+"/", ""))
		packages[names[0]] = names[1:]
	}
	return packages
}

func TestImports(t *testing.T) {
	packages := linked(t)

	t.Run("few packages link client-go", func(t *testing.T) {
		var linking []string
		for name, deps := range packages {
			if slices.ContainsFunc(deps, func(dep string) bool { return within(dep, "k8s.io/client-go") }) {
				linking = append(linking, name)
			}
		}
		assert.ElementsMatch(t, []string{"cloud/clusterapi", "hpa/kube", "internal/controlplane", "nodegroup/kube", "vpa/kube"}, linking)
	})

	t.Run("the algorithms are independent", func(t *testing.T) {
		mayLink := map[string][]string{
			"addonresizer": nil, "balancer": nil, "binpack": nil, "cloud": nil, "hpa": nil, "vpa": nil,
			"nodegroup": {"binpack", "cloud"},
		}
		for name, deps := range packages {
			tree, _, _ := strings.Cut(name, "/")
			others, known := mayLink[tree]
			if !known {
				assert.True(t, name == module || within(name, "examples", "internal"), "%s has no rule", name)
				continue
			}
			for _, dep := range deps {
				if _, ours := packages[dep]; ours {
					assert.True(t, within(dep, tree, "internal") || within(dep, others...), "%s links %s", name, dep)
				}
			}
		}
	})

	t.Run("the planner links nothing that acts", func(t *testing.T) {
		require.Contains(t, packages, "nodegroup")
		for _, dep := range packages["nodegroup"] {
			assert.False(t, within(dep, "nodegroup/actuator", "nodegroup/kube") || strings.HasPrefix(dep, "cloud/"), dep)
		}
	})
}
