package differential

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// units returns a multiple of a step that divides the nodes' sizes, so that exact fits are common.
func units(name corev1.ResourceName, n int) resource.Quantity {
	switch name {
	case corev1.ResourceCPU:
		return *resource.NewMilliQuantity(int64(n)*250, resource.DecimalSI)
	case gpu:
		return *resource.NewQuantity(int64(n), resource.DecimalSI)
	default:
		return *resource.NewQuantity(int64(n)<<28, resource.BinarySI)
	}
}

func (d *generator) amount(name corev1.ResourceName) resource.Quantity {
	if name != gpu && name != hugePages && d.oneIn(16) {
		return d.quantity("1m", "100u", "250001u", "1500m") // these round up
	}
	return units(name, pick(d, 1, 2, 4, 0, 3, 1, 2, 6))
}

func listContainers(pod *corev1.Pod) []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func (d *generator) containers(pod *corev1.Pod) {
	shaped := d.uses[podShapes] || d.uses[ports] || d.uses[declaredFeatures]
	pod.Spec.Containers, pod.Spec.InitContainers = []corev1.Container{d.container()}, nil
	if shaped && d.oneIn(4) {
		pod.Spec.Containers = append(pod.Spec.Containers, d.container())
	}
	if shaped && d.oneIn(2) {
		pod.Spec.InitContainers = some(d, 1, 3, func() corev1.Container {
			container := d.container()
			if d.oneIn(2) {
				container.RestartPolicy = new(pick(d, corev1.ContainerRestartPolicyAlways, corev1.ContainerRestartPolicyAlways,
					corev1.ContainerRestartPolicyAlways, corev1.ContainerRestartPolicyNever))
			}
			return container
		})
	}
	pod.Spec.Overhead, pod.Spec.Resources = nil, nil
	if d.enables(podShapes, 4) {
		name := pick(d, corev1.ResourceCPU, corev1.ResourceMemory)
		pod.Spec.Overhead = corev1.ResourceList{name: d.amount(name)}
	}
	if d.enables(podShapes, 4) || d.enables(resizes, 4) {
		d.podLevelResources(pod)
	}
	d.hostPorts(pod)
	d.neededFeatures(pod)
}

// reshape keeps what each container asks for, and changes how that adds up.
func (d *generator) reshape(pod *corev1.Pod) {
	if len(pod.Spec.InitContainers) == 0 || pod.Spec.Resources != nil || d.oneIn(4) {
		pod.Spec.Overhead = d.held()
		return
	}
	for i := range pod.Spec.InitContainers {
		container := &pod.Spec.InitContainers[i]
		if container.RestartPolicy == nil {
			container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		} else {
			container.RestartPolicy = nil
		}
	}
}

func (d *generator) container() corev1.Container {
	container := corev1.Container{Name: d.name("c"), ImagePullPolicy: corev1.PullNever} // defaulting it is slow
	if !d.uses[requests] || d.oneIn(8) {
		return container
	}
	resources, names := &container.Resources, []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}
	if !d.healthy {
		names = append(names, pick(d, gpu, hugePages, corev1.ResourceEphemeralStorage))
	}
	for _, name := range subset(d, names...) {
		amount := d.amount(name)
		switch {
		case d.oneIn(4): // the request defaults to the limit
			set(&resources.Limits, name, amount)
		case name == gpu || name == hugePages:
			set(&resources.Requests, name, amount)
			set(&resources.Limits, name, amount)
		default:
			set(&resources.Requests, name, amount)
			if d.oneIn(4) {
				set(&resources.Limits, name, units(name, 8))
			}
		}
	}
	return container
}

// podLevelResources asks for no less than the containers together, as the API server requires.
func (d *generator) podLevelResources(pod *corev1.Pod) {
	pod.Spec.Resources = &corev1.ResourceRequirements{}
	if d.oneIn(16) {
		return
	}
	for _, name := range subset(d, corev1.ResourceCPU, corev1.ResourceMemory, hugePages) {
		amount := units(name, d.between(0, 4))
		for _, container := range listContainers(pod) {
			wanted, ok := container.Resources.Requests[name]
			if !ok {
				wanted = container.Resources.Limits[name]
			}
			wanted.RoundUp(resource.Milli)
			amount.Add(wanted)
		}
		if name == hugePages || d.oneIn(2) {
			set(&pod.Spec.Resources.Limits, name, amount)
		}
		if _, limited := pod.Spec.Resources.Limits[name]; !limited || d.oneIn(4) {
			set(&pod.Spec.Resources.Requests, name, amount)
		}
	}
}

func (d *generator) held(names ...corev1.ResourceName) corev1.ResourceList {
	if len(names) == 0 {
		names = subset(d, corev1.ResourceCPU, corev1.ResourceMemory)
	}
	list := corev1.ResourceList{}
	for _, name := range names {
		list[name] = units(name, d.between(1, 8))
	}
	return list
}

// resize gives a bound pod a status that differs from its spec.
func (d *generator) resize(pod *corev1.Pod) {
	if d.oneIn(2) {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: pick(d, corev1.PodReasonDeferred, corev1.PodReasonInfeasible),
		}}
	}
	if d.minor < 37 {
		d.plainResize(pod)
		return
	}
	if pod.Spec.Resources != nil && len(pod.Spec.Resources.Limits) == 0 {
		d.store(pod) // before 1.37, which would have filled in the other pod-level requests
	}
	for i, container := range listContainers(pod) {
		status := corev1.ContainerStatus{Name: container.Name}
		if !d.oneIn(4) {
			status.AllocatedResources = d.held()
		}
		if !d.oneIn(4) {
			status.Resources = &corev1.ResourceRequirements{}
			if !d.oneIn(8) {
				status.Resources.Requests = d.held()
			}
		}
		switch {
		case d.oneIn(4):
		case i < len(pod.Spec.Containers):
			pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, status)
		default:
			pod.Status.InitContainerStatuses = append(pod.Status.InitContainerStatuses, status)
		}
	}
	if pod.Spec.Resources != nil && !d.oneIn(4) || d.oneIn(8) {
		pod.Status.Resources = &corev1.ResourceRequirements{Requests: d.held()}
		if !d.oneIn(4) {
			pod.Status.AllocatedResources = d.held()
		}
	}
}

// plainResize draws the resizes for which emulating an older version is faithful. Kubernetes 1.37
// changed how containers' statuses add up, and no feature gate brings the old sum back.
func (d *generator) plainResize(pod *corev1.Pod) {
	if len(listContainers(pod)) > 1 {
		pod.Status.Conditions = nil
		return
	}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: pod.Spec.Containers[0].Name, AllocatedResources: d.held(), Resources: &corev1.ResourceRequirements{Requests: d.held()},
	}}
	if pod.Spec.Resources == nil {
		return
	}
	both := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}
	pod.Spec.Containers[0].Resources, pod.Status.ContainerStatuses = corev1.ResourceRequirements{}, nil
	pod.Spec.Resources = &corev1.ResourceRequirements{Requests: d.held(both...)}
	pod.Status.Resources, pod.Status.AllocatedResources = &corev1.ResourceRequirements{Requests: d.held(both...)}, d.held(both...)
}
