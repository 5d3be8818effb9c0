package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPlan_EstimatedPriceIsNotReported(t *testing.T) {
	const groups = `
- {name: huge, hourlyPrice: 98, template: {status: {allocatable: {cpu: 192, memory: 768Gi, pods: 110}}}}
- {name: small, template: {status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}}}`
	const cluster = "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: c, resources: {requests: {cpu: 100m}}}]}}"
	path := filepath.Join(t.TempDir(), "groups.yaml")
	require.NoError(t, os.WriteFile(path, []byte(groups), 0o600))

	stdout, stderr, _ := execute("---\n"+cluster, "-cluster", "-", "-groups", path)
	assert.Contains(t, stdout, "The cost is unknown for 1 node", stderr)
	assert.Regexp(t, `small +\+1 +1 +-`, stdout)
	assert.NotContains(t, strings.ReplaceAll(stdout, "$/HOUR", ""), "$")
}
