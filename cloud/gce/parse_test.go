package gce

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	compute "google.golang.org/api/compute/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/internal/adapter"
)

func TestParseLink(t *testing.T) {
	for url, want := range map[string]link{
		"https://compute.invalid/compute/beta/projects/p/zones/z/instances/n": {"p", "z", "n"},
		"projects/example.com:p/regions/r/instanceTemplates/n":                {"example.com:p", "r", "n"},
		"projects/projects/global/instanceTemplates/global":                   {"projects", "", "global"},
		"projects/p/zones//instances/n":                                       {},
		"projects/p/global/instanceTemplates/":                                {},
		"zones/z/instances/n":                                                 {},
	} {
		got, err := parseLink(url)
		assert.Equal(t, want, got, url)
		assert.Equal(t, want == link{}, err != nil, url)
	}
}

func FuzzParseLink(f *testing.F) {
	f.Add("https://compute.invalid/compute/v1/projects/p/zones/z/instances/n")
	f.Add("projects/p/global/instanceTemplates/n")
	f.Fuzz(func(t *testing.T, url string) {
		l, err := parseLink(url)
		if err != nil {
			return
		}
		scope := "/global"
		if l.location != "" {
			scope = "/zones/" + l.location
		}
		again, err := parseLink("projects/" + l.project + scope + "/things/" + l.name)
		require.NoError(t, err)
		require.Equal(t, l, again)
		require.True(t, strings.HasSuffix(url, "/"+l.name))
	})
}

func TestKubeEnvErrorsNameTheVariable(t *testing.T) {
	for _, item := range []string{
		"node_labels=team", "node_taints=a=b:Never", "kube_reserved=cpu=-1", "extended_resources=a=lots",
		"evictionHard=memory.available=NaN%", "evictionHard=nodefs.available=101%", "autoscaling_options=fast",
		"ephemeral_storage_local_ssd_count=-1", "node_labels=" + resourceLabelPrefix + "a=lots", "stray",
	} {
		_, err := parseKubeEnv("AUTOSCALER_ENV_VARS: os=linux;" + item)
		name, _, _ := strings.Cut(item, "=")
		assert.ErrorContains(t, err, name)
	}
}

func TestKubeEnvPrefersTheAutoscalersVariables(t *testing.T) {
	env, err := parseKubeEnv("\ufeffNODE_LABELS: old=1\nNODE_TAINTS: old=1:NoSchedule\nAUTOSCALER_ENV_VARS: 'node_labels = new=1 ; evictionHard='")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"new": "1"}, env.settings.Labels)
	assert.Len(t, env.settings.Taints, 1)
	assert.Equal(t, threshold{bytes: 100 * adapter.MiB}, env.eviction["memory"])
}

// Whatever is accepted gives a template with no more allocatable than capacity, and none negative.
func FuzzParseKubeEnv(f *testing.F) {
	f.Add("AUTOSCALER_ENV_VARS: kube_reserved=cpu=60m,memory=1Gi;node_labels=a=b;node_taints=a=b:NoSchedule;os=linux")
	f.Add("AUTOSCALER_ENV_VARS: evictionHard=memory.available=9E,nodefs.available=5%;extended_resources=a=1")
	f.Add("AUTOSCALER_ENV_VARS: ephemeral_storage_local_ssd_count=1;autoscaling_options=a=b\nNODE_LABELS: a=b")
	f.Fuzz(func(t *testing.T, text string) {
		env, err := parseKubeEnv(text)
		if err != nil {
			return
		}
		require.NotNil(t, env.settings.Labels)
		shape := cloud.InstanceType{CPUs: 2, MemoryBytes: 8 * adapter.GiB}
		node, err := cloud.NewTemplate(shape, env.settingsFor(shape, []*compute.AttachedDisk{{Boot: true, DiskSizeGb: 100}, {Type: "SCRATCH"}}))
		if err != nil {
			return
		}
		for name, allocatable := range node.Status.Allocatable {
			require.GreaterOrEqual(t, allocatable.Sign(), 0, name)
			require.LessOrEqual(t, allocatable.Cmp(node.Status.Capacity[name]), 0, name)
		}
	})
}
