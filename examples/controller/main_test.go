package main

import (
	"flag"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/autoscale/autoscale/nodegroup/kube"
)

func TestBadOptions(t *testing.T) {
	for args, want := range map[string]string{
		"-memory=a -grpc=b":                "only one of",
		"-interval=0":                      "-interval must be positive",
		"-dry-run false":                   `unexpected argument "false"`,
		"-vpa-certs=a -dry-run":            "does not support -dry-run",
		"-vpa-prometheus=host":             "must be a URL",
		"-vpa-prometheus=http://127.0.0.1": "requires -vpa-certs",
		"-steer":                           "-steer needs one of",
	} {
		flags := flag.NewFlagSet("", flag.ContinueOnError)
		flags.SetOutput(io.Discard)
		_, err := parseOptions(flags, strings.Fields(args))
		assert.ErrorContains(t, err, want, args)
	}
}

func TestGroupsFile(t *testing.T) {
	read := func(text string) (*simulatedCloud, error) {
		path := filepath.Join(t.TempDir(), "groups.yaml")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		// The client is never called.
		c := controller{options: options{groupsFile: path}, live: kubernetes.NewForConfigOrDie(&rest.Config{Host: "127.0.0.1:0"})}
		return c.newSimulatedCloud()
	}
	sample, err := os.ReadFile("groups.yaml")
	require.NoError(t, err)
	clean, err := read(string(sample))
	require.NoError(t, err)
	require.Len(t, clean.Snapshot(), 6)
	fromWindows, err := read("\ufeff" + strings.ReplaceAll(string(sample), "\n", "\r\n"))
	require.NoError(t, err)
	assert.Equal(t, clean.Snapshot(), fromWindows.Snapshot())

	for text, want := range map[string]string{
		"":                       "groups.yaml: it lists no group",
		"- {id: a, maxSise: 1}":  `unknown field "maxSise"`,
		"- {id: a, minSize: 1}":  "group 1: Invalid: MinSize, MaxSize",
		"[{id: a}, {id: a}]":     `group 2: Conflict: group "a" exists`,
		"- {id: a, maxSize: ok}": "maxSize of type int",
	} {
		_, err := read(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestTheClusterRoleFollowsTheLibrary(t *testing.T) {
	text, err := os.ReadFile("manifests/rbac.yaml")
	require.NoError(t, err)
	documents := strings.Split(string(text), "\n---\n")
	i := slices.IndexFunc(documents, func(document string) bool { return strings.Contains(document, "\nkind: ClusterRole\n") })
	require.NotEqual(t, -1, i)
	var role rbacv1.ClusterRole
	require.NoError(t, yaml.UnmarshalStrict([]byte(documents[i]), &role))
	assert.Subset(t, role.Rules, kube.ClusterRules())
}
