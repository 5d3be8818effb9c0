package main

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/hpa"
)

// scaleReplicas does what a HorizontalPodAutoscaler with that spec would.
func (c *controller) scaleReplicas(ctx context.Context, deployment *appsv1.Deployment, spec autoscalingv2.HorizontalPodAutoscalerSpec, state *[]byte) error {
	if err := c.checkSoleScaler(ctx, deployment, balance, balancedBy); err != nil {
		return err
	}
	autoscaler, err := hpa.New(spec, hpa.Config{})
	if err != nil {
		return err
	}
	var history hpa.History
	if len(*state) > 0 {
		if err := history.UnmarshalJSON(*state); err != nil {
			return err
		}
	}

	selector, err := metav1.LabelSelectorAsSelector(deployment.Spec.Selector)
	if err != nil {
		return err
	}
	observation := hpa.Observation{Now: time.Now(), Replicas: *deployment.Spec.Replicas}
	observation.Pods, observation.PodsErr = c.podsOf(ctx, deployment)
	observation.Readings = c.metrics.Read(ctx, autoscaler, deployment.Namespace, selector, observation.Pods)
	decision, err := autoscaler.Decide(observation, &history)
	if err != nil {
		return err
	}
	written, scaleErr := c.change(ctx, deployment, withReplicas(deployment, decision.Desired), horizontal, string(decision.Reason), decision.String())
	if written {
		history.RecordScale(observation.Now, decision.Current, decision.Desired)
	}
	*state, err = history.MarshalJSON()
	return errors.Join(decision.Err, scaleErr, err)
}
