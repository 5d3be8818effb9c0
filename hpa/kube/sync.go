package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/hpa"
)

// A Result is the outcome of one sync.
type Result struct {
	// Decision is nil if the sync failed before deciding. A failed metric is in it, and is no error.
	Decision *hpa.Decision
	// Scaled reports whether the target's count was changed.
	Scaled bool
	// Status is the status that the object should have. It is valid after an error too.
	Status autoscalingv2.HorizontalPodAutoscalerStatus
}

// Sync reads the target's scale, pods and metrics, decides, writes the scale and saves the history. It
// does not write the status. Unlike Run, it lists the pods from the API server.
//
// The object need not be stored as a HorizontalPodAutoscaler. For a custom resource, fill in that
// resource's TypeMeta, ObjectMeta and previous status, and call [Controller.Forget] once it is deleted.
func (c *Controller) Sync(ctx context.Context, object *autoscalingv2.HorizontalPodAutoscaler) (Result, error) {
	if object == nil || object.Namespace == "" || object.Name == "" || object.UID == "" {
		return Result{}, errors.New("the object needs metadata.namespace, metadata.name and metadata.uid")
	}
	return c.sync(ctx, object, func(selector labels.Selector) ([]*corev1.Pod, error) {
		list, err := c.client.CoreV1().Pods(object.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
		if err != nil {
			return nil, err
		}
		pods := make([]*corev1.Pod, len(list.Items))
		for i := range list.Items {
			pods[i] = &list.Items[i]
		}
		return pods, nil
	})
}

// Forget releases what is held in memory for a deleted object, including its claim on its pods.
func (c *Controller) Forget(namespace, name string) { c.states.delete(namespace, name) }

type listPodsFunc func(labels.Selector) ([]*corev1.Pod, error)

func (c *Controller) sync(ctx context.Context, object *autoscalingv2.HorizontalPodAutoscaler, listPods listPodsFunc) (Result, error) {
	state := c.states.get(object)
	state.syncMutex.Lock()
	defer state.syncMutex.Unlock()

	result := Result{Status: *object.Status.DeepCopy()}
	autoscaler, err := c.newAutoscaler(object)
	if err != nil {
		return c.newFailedResult(object, "InvalidConfiguration", err), err
	}
	var scale *autoscalingv1.Scale
	scaleClient, err := c.newScaleClient(object.Namespace, object.Spec.ScaleTargetRef)
	if err == nil {
		scale, err = scaleClient.get(ctx)
	}
	if err != nil {
		c.states.setSelector(object.Namespace, state, nil)
		result.Status = hpa.StatusWithoutScale(object.Status, c.config.Now(), err)
		return result, fmt.Errorf("reading the scale: %w", err)
	}
	if err := c.loadHistory(ctx, object, state); err != nil {
		err = fmt.Errorf("loading the history: %w", err)
		return c.newFailedResult(object, "FailedGetHistory", err), err
	}

	observation := hpa.Observation{Replicas: scale.Spec.Replicas, StatusReplicas: scale.Status.Replicas, Conditions: object.Status.Conditions}
	var selector labels.Selector
	selector, observation.Pods, observation.PodsErr = c.selectPods(object.Namespace, state, scale.Status.Selector, listPods)
	if observation.PodsErr == nil {
		observation.Readings = c.metrics.Read(ctx, autoscaler, object.Namespace, selector, observation.Pods)
	}
	if err := ctx.Err(); err != nil {
		return result, err // a shutdown must not count as a failed metric
	}
	observation.Now = c.config.Now()
	decision, err := autoscaler.Decide(observation, state.history)
	if err != nil {
		return result, err
	}

	var scaleErr error
	if decision.Desired != decision.Current {
		scaleErr = scaleClient.setReplicas(ctx, scale, decision.Desired)
		result.Scaled = scaleErr == nil
	}
	if result.Scaled {
		state.history.RecordScale(observation.Now, decision.Current, decision.Desired)
	}
	result.Decision, result.Status = &decision, decision.Status(object.Status, object.Generation, scaleErr)
	// The history is saved even during a shutdown, as it may record a scale.
	saveErr := c.saveHistory(context.WithoutCancel(ctx), object, state.history)
	return result, errors.Join(wrapError("writing the scale", scaleErr), wrapError("saving the history", saveErr))
}

// newFailedResult sets AbleToScale to false, so that the status does not show a stopped autoscaler as working.
func (c *Controller) newFailedResult(object *autoscalingv2.HorizontalPodAutoscaler, reason string, err error) Result {
	status := hpa.StatusWithoutScale(object.Status, c.config.Now(), err)
	for i := range status.Conditions {
		if condition := &status.Conditions[i]; condition.Type == autoscalingv2.AbleToScale {
			condition.Reason, condition.Message = reason, err.Error()
		}
	}
	return Result{Status: status}
}

func wrapError(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", action, err)
}

func (c *Controller) newAutoscaler(object *autoscalingv2.HorizontalPodAutoscaler) (*hpa.Autoscaler, error) {
	if c.config.Configure == nil {
		return hpa.New(object.Spec, hpa.Config{})
	}
	config, err := c.config.Configure(object)
	if err != nil {
		return nil, fmt.Errorf("Config.Configure: %w", err)
	}
	return hpa.New(object.Spec, config)
}

// selectPods records the workload's selector, and returns its pods unless another object selects one of them.
func (c *Controller) selectPods(namespace string, state *objectState, selectorText string, listPods listPodsFunc) (labels.Selector, []*corev1.Pod, error) {
	selector, err := labels.Parse(selectorText)
	if err != nil || selector.Empty() {
		c.states.setSelector(namespace, state, nil)
		_, err := hpa.SelectPods(selectorText, nil) // words the error
		return nil, nil, err
	}
	otherSelectors := c.states.setSelector(namespace, state, selector)
	pods, err := listPods(selector)
	if err == nil {
		pods, err = hpa.SelectPods(selectorText, pods, otherSelectors...)
	}
	return selector, pods, err
}

// loadHistory reads the store once for each object. A history that does not parse is reported once, and
// then replaced by an empty one, which delays a scale-down by one window.
func (c *Controller) loadHistory(ctx context.Context, object *autoscalingv2.HorizontalPodAutoscaler, state *objectState) error {
	if state.history != nil {
		return nil
	}
	data, err := c.config.Store.Load(ctx, object)
	if err != nil {
		return err
	}
	state.history = &hpa.History{}
	if len(data) == 0 {
		return nil
	}
	return state.history.UnmarshalJSON(data)
}

func (c *Controller) saveHistory(ctx context.Context, object *autoscalingv2.HorizontalPodAutoscaler, history *hpa.History) error {
	data, err := history.MarshalJSON()
	if err != nil {
		return err
	}
	return c.config.Store.Save(ctx, object, data)
}

// An objectState is what is held in memory for one object.
type objectState struct {
	uid types.UID
	// selector is the target's, or nil. It is guarded by the stateIndex's mutex.
	selector labels.Selector

	syncMutex sync.Mutex
	history   *hpa.History // nil until loaded
}

// A stateIndex holds the states by namespace and name. The zero value is empty.
type stateIndex struct {
	mutex      sync.Mutex
	namespaces map[string]map[string]*objectState
}

// get returns the object's state, which is new if the object was recreated.
func (s *stateIndex) get(object *autoscalingv2.HorizontalPodAutoscaler) *objectState {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.namespaces == nil {
		s.namespaces = map[string]map[string]*objectState{}
	}
	if s.namespaces[object.Namespace] == nil {
		s.namespaces[object.Namespace] = map[string]*objectState{}
	}
	states := s.namespaces[object.Namespace]
	if state := states[object.Name]; state == nil || state.uid != object.UID {
		states[object.Name] = &objectState{uid: object.UID}
	}
	return states[object.Name]
}

// setSelector records the selector of state, and returns those of the namespace's other objects.
func (s *stateIndex) setSelector(namespace string, state *objectState, selector labels.Selector) (others []labels.Selector) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	state.selector = selector
	for _, other := range s.namespaces[namespace] {
		if other != state && other.selector != nil {
			others = append(others, other.selector)
		}
	}
	return others
}

func (s *stateIndex) delete(namespace, name string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.namespaces[namespace], name)
	if len(s.namespaces[namespace]) == 0 {
		delete(s.namespaces, namespace)
	}
}
