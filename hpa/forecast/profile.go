package forecast

const (
	slotMinutes = 5
	// profileDelay is the number of minutes by which a slot's update follows its end. Features
	// interpolate between the slots around the present, which must not yet include today's load.
	profileDelay = 2 * slotMinutes

	// Each new cycle gets this weight in a profile. A weekly slot is visited seldom, so it
	// must adapt in fewer visits. Errors are noisier than levels, so they need more.
	dailyWeight      = 0.2
	weeklyWeight     = 0.3
	dailyErrorWeight = 0.1

	// minSlotValue distinguishes a slot whose mean is zero from one that is unset.
	minSlotValue = 1e-15
)

// profiles holds the mean level by time of day and by time of week, and the mean absolute
// prediction error by time of day.
type profiles struct {
	// Age is the number of minutes recorded.
	Age        int64
	Daily      [minutesPerDay / slotMinutes]float32
	Weekly     [minutesPerWeek / slotMinutes]float32
	DailyError [minutesPerDay / slotMinutes]float32
}

// A cycle is the slots of one profile. A slot of zero is unset.
type cycle []float32

// interpolate returns the value at localMinute, or fallback if an adjacent slot is unset.
func (c cycle) interpolate(localMinute int64, fallback float64) float64 {
	// A slot's value belongs to its middle minute. Adding a week keeps the operand positive.
	position := uint64(localMinute + minutesPerWeek - slotMinutes/2)
	index := position / slotMinutes % uint64(len(c))
	before, after := c[index], c[0]
	if index+1 < uint64(len(c)) {
		after = c[index+1]
	}
	if before == 0 || after == 0 {
		return fallback
	}
	return float64(before) + float64(after-before)*float64(position%slotMinutes)/slotMinutes
}

// update moves the slot of localMinute toward value. The first cycles get equal weights.
func (c cycle) update(localMinute, age int64, value, minWeight float64) {
	slot := &c[uint64(localMinute+minutesPerWeek)/slotMinutes%uint64(len(c))]
	weight := max(minWeight, 1/float64(1+age/int64(len(c)*slotMinutes)))
	if *slot == 0 {
		weight = 1
	}
	*slot = float32(max(minSlotValue, float64(*slot)+weight*(value-float64(*slot))))
}

// updateProfiles adds the slot that ended profileDelay minutes ago, if one did.
func (m *model) updateProfiles(localMinute int64) {
	p := &m.Profiles
	p.Age++
	slotEnd := localMinute - profileDelay
	if (slotEnd+1)%slotMinutes != 0 || p.Age < profileDelay+slotMinutes {
		return
	}
	var meanLevel, meanError float64
	for i := range int64(slotMinutes) {
		r := m.recordAt(m.Minute - profileDelay - i)
		meanLevel += float64(r.Level) / slotMinutes
		meanError += float64(r.AbsoluteError) / slotMinutes
	}
	cycle(p.Daily[:]).update(slotEnd, p.Age, meanLevel, dailyWeight)
	cycle(p.Weekly[:]).update(slotEnd, p.Age, meanLevel, weeklyWeight)
	cycle(p.DailyError[:]).update(slotEnd, p.Age, meanError, dailyErrorWeight)
}

// getPeakError returns the highest usual error from localMinute until one slot past the horizon.
func (p *profiles) getPeakError(localMinute, horizon int64, fallback float64) float64 {
	errors, end := cycle(p.DailyError[:]), localMinute+horizon+slotMinutes-1
	peak := max(errors.interpolate(localMinute, fallback), errors.interpolate(end, fallback))
	// Between the ends, a piecewise linear function peaks at the middle of a slot.
	firstMiddle := localMinute + slotMinutes - (localMinute+minutesPerWeek-slotMinutes/2)%slotMinutes
	for minute := firstMiddle; minute < end; minute += slotMinutes {
		peak = max(peak, errors.interpolate(minute, fallback))
	}
	return peak
}
