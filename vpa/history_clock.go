package vpa

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"
)

// A History has no clock, and weights grow exponentially with time, so one sample with a wrong date
// could outweigh all others. A sample that is dated far after its container's latest is therefore
// counted only once its time is confirmed.
const (
	// maxTimeJump is how far ahead a sample is trusted. It lets daily jobs through, and with the
	// default half-life it at most quadruples a sample's weight.
	maxTimeJump = int64(2 * day)
	// confirmationPeriod is how long samples must continue at the new time, with none at the old.
	// It spans several polls, so the pods of one node with a wrong clock do not confirm each other.
	confirmationPeriod = int64(10 * time.Minute)
	// maxUnconfirmedSamples bounds memory. That many samples in a row also confirm their time.
	maxUnconfirmedSamples = 1024
)

// A record is a sample of one resource, or an OOM.
type record struct {
	pod      string
	at       int64
	resource Resource
	// amount is the usage or, for an OOM, the size that is known to have failed.
	amount int64
	isOOM  bool
}

type unconfirmedSamples struct {
	// records is in order of time, and not empty.
	records []record
	// isContradicted is set when the container's history advances at its old time.
	isContradicted bool
}

// addRecord counts a record, or holds it back until its time is confirmed.
func (h *History) addRecord(w *workloadHistory, u *Usage, rec *record) error {
	previousLatest := u.latest
	switch jump := rec.at - u.latest; {
	case u.latest == unsetTime:
	case jump > maxTimeJump:
		return h.holdRecord(w, u, rec)
	case jump < -maxTimeJump && !rec.isOOM && u.hasSingleRecord(): // A pod status may hold a very old OOM.
		if err := h.retractSingleRecord(u); err != nil {
			return err
		}
		return h.countRecord(w, u, rec)
	}
	err := h.countRecord(w, u, rec)
	if u.unconfirmed == nil || u.latest == previousLatest {
		return err
	}
	u.unconfirmed.isContradicted = true
	return cmp.Or(h.confirmRecords(w, u, u.latest+maxTimeJump), err)
}

func (h *History) countRecord(w *workloadHistory, u *Usage, rec *record) error {
	switch {
	case rec.isOOM:
		return h.addOOM(w, u, rec)
	case rec.resource == CPU:
		return u.addCPU(u.findOrAddPod(rec.pod), rec.at, rec.amount)
	}
	return h.addMemory(w, u, u.findOrAddPod(rec.pod), rec.at, rec.amount)
}

func (h *History) holdRecord(w *workloadHistory, u *Usage, rec *record) error {
	if u.unconfirmed == nil || u.unconfirmed.isContradicted {
		u.unconfirmed = &unconfirmedSamples{}
	}
	records := u.unconfirmed.records
	if slices.Contains(records, *rec) {
		return ErrStale
	}
	index := len(records)
	for index > 0 && records[index-1].at > rec.at {
		index--
	}
	records = slices.Insert(records, index, *rec)
	u.unconfirmed.records = records
	if len(records) >= maxUnconfirmedSamples {
		return h.confirmRecords(w, u, rec.at)
	}
	if rec.at-records[0].at < confirmationPeriod {
		return nil
	}
	// The earliest record is confirmed. The others are too, unless they are a further jump ahead.
	return h.confirmRecords(w, u, records[0].at+maxTimeJump)
}

// confirmRecords counts the unconfirmed records up to the time limit.
func (h *History) confirmRecords(w *workloadHistory, u *Usage, limit int64) error {
	for u.unconfirmed != nil && u.unconfirmed.records[0].at <= limit {
		records := u.unconfirmed.records
		u.unconfirmed.records = records[1:]
		if len(records) == 1 {
			u.unconfirmed = nil
		}
		if err := h.countRecord(w, u, &records[0]); err != nil && !errors.Is(err, ErrStale) {
			return err
		}
	}
	return nil
}

// hasSingleRecord reports whether all that is counted is one pod's OOM, or its usage at one time.
func (u *Usage) hasSingleRecord() bool {
	if len(u.pods) != 1 || u.unconfirmed != nil {
		return false
	}
	pod := &u.pods[0]
	if pod.lastOOM != unsetTime {
		return len(u.ooms) == 1 && u.recent.first == pod.lastOOM && u.counts[CPU].count+u.counts[Memory].count == 0
	}
	for r, samples := range u.counts {
		isEmpty := samples.count == 0 && u.histograms[r].Empty()
		if !isEmpty && (samples.count != 1 || pod.ranges[r].first != u.latest) {
			return false
		}
	}
	return true
}

// retractSingleRecord makes a container's only record unconfirmed, since a first record can have a
// wrong date too.
func (h *History) retractSingleRecord(u *Usage) error {
	pod := &u.pods[0]
	var records []record
	for r, amount := range [...]int64{CPU: pod.plateau.level, Memory: pod.peak} {
		if u.counts[r].count > 0 {
			records = append(records, record{pod: pod.name, at: u.latest, resource: Resource(r), amount: amount})
		}
	}
	for _, oom := range u.ooms {
		records = append(records, record{pod: pod.name, at: oom.at, resource: Memory, amount: oom.failed, isOOM: true})
	}
	err := h.resetUsage(u, u.name)
	if len(records) > 0 {
		u.unconfirmed = &unconfirmedSamples{records: records}
	}
	return err
}

// resolveUnconfirmed counts the unconfirmed records that the caller's clock confirms, and drops the rest.
func (h *History) resolveUnconfirmed(w *workloadHistory, u *Usage, now time.Time) {
	limit := int64(math.MaxInt64)
	if now.Unix() < maxUnixSeconds {
		limit = max(now.Unix(), 0)*int64(time.Second) + maxTimeJump
	}
	// Records were validated when they were added, so the histograms accept them.
	_ = h.confirmRecords(w, u, limit)
	u.unconfirmed = nil
}
