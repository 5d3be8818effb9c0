package repo

import (
	"encoding/json"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type version struct{ Path, Version string }

type modFile struct {
	Module  version
	Go      string
	Require []version
	Replace []struct{ Old, New version }
}

// readModFiles maps each module's directory to its go.mod.
func readModFiles(t *testing.T) map[string]modFile {
	mods := map[string]modFile{}
	for _, file := range files(t, "go.mod") {
		var mod modFile
		require.NoError(t, json.Unmarshal(runGo(t, "mod", "edit", "-json", file), &mod))
		mods[path.Dir(file)] = mod
	}
	return mods
}

func TestRootModuleIsLight(t *testing.T) {
	root := readModFiles(t)["."]
	require.NotEmpty(t, root.Require)
	assert.Empty(t, root.Replace)
	for _, required := range root.Require {
		assert.False(t, within(required.Path, module, "k8s.io/kubernetes", "github.com/aws", "github.com/Azure",
			"cloud.google.com", "google.golang.org/api", "google.golang.org/grpc"), required.Path)
	}
}

func TestModulesReplaceEachOther(t *testing.T) {
	for dir, mod := range readModFiles(t) {
		assert.Equal(t, path.Join(module, dir), mod.Module.Path)
		replacements := map[string]string{}
		for _, replace := range mod.Replace {
			replacements[replace.Old.Path] = replace.New.Path
			// Importers do not get a module's replacements, so tests must not rely on any.
			assert.True(t, within(replace.Old.Path, module) || within(dir, "internal"), "%s replaces %s", dir, replace.Old.Path)
		}
		for _, required := range mod.Require {
			if within(required.Path, module) {
				expected := path.Join(".", strings.TrimPrefix(required.Path, module))
				assert.Equal(t, expected, path.Join(dir, replacements[required.Path]), "%s must replace %s with its directory", dir, required.Path)
			}
		}
	}
}

// A dependency at two versions is compiled twice, and so is every package that imports it.
func TestModulesShareVersions(t *testing.T) {
	mods := readModFiles(t)
	versions := map[string]string{}
	for dir, mod := range mods {
		assert.Equal(t, mods["."].Go, mod.Go, "%s requires another Go than the root module", dir)
		for _, required := range mod.Require {
			family := getReleaseFamily(required.Path)
			if versions[family] == "" {
				versions[family] = required.Version
			}
			assert.Equal(t, versions[family], required.Version, "%s requires %s at another version than other modules do", dir, required.Path)
		}
	}
	assert.Contains(t, versions, module)
	assert.Contains(t, versions, "k8s.io/api")
}

// getReleaseFamily returns one module path for all the modules that are released together.
func getReleaseFamily(modulePath string) string {
	switch {
	case within(modulePath, module):
		return module
	case within(modulePath, "k8s.io/apimachinery", "k8s.io/client-go", "k8s.io/component-helpers", "k8s.io/metrics"):
		return "k8s.io/api"
	}
	return modulePath
}
