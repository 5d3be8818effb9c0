// Package kube is a complete Vertical Pod Autoscaler on client-go. It serves upstream's
// VerticalPodAutoscaler objects, so the cluster needs upstream's two CustomResourceDefinitions, and
// metrics-server.
//
// A [Controller] has all three components:
//
//   - The recommender records pod metrics and OOMs, writes each autoscaler's recommendation and
//     conditions, and saves its history in VerticalPodAutoscalerCheckpoint objects.
//   - The updater resizes pods in place or evicts them.
//   - The admission webhook, [Controller.ServeHTTP], sizes new pods. [WebhookConfiguration] returns
//     the object that registers it.
//
// Only one process may call [Controller.Run] at a time. Other replicas call [Controller.Start] and
// serve only the webhook. [Rules] returns the RBAC permissions that all this needs.
//
// For a controller of your own, [AddToScheme] registers package vpa's types with any Kubernetes
// client, and [RecordUsage] feeds a history.
package kube
