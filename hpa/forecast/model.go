package forecast

import "math"

const (
	minutesPerDay  = 24 * 60
	minutesPerWeek = 7 * minutesPerDay

	// recordCount covers the longest horizon and the longest window. It is a power of two.
	recordCount = 64
	// maxInterpolatedMinutes is the longest gap between loads that is filled in.
	maxInterpolatedMinutes = 30
	// calibrationInterval is the number of minutes between refits of the regression and the policies.
	calibrationInterval = 15

	// recentErrorMinutes is the time constant of the recent error: long enough to
	// average noise, and short enough to follow a volatile period.
	recentErrorMinutes = 60
	// outlierThreshold is the multiple of the mean error above which an error gets a
	// Huber weight, so that one spike does not distort the regression.
	outlierThreshold = 3
	// minErrorScale is the lowest error scale, as a fraction of the mean level. Without
	// it, no multiple would add headroom to a load that has been constant.
	minErrorScale = 0.002
	// maxPeakMultiple limits capacity to this multiple of the highest load on record, so
	// that one unprecedented surge cannot justify unbounded headroom.
	maxPeakMultiple = 3
	// maxRecordedGrowth limits a recorded load to this multiple of the highest on record. One wrong
	// reading would otherwise dominate TotalLoad and the profiles for months. A real surge is
	// learned within a few minutes, and the present load sets the count until then.
	maxRecordedGrowth = 4
)

// A model is everything that is learned about one workload. A level is the square root
// of a load: the noise of a request count is then about equal at all loads.
//
// It has a fixed size, and its fields are exported for encoding/binary. Changing them
// changes the saved format.
type model struct {
	// Minute is the Unix minute of the latest record, and Age the number of minutes
	// that were recorded with this Horizon.
	Minute, Age, Horizon int64

	Profiles  profiles
	Predictor predictor
	Records   [recordCount]record

	// MeanLevel and MeanError average the level and the absolute prediction error over a week.
	MeanLevel, MeanError, RecentError float64

	// PeakLoad, TotalLoad and the Calibrations decay over calibrationMemoryMinutes.
	PeakLoad, TotalLoad float64
	Calibrations        [policyCount]calibration
	SelectedPolicy      uint8
}

// A record holds one minute's load, and the inputs of the policies in that minute.
type record struct {
	Level float32
	// AbsoluteError is that of the prediction for this minute.
	AbsoluteError float32
	// Prediction is the level expected one horizon later, computed from Features.
	Prediction float32
	Features   features

	Peaks         [windowCount]float32
	Scales        [scaleCount]float32
	CapacityLimit float32
}

func (m *model) recordAt(minute int64) *record { return &m.Records[minute&(recordCount-1)] }

// observe advances the model to minute, unless it is already there.
func (m *model) observe(f *Forecaster, minute, zoneOffset int64, load float64) {
	if m.Horizon != f.horizon {
		// Only the profiles are independent of the horizon.
		*m = model{Horizon: f.horizon, Profiles: m.Profiles}
	}
	if m.Age > 0 {
		load = min(load, maxRecordedGrowth*max(m.PeakLoad, f.podCapacity))
	}
	elapsed := minute - m.Minute
	switch {
	case m.Age == 0 || elapsed < -1 || elapsed > maxInterpolatedMinutes:
		m.resetRecords(minute-1, math.Sqrt(load))
	case elapsed <= 0: // -1 is clock jitter at the boundary of a minute
		return
	}

	previous, previousMinute := *m.recordAt(m.Minute), m.Minute
	previousLoad := square(float64(previous.Level))
	for m.Minute < minute-1 {
		fraction := float64(m.Minute+1-previousMinute) / float64(elapsed)
		m.step(f, zoneOffset, previousLoad+fraction*(load-previousLoad))
		// No decision was made in this minute, so the policies keep their earlier outputs.
		skipped := m.recordAt(m.Minute)
		skipped.Peaks, skipped.Scales, skipped.CapacityLimit = previous.Peaks, previous.Scales, previous.CapacityLimit
	}
	m.step(f, zoneOffset, load)
}

// resetRecords replaces the recent past with a constant level that ends at minute.
func (m *model) resetRecords(minute int64, level float64) {
	constant := record{Level: float32(level), Prediction: float32(level), CapacityLimit: float32(maxPeakMultiple * square(level))}
	for i := range constant.Peaks {
		constant.Peaks[i] = float32(level)
	}
	for i := range m.Records {
		m.Records[i] = constant
	}
	m.Minute = minute
	m.Predictor.resetLevels(level)
}

// step records the load of the next minute.
func (m *model) step(f *Forecaster, zoneOffset int64, load float64) {
	m.Minute++
	m.Age++
	level, localMinute := math.Sqrt(load), m.Minute+zoneOffset
	m.learnFromError(level)
	m.simulatePolicies(f, load)

	m.TotalLoad += load
	m.PeakLoad = max(m.PeakLoad, load)
	m.MeanLevel += (level - m.MeanLevel) / float64(min(m.Age, minutesPerWeek))

	previous, current := m.recordAt(m.Minute-1), m.recordAt(m.Minute)
	current.Level = float32(level)
	m.updateProfiles(localMinute)
	current.Features = m.Predictor.extractFeatures(level, float64(previous.Level), &m.Profiles, localMinute, m.Horizon)
	current.Prediction = float32(max(0, level+m.Predictor.Regression.predict(&current.Features)))
	m.setPolicyInputs(current, localMinute)

	if m.Age%calibrationInterval == 0 {
		m.Predictor.Regression.fit()
		m.selectPolicy(f.maxUnserved)
	}
}

// learnFromError compares level with the prediction that was made for this minute.
func (m *model) learnFromError(level float64) {
	origin := m.recordAt(m.Minute - m.Horizon)
	absoluteError := math.Abs(level - float64(origin.Prediction))
	weight := 1.0
	if threshold := outlierThreshold * m.MeanError; absoluteError > threshold && threshold > 0 {
		weight = threshold / absoluteError
	}
	m.Predictor.Regression.addSample(&origin.Features, level-float64(origin.Level), weight)
	m.RecentError += (absoluteError - m.RecentError) / float64(min(m.Age, recentErrorMinutes))
	m.MeanError += (absoluteError - m.MeanError) / float64(min(m.Age, minutesPerWeek))
	m.recordAt(m.Minute).AbsoluteError = float32(absoluteError)
}

// setPolicyInputs fills in the peaks, the error scales and the capacity limit of current.
func (m *model) setPolicyInputs(current *record, localMinute int64) {
	for w := range windowCount {
		var peak float32
		for age := range w.minutes(m.Horizon) {
			r := m.recordAt(m.Minute - age)
			value := r.Level
			if w.isPredicted() {
				value = r.Prediction
			}
			if value > peak { // max is slower, as it handles NaN
				peak = value
			}
		}
		current.Peaks[w] = peak
	}

	floor := minErrorScale * m.MeanLevel
	meanError := max(floor, m.MeanError)
	current.Scales = [scaleCount]float32{
		constantScale:  float32(meanError),
		recentScale:    float32(max(floor, (m.RecentError+m.MeanError)/2)),
		timeOfDayScale: float32(max(floor, (m.RecentError+m.Profiles.getPeakError(localMinute, m.Horizon, m.MeanError))/2)),
	}
	if m.MeanLevel > 0 {
		current.Scales[proportionalScale] = float32(meanError / m.MeanLevel)
	}
	current.CapacityLimit = float32(maxPeakMultiple * m.PeakLoad)
}
