package forecast

import "math"

const (
	// The simulated multiples of an error scale start at 0, and each step between them is
	// larger than the last. The highest is over 500, for loads whose spikes dwarf their noise.
	multipleCount      = 40
	firstMultipleStep  = 0.2
	multipleStepGrowth = 1.17

	// calibrationMemoryMinutes is the time constant of the policies' statistics. Unserved
	// load comes from rare events, so it spans several weekly cycles.
	calibrationMemoryMinutes = 4 * minutesPerWeek
	// budgetFraction is the part of MaxUnserved that calibration aims at. The rest allows
	// for the optimism of choosing the best policy on the data that it was calibrated on.
	budgetFraction = 0.8
	// switchMargin is the fraction of cost that another policy must save to be selected. A
	// switch can remove pods that then have to start again.
	switchMargin = 0.002

	// A multiple above heavyTailMultiple is beyond normally distributed errors. A few spikes have
	// determined it, and the next may well be higher, so it is raised by up to maxTailMargin.
	heavyTailMultiple = 8
	maxTailMargin     = 0.3
)

// A window is a series of levels and the period over which a policy takes its peak.
type window int

const (
	observed1Minute window = iota
	observed5Minutes
	observed15Minutes
	observed60Minutes
	predicted1Minute
	predictedHorizon // holds each prediction until the minute that it is for
	predicted30Minutes
	windowCount
)

func (w window) isPredicted() bool { return w >= predicted1Minute }

func (w window) minutes(horizon int64) int64 {
	return [windowCount]int64{1, 5, 15, 60, 1, horizon, 30}[w]
}

// An errorScale estimates the size of the next prediction error.
type errorScale int

const (
	proportionalScale errorScale = iota // a fixed fraction of the level, like a utilization target
	constantScale                       // the mean error
	recentScale                         // follows the errors of the last hour
	timeOfDayScale                      // also follows the errors that are usual at this time of day
	scaleCount
)

// A policy requests a capacity of (peak + multiple*scale)², where peak is the highest level in its window.
type policy struct {
	window window
	scale  errorScale
}

// Each observed window has one policy, and each predicted window has one for each scale.
const (
	reactivePolicyCount = int(predicted1Minute)
	policyCount         = reactivePolicyCount + int(windowCount-predicted1Minute)*int(scaleCount)
)

func getPolicy(index int) policy {
	if index < reactivePolicyCount {
		return policy{window(index), proportionalScale}
	}
	index -= reactivePolicyCount
	return policy{predicted1Minute + window(index/int(scaleCount)), errorScale(index % int(scaleCount))}
}

func (p policy) evaluate(r *record) (peak, scale float64) {
	peak, scale = float64(r.Peaks[p.window]), float64(r.Scales[p.scale])
	if p.scale == proportionalScale {
		scale *= peak
	}
	return peak, scale
}

// findLowestRequest returns the first of records in which the policy requests the least capacity.
// It is the inner loop of a step, so it avoids calling evaluate.
func (p policy) findLowestRequest(records []*record, multiple float32) *record {
	peakWeight, constantWeight := float32(0), multiple
	if p.scale == proportionalScale {
		peakWeight, constantWeight = multiple, 0
	}
	lowest, lowestLevel := records[0], float32(math.MaxFloat32)
	for _, r := range records {
		peak := r.Peaks[p.window]
		if level := peak + r.Scales[p.scale]*(peakWeight*peak+constantWeight); level < lowestLevel {
			lowest, lowestLevel = r, level
		}
	}
	return lowest
}

func getNextMultiple(multiple float64) float64 {
	return multiple*multipleStepGrowth + firstMultipleStep
}

// A calibration is the simulated performance of one policy.
type calibration struct {
	// Unserved is the load that the policy would not have served, at each multiple.
	Unserved [multipleCount]float32
	// These sums give the cost at any multiple, as the capacity is a quadratic in it.
	PeakSquares, Products, ScaleSquares float64
	// Multiple is the lowest that keeps the unserved load within the budget, plus any tail margin.
	Multiple float64
}

// simulatePolicies adds this minute's cost and unserved load to every calibration. The pods that
// serve now are the fewest that were requested in any of the last Horizon minutes.
func (m *model) simulatePolicies(f *Forecaster, load float64) {
	var buffer [recordCount]*record
	startup := buffer[:m.Horizon] // the latest record first
	lowestLevel := float32(math.MaxFloat32)
	for i := range startup {
		startup[i] = m.recordAt(m.Minute - 1 - int64(i))
		if startup[i].Level < lowestLevel {
			lowestLevel = startup[i].Level
		}
	}
	latest, oldest := startup[0], startup[len(startup)-1]
	// Every policy requests at least what the present load needs.
	minCapacity, maxCapacity := square(float64(lowestLevel)), float64(oldest.CapacityLimit)

	for i := range m.Calibrations {
		p, c := getPolicy(i), &m.Calibrations[i]
		peak, scale := p.evaluate(latest)
		c.PeakSquares += peak * peak
		c.Products += peak * scale
		c.ScaleSquares += scale * scale

		peak, scale = p.evaluate(p.findLowestRequest(startup, float32(c.Multiple)))
		multiple := 0.0
		for j := range c.Unserved {
			capacity := max(minCapacity, min(square(peak+multiple*scale), maxCapacity))
			unserved := load - f.countReplicas(capacity)*f.podCapacity
			if unserved <= 0 {
				break
			}
			c.Unserved[j] += float32(unserved)
			multiple = getNextMultiple(multiple)
		}
	}
}

// selectPolicy calibrates every policy, selects the cheapest, and then decays the statistics.
func (m *model) selectPolicy(maxUnserved float64) {
	// Load that no policy could have served, as when a service is launched, does not count against the budget.
	unavoidable := math.Inf(1)
	for i := range m.Calibrations {
		unavoidable = min(unavoidable, float64(m.Calibrations[i].Unserved[multipleCount-1]))
	}
	budget := unavoidable + budgetFraction*maxUnserved*m.TotalLoad

	const decay = 1 - float64(calibrationInterval)/calibrationMemoryMinutes
	incumbent, lowestCost := int(m.SelectedPolicy), math.Inf(1)
	for i := range m.Calibrations {
		c := &m.Calibrations[i]
		cost := c.calibrate(budget)
		if i == incumbent {
			cost *= 1 - switchMargin
		}
		if cost < lowestCost {
			m.SelectedPolicy, lowestCost = uint8(i), cost
		}
		c.scaleBy(decay)
	}
	m.TotalLoad *= decay
	m.PeakLoad *= decay
}

// calibrate sets Multiple, and returns the cost at it. The cost is infinite if no multiple meets the budget.
func (c *calibration) calibrate(budget float64) float64 {
	lower, upper := 0.0, 0.0
	for i, unserved := range c.Unserved {
		if float64(unserved) > budget {
			lower, upper = upper, getNextMultiple(upper)
			continue
		}
		c.Multiple = upper
		if i > 0 {
			c.Multiple -= (upper - lower) * (budget - float64(unserved)) / float64(c.Unserved[i-1]-unserved)
		}
		c.Multiple = addTailMargin(c.Multiple)
		return c.PeakSquares + 2*c.Multiple*c.Products + square(c.Multiple)*c.ScaleSquares
	}
	c.Multiple = lower
	return math.Inf(1)
}

// addTailMargin adds a margin that grows linearly from heavyTailMultiple to twice that.
func addTailMargin(multiple float64) float64 {
	heaviness := min(1, max(0, multiple/heavyTailMultiple-1))
	return multiple * (1 + maxTailMargin*heaviness)
}

func (c *calibration) scaleBy(factor float64) {
	c.PeakSquares *= factor
	c.Products *= factor
	c.ScaleSquares *= factor
	for i := range c.Unserved {
		c.Unserved[i] *= float32(factor)
	}
}
