package addonresizer_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/autoscale/autoscale/addonresizer"
)

func TestParseNannyConfiguration(t *testing.T) {
	const header, flags = "apiVersion: nannyconfig/v1alpha1\nkind: NannyConfiguration\n", "cpu=40m+1m storage=1Gi+1Mi"
	for data, expected := range map[string]string{
		"":     flags,
		header: flags,
		header + "baseCPU: 1\nbaseMemory: 1Gi\nmemoryPerNode: 4Mi": "cpu=1+1m memory=1Gi+4Mi storage=1Gi+1Mi",
		header + `cpuPerNode: "0"`:                                 flags,
		header + "cpuPerNode: 0":                                   flags,
		header + "cpuPerNode: 0m\nmemoryPerNode: 0Mi":              "cpu=40m+0 storage=1Gi+1Mi",
		header + "baseCPU: MISSING":                                flags,
		"\ufeffbaseCPU: 0.1\r\ncpuPerNode: 0.0005\r\n":             "cpu=100m+0.5m storage=1Gi+1Mi",
		`{"baseMemory": 104857601}`:                                flags + " memory=104857601+0",
	} {
		defaults := formula(flags)
		got, err := addonresizer.ParseNannyConfiguration(data, defaults)
		require.NoError(t, err, data)
		assert.True(t, equality.Semantic.DeepEqual(formula(expected), got), "%q gave %v", data, got)
		assert.Equal(t, formula(flags), defaults)
	}
}

func TestBadNannyConfiguration(t *testing.T) {
	for data, expected := range map[string]string{
		"baseCPU: [":              "NannyConfiguration: ",
		"baseCPUs: 1":             `unknown field "baseCPUs"`,
		"baseCPU: 1\nbaseCPU: 2":  "already set",
		"apiVersion: v1":          "NannyConfiguration.apiVersion",
		"kind: ConfigMap":         "NannyConfiguration.kind",
		"baseMemory: 100MB":       `NannyConfiguration.baseMemory: Invalid value: "100MB"`,
		"baseCPU: '1e-999999999'": "NannyConfiguration.baseCPU: Invalid",
		"baseCPU: 10P":            "NannyConfiguration.baseCPU: Invalid",
		"cpuPerNode: -1m":         "NannyConfiguration.cpuPerNode: Invalid",
		"memoryPerNode: 4Mi":      "NannyConfiguration.baseMemory: Required",
	} {
		_, err := addonresizer.ParseNannyConfiguration(data, nil)
		assert.ErrorContains(t, err, expected)
	}
}

// A configuration that is accepted sizes a container, and then leaves it alone.
func FuzzParseNannyConfiguration(f *testing.F) {
	f.Add("apiVersion: nannyconfig/v1alpha1\nkind: NannyConfiguration\nbaseCPU: 40m\ncpuPerNode: 0.5m\nbaseMemory: 1.5Gi\nmemoryPerNode: 4Mi\n", uint32(17))
	f.Add(`{"baseMemory": "7Ei", "memoryPerNode": 1e18, "baseCPU": "MISSING", "cpuPerNode": "1e-99"}`, uint32(5000))
	f.Fuzz(func(t *testing.T, data string, nodes uint32) {
		parsed, err := addonresizer.ParseNannyConfiguration(data, formula("cpu=40m+1m"))
		if err != nil {
			require.ErrorContains(t, err, "NannyConfiguration")
			return
		}
		size := int64(nodes) + 1
		first, err := addonresizer.Review(size, parsed, corev1.ResourceRequirements{}, config{})
		require.NoError(t, err)
		second, err := addonresizer.Review(size, parsed, first.Resources, config{})
		require.NoError(t, err)
		require.Equal(t, addonresizer.ReasonWithinRange, second.Reason)
	})
}
