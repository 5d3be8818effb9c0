package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	vpakube "github.com/autoscale/autoscale/vpa/kube"
)

func TestVPARole_HasLibraryRules(t *testing.T) {
	text, err := os.ReadFile("manifests/rbac-vpa.yaml")
	require.NoError(t, err)
	document, _, _ := strings.Cut(string(text), "\n---\n")
	var role rbacv1.ClusterRole
	require.NoError(t, yaml.UnmarshalStrict([]byte(document), &role))
	assert.Equal(t, vpakube.Rules(), role.Rules)
}
