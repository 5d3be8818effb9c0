package main

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	vpakube "github.com/autoscale/autoscale/vpa/kube"
)

// serveVerticalPodAutoscalers adds a complete VPA if -vpa-certs is set. Every replica serves its
// webhook, and the leader also recommends and updates.
func (c *controller) serveVerticalPodAutoscalers(ctx context.Context) error {
	if c.vpaWebhook.CertDir == "" {
		return nil
	}
	autoscaler, err := vpakube.New(c.manager.GetConfig(), vpakube.Config{HistorySource: c.vpaHistory})
	if err != nil {
		return err
	}
	server := webhook.NewServer(c.vpaWebhook)
	server.Register("/", autoscaler)
	return errors.Join(autoscaler.Start(ctx), c.manager.Add(server), c.manager.Add(manager.RunnableFunc(autoscaler.Run)))
}
