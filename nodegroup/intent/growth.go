package intent

import (
	"time"

	"github.com/autoscale/autoscale/nodegroup/reason"
)

// Growth is a scale-up: it raises a group's target size.
type Growth struct {
	Group string `json:"group"`
	// From is the target size that the plan assumed. If a fresh read shows neither From nor To, the
	// growth is stale.
	From int `json:"from"`
	To   int `json:"to"`
	// Create means that Group names a catalog entry, which may not exist yet.
	Create bool        `json:"create,omitempty"`
	Reason reason.Code `json:"reason"`

	Phase GrowthPhase `json:"phase"`
	// Since is when Phase began.
	Since time.Time `json:"since"`
	// Failure says why the cloud rejected the request.
	Failure string `json:"failure,omitempty"`
}

// GrowthPhase is the progress of a Growth.
type GrowthPhase string

// A growth starts as GrowthPlanned, and stays so while its outcome is unknown. These values are part
// of the saved state.
const (
	GrowthPlanned  GrowthPhase = "Intended"
	GrowthAccepted GrowthPhase = "Accepted" // the cloud's target size is To
	GrowthStale    GrowthPhase = "Stale"    // nothing was done, and the next pass plans again
	GrowthRefused  GrowthPhase = "Refused"  // the cloud rejected it, and the group is backed off
)

// Advance sets the growth's phase, which begins at now.
func (g *Growth) Advance(phase GrowthPhase, now time.Time) { g.Phase, g.Since = phase, now }
