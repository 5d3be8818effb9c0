package karpentercloud

import (
	"flag"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/options"
)

// InitOperator turns Karpenter's logging off for the process, and returns the defaults of its flags.
func InitOperator() (*options.Options, error) {
	log.SetLogger(logr.Discard())
	defaults := &options.Options{}
	flags := &options.FlagSet{FlagSet: flag.NewFlagSet("karpenter", flag.ContinueOnError)}
	defaults.AddFlags(flags)
	return defaults, defaults.Parse(flags)
}

// NopRecorder discards events.
type NopRecorder struct{}

// Publish implements [events.Recorder].
func (NopRecorder) Publish(...events.Event) {}
