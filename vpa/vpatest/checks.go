package vpatest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/vpa"
)

// CheckRecommendation verifies that every size has a reason, and bounds that contain its target.
func CheckRecommendation(recommendation vpa.Recommendation) error {
	var errs []error
	for _, c := range recommendation.Containers {
		errs = append(errs, checkSizes(c.Name, c.CPU, c.Memory))
	}
	return errors.Join(errs...)
}

// CheckResize is [CheckRecommendation] for the result of [vpa.Admit].
func CheckResize(resize vpa.Resize) error {
	var errs []error
	for _, c := range resize.Containers {
		errs = append(errs, checkSizes(c.Name, c.CPU, c.Memory))
	}
	return errors.Join(errs...)
}

func checkSizes(container string, cpu, memory vpa.Size) error {
	for r, size := range [...]vpa.Size{vpa.CPU: cpu, vpa.Memory: memory} {
		if size.Lower < 0 || size.Lower > size.Target || size.Target > min(size.Upper, vpa.MaxAmount) {
			return fmt.Errorf("container %s: %s: %+v is out of order", container, vpa.Resource(r), size.Estimate)
		}
		if size.Reason == "" {
			return fmt.Errorf("container %s: %s: the size has no reason", container, vpa.Resource(r))
		}
	}
	return nil
}

// CheckPlan verifies that a plan lists each of the workload's pods once, obeys the update mode, and
// disrupts no pod unless one of its requests changes.
func CheckPlan(workload vpa.Workload, plan vpa.Plan) error {
	mode := ptr.Deref(workload.Autoscaler.Spec.UpdatePolicy, vpa.UpdatePolicy{}).UpdateMode
	listings := map[*corev1.Pod]int{}
	for _, kept := range plan.Kept {
		listings[kept.Pod]++
	}
	for _, update := range plan.Updates {
		listings[update.Pod]++
		endsBoost := update.Reason == vpa.ReasonBoostEnded && update.Action == vpa.ResizeInPlace
		switch {
		case endsBoost:
		case mode == vpa.ModeOff || mode == vpa.ModeInitial || mode == vpa.ModeInPlace && update.Action == vpa.Evict:
			return fmt.Errorf("pod %s: action %s in mode %s", update.Pod.Name, update.Action, mode)
		case !changesRequest(update):
			return fmt.Errorf("pod %s: action %s changes no request", update.Pod.Name, update.Action)
		}
	}
	for _, pod := range workload.Pods {
		if listings[pod] != 1 {
			return fmt.Errorf("pod %s is listed %d times", pod.Name, listings[pod])
		}
	}
	if len(listings) != len(workload.Pods) {
		return fmt.Errorf("the plan lists %d pods, and the workload has %d", len(listings), len(workload.Pods))
	}
	return nil
}

// changesRequest compares with the requests in effect, which a pod's status has during a resize.
func changesRequest(update vpa.Update) bool {
	pod := update.Pod
	differs := func(current, resized *corev1.ResourceRequirements) bool {
		return resized != nil && (current == nil || !equality.Semantic.DeepEqual(current.Requests, resized.Requests))
	}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for _, resized := range update.Resize.Containers {
		var current *corev1.ResourceRequirements
		if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == resized.Name }); i >= 0 {
			current = &containers[i].Resources
		}
		if status := kubeobj.ContainerStatus(pod, resized.Name); status != nil && status.Resources != nil {
			current = status.Resources
		}
		if differs(current, &resized.Resources) {
			return true
		}
	}
	return differs(cmp.Or(pod.Status.Resources, pod.Spec.Resources), update.Resize.PodResources)
}

// CheckNoUpdateLoop verifies that the updater leaves alone a pod that was admitted as sized, except
// to end a startup boost. It returns the pod after that boost has ended.
func CheckNoUpdateLoop(admission Admission, sized *corev1.Pod) (*corev1.Pod, error) {
	pod := sized.DeepCopy()
	pod.Status = RunningSince(Now())
	// These settings let any change qualify.
	config := vpa.UpdateConfig{Size: admission.Config, MinReplicas: 1, MinChange: new(0.0)}
	for isFirstPlan := true; ; isFirstPlan = false {
		workload := Workload(admission.Autoscaler, pod)
		workload.LimitRanges = admission.limitRanges()
		plan, err := vpa.PlanUpdates(Now().Add(24*time.Hour), workload, config)
		if err != nil || len(plan.Updates) == 0 {
			return pod, err
		}
		update := plan.Updates[0]
		if !isFirstPlan || update.Reason != vpa.ReasonBoostEnded {
			return pod, fmt.Errorf("pod %s is updated again (%s), to %+v", pod.Name, update.Reason, update.Resize.Containers)
		}
		pod = update.Resize.Apply(pod)
	}
}

// CheckRestore verifies that a history loses nothing in a restart. The config is the one that it was
// created with. It returns the restored history.
func CheckRestore(history *vpa.History, config vpa.HistoryConfig) (*vpa.History, error) {
	saved, saveErr := history.Save()
	restored, configErr := vpa.NewHistory(config)
	if err := cmp.Or(saveErr, configErr); err != nil {
		return nil, err
	}
	if err := restored.Restore(saved); err != nil {
		return nil, err
	}
	savedAgain, err := restored.Save()
	if err == nil && !bytes.Equal(saved, savedAgain) {
		err = fmt.Errorf("the history was saved as\n%s\nand after a restore as\n%s", saved, savedAgain)
	}
	return restored, err
}
