package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/vpa"
)

// updatePeriod is how often the updater looks for work.
const updatePeriod = 10 * time.Minute

// A sizer is a workload's Vertical Pod Autoscaler: recommender, webhook and updater. It sizes only
// memory, since sizing the CPU that hpa goes by would set the two against each other.
type sizer struct {
	*workload
	object      *vpa.Autoscaler
	usage       *vpa.History
	recommender *vpa.Recommender
	// target is the recommended memory, or zero while there is none, and average what the pods request.
	target, average int64
	// updating says that the last plan evicted pods, so that more may be due.
	updating bool
}

func newSizer(w *workload, groups []groupSpec) (*sizer, error) {
	s := &sizer{workload: w, object: &vpa.Autoscaler{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: w.labels["app"]},
		Spec: vpa.Spec{ResourcePolicy: &vpa.ResourcePolicy{ContainerPolicies: []vpa.ContainerPolicy{
			{ContainerName: container, ControlledResources: []corev1.ResourceName{corev1.ResourceMemory}},
		}}},
	}}
	var err error
	s.usage, err = vpa.NewHistory(vpa.HistoryConfig{})
	if err != nil {
		return nil, err
	}
	var largest int64
	for _, g := range groups {
		largest = max(largest, g.MemoryMiB)
	}
	s.recommender, err = vpa.NewRecommender(vpa.RecommenderConfig{RoundUpTo: cpuAndMemory(1, 1), MaxAllowed: cpuAndMemory(w.CPUMillicores, largest)})
	return s, err
}

// admit is the webhook. A deployment's pods are alike, so it sizes the template once for all of them.
func (s *sizer) admit() error {
	for _, d := range s.deployments {
		resize, err := vpa.Admit(s.object, d.template, []*corev1.LimitRange{}, vpa.SizeConfig{})
		if err != nil {
			return err
		}
		if err := d.setTemplate(resize.Apply(d.template)); err != nil {
			return err
		}
	}
	return nil
}

// step runs once a minute. It skips the warm-up, so that the report shows what it changes.
func (s *sizer) step(ctx context.Context) error {
	now, elapsed := s.cluster.Now(), s.cluster.elapsed()
	if elapsed < 0 || elapsed%time.Minute != 0 {
		return nil
	}
	if elapsed%time.Hour == 0 {
		s.usage.Expire(now)
	}
	pods := s.allPods()
	if err := s.recommend(now, pods); err != nil {
		return err
	}
	var total float64
	for _, pod := range pods {
		total += float64(requestsOf(pod).Memory().Value())
	}
	s.average = int64(total / float64(max(1, len(pods))))
	if !s.updating && elapsed%updatePeriod != 0 {
		return nil
	}
	return s.update(ctx, now, pods)
}

func (s *sizer) recommend(now time.Time, pods []*corev1.Pod) error {
	// An idle pod needs four fifths of a busy one's memory.
	sample := vpa.Sample{Time: now, CPUMillicores: s.usedMillicores(), MemoryBytes: int64((0.8 + 0.2*s.busy) * float64(s.MemoryUsedMiB<<20))}
	for _, pod := range pods {
		if isReady(pod) {
			if err := s.usage.Add(vpa.ContainerID{Namespace: s.object.Namespace, Autoscaler: s.object.Name, Pod: pod.Name, Container: container}, sample); err != nil {
				return err
			}
		}
	}
	recommendation, err := s.recommender.Recommend(s.usage, s.object, pods)
	if err != nil || len(recommendation.Containers) == 0 {
		return err
	}
	s.object.Status.Recommendation = recommendation.Resources()
	if memory := recommendation.Containers[0].Memory; memory.Target != s.target {
		s.target = memory.Target
		s.cluster.record.addDecision(now, byVPA, s.Name, string(memory.Reason),
			fmt.Sprintf("new pods request %d MiB; a pod now uses %d MiB", s.target>>20, sample.MemoryBytes>>20))
		return s.admit()
	}
	return nil
}

func (s *sizer) update(ctx context.Context, now time.Time, pods []*corev1.Pod) error {
	replicas := map[vpa.Owner]int32{}
	for _, d := range s.deployments {
		if len(d.pods) > 0 {
			owner := metav1.GetControllerOfNoCopy(d.pods[0])
			replicas[vpa.Owner{Kind: owner.Kind, Name: owner.Name}] = d.replicas
		}
	}
	budgets, err := s.cluster.Budgets(ctx, metav1.NamespaceDefault)
	if err != nil {
		return err
	}
	plan, err := vpa.PlanUpdates(now, vpa.Workload{
		Autoscaler: s.object, Pods: pods, Replicas: replicas,
		LimitRanges: []*corev1.LimitRange{}, Budgets: budgets,
	}, vpa.UpdateConfig{})
	if err != nil {
		return err
	}
	s.updating = len(plan.Updates) > 0
	evicted := map[vpa.Reason]int{}
	for _, update := range plan.Updates {
		if err := s.cluster.DeletePod(update.Pod.Namespace, update.Pod.Name, nil); err != nil {
			return err
		}
		evicted[update.Reason]++
		s.cluster.record.ResizeEvictions++
	}
	for _, reason := range slices.Sorted(maps.Keys(evicted)) {
		s.cluster.record.addDecision(now, byVPA, s.Name, string(reason), fmt.Sprintf("evicted %s, to return with %d MiB", formatCount(evicted[reason], "pod"), s.target>>20))
	}
	return nil
}
