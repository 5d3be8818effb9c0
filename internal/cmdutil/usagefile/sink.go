package usagefile

import (
	"time"

	"github.com/autoscale/autoscale/vpa"
)

// A Sink receives usage. Its methods are not called concurrently.
type Sink interface {
	// Add receives each resource of a series in order of time, across the series' pods.
	Add(key SeriesKey, resource vpa.Resource, at time.Time, amount int64) error
	// Finish follows a series' last sample. Series finish in order of name. podCount is 0 unless pods are grouped.
	Finish(series string, podCount int) error
}

// These sizes make the cost of the channel negligible.
const queueLength, batchSize = 16, 512

// A segment holds the next points of a container or, if isFinal, marks the end of a series.
type segment struct {
	key      SeriesKey
	resource vpa.Resource
	points   []point
	isFinal  bool
	podCount int
}

// An asyncSink calls a sink on its own goroutine, while the next rows are parsed.
type asyncSink struct {
	batch []segment
	queue chan []segment
	done  chan error
}

func startAsyncSink(sink Sink) *asyncSink {
	queue, done := make(chan []segment, queueLength), make(chan error)
	go func() {
		var err error
		for batch := range queue {
			for i := 0; i < len(batch) && err == nil; i++ {
				err = batch[i].writeTo(sink)
			}
		}
		done <- err
	}()
	return &asyncSink{queue: queue, done: done}
}

func (s *asyncSink) send(next segment) {
	s.batch = append(s.batch, next)
	if len(s.batch) == batchSize {
		s.queue <- s.batch
		s.batch = make([]segment, 0, batchSize)
	}
}

// close waits for the goroutine, and returns the sink's first error.
func (s *asyncSink) close() error {
	s.queue <- s.batch
	close(s.queue)
	return <-s.done
}

func (s *segment) writeTo(sink Sink) error {
	if s.isFinal {
		return sink.Finish(s.key.Series, s.podCount)
	}
	for _, p := range s.points {
		if err := sink.Add(s.key, s.resource, time.UnixMilli(p.millis), p.amount); err != nil {
			return err
		}
	}
	return nil
}
