package balancer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/balancer"
)

var start = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(start.Add(-d)) }

func pendingPods(n int, created time.Time) []*corev1.Pod {
	pods := make([]*corev1.Pod, n)
	for i := range pods {
		pods[i] = &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(created)},
			Status:     corev1.PodStatus{Phase: corev1.PodPending},
		}
	}
	return pods
}

func readyPods(n int) []*corev1.Pod {
	pods := pendingPods(n, start.Add(-time.Hour))
	for _, pod := range pods {
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: ago(time.Minute)}}
	}
	return pods
}

func TestSummarize(t *testing.T) {
	var (
		starting = balancer.Summary{Total: 1}
		stuck    = balancer.Summary{Total: 1, Stuck: 1}
		unready  = balancer.Summary{Total: 1, Running: 1}
		serving  = balancer.Summary{Total: 1, Running: 1, Available: 1}
		looping  = balancer.Summary{Total: 1, Running: 1, Stuck: 1}
	)
	type edit = func(*corev1.Pod)
	phase := func(phase corev1.PodPhase, age time.Duration) edit {
		return func(p *corev1.Pod) { p.Status.Phase, p.CreationTimestamp = phase, ago(age) }
	}
	ran := func(d time.Duration, code int32) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, StartedAt: ago(d), FinishedAt: ago(0)}}
	}
	upFor := func(d time.Duration) corev1.ContainerState {
		return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: ago(d)}}
	}
	backOff := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	container := func(restarts int32, state, last corev1.ContainerState) edit {
		return func(p *corev1.Pod) {
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{}, {RestartCount: restarts, State: state, LastTerminationState: last}}
		}
	}
	asInit := func(p *corev1.Pod) {
		p.Status.InitContainerStatuses, p.Status.ContainerStatuses = p.Status.ContainerStatuses, nil
	}
	crash := ran(time.Second, 1)
	config := balancer.Config{StartupTimeout: new(time.Minute), CrashLoopFallback: true, MinReady: time.Minute}

	for name, c := range map[string]struct {
		edits    []edit
		expected balancer.Summary
	}{
		"ready for MinReady":     {nil, serving},
		"ready too briefly":      {[]edit{func(p *corev1.Pod) { p.Status.Conditions[0].LastTransitionTime = ago(time.Second) }}, unready},
		"readiness unknown":      {[]edit{func(p *corev1.Pod) { p.Status.Conditions[0].Status = corev1.ConditionUnknown }}, unready},
		"no conditions":          {[]edit{func(p *corev1.Pod) { p.Status.Conditions = nil }}, unready},
		"at the timeout":         {[]edit{phase(corev1.PodPending, time.Minute)}, starting},
		"past the timeout":       {[]edit{phase(corev1.PodPending, time.Minute+1)}, stuck},
		"never defaulted":        {[]edit{func(p *corev1.Pod) { *p = corev1.Pod{} }}, starting},
		"succeeded":              {[]edit{phase(corev1.PodSucceeded, time.Hour)}, balancer.Summary{}},
		"failed":                 {[]edit{phase(corev1.PodFailed, time.Hour)}, balancer.Summary{}},
		"terminating":            {[]edit{func(p *corev1.Pod) { p.DeletionTimestamp = new(ago(0)) }}, balancer.Summary{}},
		"backing off":            {[]edit{container(1, backOff, crash)}, looping},
		"backing off, but young": {[]edit{container(1, backOff, crash), phase(corev1.PodRunning, time.Second)}, serving},
		"up between crashes":     {[]edit{container(5, upFor(time.Second), crash)}, looping},
		"just crashed again":     {[]edit{container(5, crash, crash)}, looping},
		"recovered":              {[]edit{container(5, upFor(2*time.Minute), crash)}, serving},
		"restarted once":         {[]edit{container(1, upFor(time.Second), crash)}, serving},
		"restarted after a day":  {[]edit{container(5, upFor(time.Second), ran(24*time.Hour, 1))}, serving},
		"exited after a day":     {[]edit{container(5, ran(24*time.Hour, 1), crash)}, serving},
		"looping sidecar":        {[]edit{container(5, backOff, crash), asInit}, looping},
		"init passed at last":    {[]edit{container(5, ran(time.Second, 0), crash), asInit}, serving},
	} {
		t.Run(name, func(t *testing.T) {
			pods := readyPods(1)
			for _, edit := range c.edits {
				edit(pods[0])
			}
			got, err := balancer.Summarize(start, pods, config)
			require.NoError(t, err)
			assert.Equal(t, c.expected, got)

			got, err = balancer.Summarize(start, pods, balancer.Config{})
			require.NoError(t, err)
			assert.Zero(t, got.Stuck, "without a timeout")

			got, err = balancer.Summarize(start, pods, balancer.Config{StartupTimeout: config.StartupTimeout})
			require.NoError(t, err)
			assert.Equal(t, c.expected == stuck, got.Stuck == 1, "without CrashLoopFallback")
		})
	}
}
