package forecast

import "math"

const (
	featureCount = 13
	// profileSmoothingMinutes is the time constant of the smoothed profile values.
	profileSmoothingMinutes = 10
	// regressionMemoryMinutes is the time constant of the regression's samples: one weekly cycle.
	regressionMemoryMinutes = minutesPerWeek
	// The ridge terms keep the regression solvable when features are collinear, as the daily
	// and weekly ones are during the first week, or are all zero.
	relativeRidge = 1e-3
	absoluteRidge = 1e-12
)

// features are differences between levels, so a regression with zero weights predicts no change.
type features [featureCount]float32

// A predictor estimates the change in level over the horizon.
type predictor struct {
	// SmoothedLevels are exponential moving averages of the level.
	SmoothedLevels                [4]float64
	SmoothedDaily, SmoothedWeekly float64
	Regression                    regression
}

func (p *predictor) resetLevels(level float64) {
	p.SmoothedLevels = [...]float64{level, level, level, level}
	p.SmoothedDaily, p.SmoothedWeekly = level, level
}

// extractFeatures updates the moving averages with level, and returns the features of this minute.
func (p *predictor) extractFeatures(level, previousLevel float64, profiles *profiles, localMinute, horizon int64) features {
	// The time constants are roughly geometric, so that the regression can combine them into any smoothing.
	for i, minutes := range [...]float64{3, 10, 30, 120} {
		p.SmoothedLevels[i] += (level - p.SmoothedLevels[i]) / minutes
	}
	// An unset weekly profile falls back on the daily one, and that on the slowest average.
	readProfiles := func(minute int64) (daily, weekly float64) {
		daily = cycle(profiles.Daily[:]).interpolate(minute, p.SmoothedLevels[3])
		return daily, cycle(profiles.Weekly[:]).interpolate(minute, daily)
	}
	previousDaily, previousWeekly := readProfiles(localMinute - 1)
	daily, weekly := readProfiles(localMinute)
	futureDaily, futureWeekly := readProfiles(localMinute + horizon)
	p.SmoothedDaily += (daily - p.SmoothedDaily) / profileSmoothingMinutes
	p.SmoothedWeekly += (weekly - p.SmoothedWeekly) / profileSmoothingMinutes

	return features{
		// The present slope, and the distance from each moving average.
		float32(level - previousLevel),
		float32(p.SmoothedLevels[0] - level),
		float32(p.SmoothedLevels[1] - level),
		float32(p.SmoothedLevels[2] - level),
		float32(p.SmoothedLevels[3] - level),
		// The usual change over the horizon, and the distance from the usual level.
		float32(futureDaily - daily),
		float32(futureWeekly - weekly),
		float32(daily - level),
		float32(weekly - level),
		// The usual slope and lag, so that the seasonal part of the first group can be subtracted.
		float32(daily - previousDaily),
		float32(weekly - previousWeekly),
		float32(p.SmoothedDaily - daily),
		float32(p.SmoothedWeekly - weekly),
	}
}

// A regression is an exponentially weighted least-squares fit, kept as its normal equations.
type regression struct {
	// Gram is the lower triangle of XᵀX, by rows, and Moments is Xᵀy.
	Gram    [featureCount * (featureCount + 1) / 2]float64
	Moments [featureCount]float64
	Weights [featureCount]float64
}

func (r *regression) addSample(x *features, y, weight float64) {
	row := r.Gram[:]
	for i := range x {
		weighted := weight * float64(x[i])
		r.Moments[i] += weighted * y
		for j, value := range x[:i+1] {
			row[j] += weighted * float64(value)
		}
		row = row[i+1:]
	}
}

func (r *regression) predict(x *features) float64 {
	var sum float64
	for i, value := range x {
		sum += r.Weights[i] * float64(value)
	}
	return sum
}

// fit solves for Weights by Cholesky decomposition, and then decays the samples by one calibration interval.
func (r *regression) fit() {
	var lower [featureCount][featureCount]float64
	var forward [featureCount]float64
	row := r.Gram[:]
	for i := range featureCount {
		for j := range i {
			lower[i][j] = (row[j] - dot(lower[i][:j], lower[j][:j])) / lower[j][j]
		}
		lower[i][i] = math.Sqrt(row[i]*(1+relativeRidge) + absoluteRidge - dot(lower[i][:i], lower[i][:i]))
		forward[i] = (r.Moments[i] - dot(lower[i][:i], forward[:i])) / lower[i][i]
		row = row[i+1:]
	}
	for i := featureCount - 1; i >= 0; i-- {
		sum := forward[i]
		for k := i + 1; k < featureCount; k++ {
			sum -= lower[k][i] * r.Weights[k]
		}
		r.Weights[i] = sum / lower[i][i]
	}

	const decay = 1 - float64(calibrationInterval)/regressionMemoryMinutes
	for i := range r.Gram {
		r.Gram[i] *= decay
	}
	for i := range r.Moments {
		r.Moments[i] *= decay
	}
}

func dot(a, b []float64) float64 {
	var sum float64
	for i := range a {
		sum += a[i] * b[i]
	}
	return sum
}
