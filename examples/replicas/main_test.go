package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
)

func execute(input string, args ...string) (stdout, stderr string, code int) {
	var out, errs strings.Builder
	code = cli.Run("replicas", args, strings.NewReader(input), &out, &errs, run)
	return out.String(), errs.String(), code
}

// edited returns the sample with each old text replaced by the new one after it.
func edited(t *testing.T, pairs ...string) string {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		require.Contains(t, string(sample), pairs[i])
	}
	return strings.NewReplacer(pairs...).Replace(string(sample))
}

func summaries(t *testing.T, input string) (lines []string) {
	t.Helper()
	stdout, stderr, code := execute(input, "-cluster", "-", "-o", "json")
	require.Zero(t, code, stderr)
	var results []result
	require.NoError(t, json.Unmarshal([]byte(stdout), &results))
	for _, r := range results {
		lines = append(lines, fmt.Sprintf("%s %d %d %d %s", r.Name, r.Current, r.Recommended, r.Desired, r.Reason))
	}
	return lines
}

func TestSample(t *testing.T) {
	expected := []string{"shop/api 3 2 3 ScaleDownStabilized", "shop/mailer 0 3 3 AboveTarget", "shop/search 2 2 2 FailedGetObjectMetric", "shop/web 4 9 8 ScaleUpLimit"}
	assert.Equal(t, expected, summaries(t, string(sample)))
	assert.Equal(t, expected, summaries(t, string(sample)+"---\n"+string(sample)), "every object twice")

	table, notes, code := execute("")
	assert.Zero(t, code)
	assert.Contains(t, notes, "10 Pod")
	assert.Contains(t, table, `shop/web
  cpu is 110% of requests, target 50%, over 4 ready pods: asks for 9
  9 becomes 8: the scale-up rate allows no more for now
  not measured (PodFinished): web-old
`)
}

func TestVariations(t *testing.T) {
	const mail, invoices = `metricLabels: {queue: mail}, value: "75"`, `metricLabels: {queue: invoices}, value: "900"`
	const objectMetric = `---
{"apiVersion": "custom.metrics.k8s.io/v1beta1", "kind": "MetricValueList", "items": [
  {"describedObject": {"kind": "Service", "namespace": "%s", "name": "search", "apiVersion": "/v1"}, "metricName": "queries_per_second", "value": "190", "selector": null}]}
`
	for expected, input := range map[string]string{
		"shop/search 2 4 4 AboveTarget":             string(sample) + fmt.Sprintf(objectMetric, "shop"),
		"shop/search 2 2 2 FailedGetObjectMetric":   string(sample) + fmt.Sprintf(objectMetric, "elsewhere"),
		"default/web 4 9 8 ScaleUpLimit":            edited(t, "namespace: shop, ", ""),
		"shop/web 0 0 0 FailedGetScale":             edited(t, "kind: Deployment, name: web", "kind: Rollout, name: web"),
		"shop/api 0 0 0 FailedGetScale":             edited(t, "kind: Deployment, name: api", "kind: Deployment, name: gone"),
		"shop/web 4 4 4 InvalidSelector":            edited(t, ", selector: {matchLabels: {app: web}}", ""),
		"shop/web 4 4 4 AmbiguousSelector":          edited(t, "{matchLabels: {app: api}}", "{matchExpressions: [{key: app, operator: In, values: [api, web]}]}"),
		"shop/web 1 9 4 ScaleUpLimit":               edited(t, "replicas: 4, ", "", "minReplicas: 2", "minReplicas: 1"),
		"shop/mailer 0 0 0 ScalingDisabled":         edited(t, `ScaledToZero, status: "True"`, `ScaledToZero, status: "False"`),
		"shop/mailer 0 4 4 AboveTarget":             edited(t, invoices, `metricLabels: {queue: mail, shard: b}, value: "20"`),
		"shop/mailer 0 1 1 AboveTarget":             edited(t, mail, `metricLabels: null, value: "5"`),
		"shop/mailer 0 0 0 FailedGetExternalMetric": edited(t, invoices, `metricLabels: {queue: mail}, value: "20"`),
	} {
		assert.Contains(t, summaries(t, input), expected)
	}
}

func TestNowDecidesWhichPodsAreStarting(t *testing.T) {
	table, _, _ := execute("", "-now", "2026-03-02T12:10:00Z")
	assert.Contains(t, table, "cpu is 50% of requests, target 70%, over 3 ready pods")
}

func TestBadInput(t *testing.T) {
	for message, input := range map[string]string{
		`standard input: HorizontalPodAutoscaler "shop/web": spec.maxReplicas`: edited(t, "maxReplicas: 20", "maxReplicas: 1"),
		`standard input: Deployment "shop/web": replicas must not be negative`: edited(t, "replicas: 4", "replicas: -4"),
		`standard input: Deployment "shop/web": spec.selector`:                 edited(t, "matchLabels: {app: web}", "matchExpressions: [{key: app, operator: Near}]"),
		"Pod number 1 has no metadata.name":                                    edited(t, "name: web-a", "generateName: web-"),
		"want autoscaling/v2":                                                  edited(t, "autoscaling/v2", "autoscaling/v1"),
	} {
		stdout, stderr, code := execute(input, "-cluster", "-")
		assert.Equal(t, 2, code)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, message)
	}
}

func TestNoAutoscalers(t *testing.T) {
	stdout, stderr, code := execute(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}`, "-cluster", "-", "-o", "json")
	assert.Zero(t, code)
	assert.JSONEq(t, "[]", stdout)
	assert.Contains(t, stderr, "has no HorizontalPodAutoscaler")
}
