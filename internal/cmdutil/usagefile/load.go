package usagefile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
	"github.com/autoscale/autoscale/vpa"
)

// Input is streamed, so these limit only what is in memory at once.
const (
	maxContainers = 1_000_000
	// maxBufferedValues applies to the series that are out of order or have grouped pods.
	maxBufferedValues = 100_000_000
)

const (
	progressInterval = 1_000_000 // values
	maxUnixSeconds   = 4102444799
)

// A File is an input and its reader. Path and Default are the arguments of [cli.Program.Open].
type File struct {
	Path    string
	Default []byte
	Read    ReadFunc
}

// isRereadable is false for standard input and pipes.
func (f File) isRereadable() bool {
	info, err := os.Stat(f.Path)
	return f.Path != "-" && err == nil && info.Mode().IsRegular()
}

type container struct {
	key SeriesKey
	// next followed this container last time, which predicts the next row of a file sorted by time.
	next   *container
	tracks [2]track
}

// A loader validates values and orders them.
type loader struct {
	program *cli.Program
	// untilMillis is the time of -now.
	untilMillis  int64
	isRereadable bool
	lastProgress time.Time

	containers []*container
	byKey      map[SeriesKey]*container
	previous   *container
	pass
}

// A pass is the state of one reading of all files.
type pass struct {
	sink      *asyncSink
	fileNames []string
	// mustRepeat is set if a track turned out to be unordered after some of it was flushed.
	mustRepeat                                         bool
	valueCount, invalidCount, lateCount, bufferedCount int
	firstInvalid                                       Value
}

// Load reads the files into a sink from newSink, and returns that sink. It skips the samples after
// -now. If a series turns out to be unordered, it starts again with a new sink.
func Load[S Sink](program *cli.Program, files []File, newSink func() (S, error)) (sink S, err error) {
	l := &loader{
		program:      program,
		untilMillis:  program.NowOr(time.UnixMilli(math.MaxInt64)).UnixMilli(),
		isRereadable: !slices.ContainsFunc(files, func(file File) bool { return !file.isRereadable() }),
		byKey:        map[SeriesKey]*container{},
		previous:     &container{},
	}
	for {
		sink, err = newSink()
		if err != nil {
			return sink, err
		}
		if err := l.runPass(files, sink); err != nil {
			return sink, err
		}
		if !l.mustRepeat {
			return sink, l.reportSkippedValues()
		}
		program.Notef("some series are not in order of time; reading again to sort them")
		l.isRereadable = false // There is no third pass.
	}
}

func (l *loader) reportSkippedValues() error {
	if first := l.firstInvalid; l.invalidCount > 0 {
		l.program.Notef("values skipped as missing, negative or above 1e14: %d, first the %s of series %q at %.0f",
			l.invalidCount, first.Resource, first.Key.Series, first.Seconds)
	}
	if l.lateCount > 0 {
		l.program.Notef("values skipped as later than -now: %d", l.lateCount)
	}
	if l.valueCount == l.invalidCount+l.lateCount {
		return fmt.Errorf("%s: no usable samples", strings.Join(l.fileNames, " and "))
	}
	return nil
}

func (l *loader) runPass(files []File, sink Sink) (err error) {
	l.pass = pass{sink: startAsyncSink(sink)}
	defer func() { err = cmp.Or(err, l.sink.close()) }()
	for _, c := range l.containers {
		for resource := range c.tracks {
			c.tracks[resource] = track{isBuffered: c.tracks[resource].isBuffered}
		}
	}
	for _, file := range files {
		name, err := l.program.ReadText(file.Path, file.Default, func(text io.Reader) error { return file.Read(text, l.addValue) })
		if err != nil {
			return err
		}
		l.fileNames = append(l.fileNames, name)
	}
	if !l.mustRepeat {
		l.finishAllSeries()
	}
	return nil
}

func (l *loader) addValue(value Value) error {
	l.valueCount++
	if l.valueCount%progressInterval == 0 && time.Since(l.lastProgress) > time.Second {
		l.program.Notef("read %d million values of %d series", l.valueCount/1_000_000, len(l.containers))
		l.lastProgress = time.Now()
	}
	if !(value.Seconds >= 0 && value.Seconds <= maxUnixSeconds) {
		return fmt.Errorf("series %q: time %.15g is not in Unix seconds from 1970 to 2099; for a CSV column of milliseconds, set -time-unit ms",
			value.Key.Series, value.Seconds)
	}
	c, err := l.findOrAddContainer(value.Key)
	if err != nil {
		return err
	}
	p := point{millis: int64(value.Seconds*1000 + 0.5), amount: int64(value.Amount + 0.5)}
	t := &c.tracks[value.Resource]
	switch {
	case !(value.Amount >= 0 && value.Amount <= vpa.MaxAmount):
		if l.invalidCount == 0 {
			l.firstInvalid = value
		}
		l.invalidCount++
	case p.millis > l.untilMillis:
		l.lateCount++
	case !t.isBuffered && t.appendIfOrdered(p):
		if len(t.points) == flushSize {
			points := t.flush()
			if !l.mustRepeat {
				l.sink.send(segment{key: c.key, resource: value.Resource, points: points})
			}
		}
	case t.hasFlushed && !l.isRereadable:
		return fmt.Errorf("series %q: time %.0f is not after the one before; sort by time, or name a file, which can be read twice", value.Key.Series, value.Seconds)
	case l.bufferedCount == maxBufferedValues:
		return fmt.Errorf("more than the limit of %d million values are in unsorted or grouped series: sort the file by time, and set -group-by pod", maxBufferedValues/1_000_000)
	default:
		l.bufferedCount++
		l.mustRepeat = l.mustRepeat || t.hasFlushed
		t.isBuffered = true
		if !l.mustRepeat {
			t.points = append(t.points, p)
		}
	}
	return nil
}

func (l *loader) findOrAddContainer(key SeriesKey) (*container, error) {
	previous := l.previous
	if previous.key == key && key.Series != "" {
		return previous, nil
	}
	if previous.next == nil || previous.next.key != key {
		previous.next = l.byKey[key]
	}
	if previous.next == nil {
		added, err := l.addContainer(key)
		if err != nil {
			return nil, err
		}
		previous.next = added
	}
	l.previous = previous.next
	return l.previous, nil
}

func (l *loader) addContainer(key SeriesKey) (*container, error) {
	switch {
	case key.Series == "":
		return nil, errors.New("the series has no name")
	case !utf8.ValidString(key.Series):
		return nil, fmt.Errorf("series %q is not UTF-8: save the file as UTF-8", key.Series)
	case len(l.containers) == maxContainers:
		return nil, fmt.Errorf("series %q: more than the limit of %d series", key.Series, maxContainers)
	}
	c := &container{key: SeriesKey{strings.Clone(key.Series), strings.Clone(key.Pod)}}
	// The pods of a workload are merged by time at the end.
	for resource := range c.tracks {
		c.tracks[resource].isBuffered = key.Pod != ""
	}
	l.containers = append(l.containers, c)
	l.byKey[c.key] = c
	return c, nil
}

func (l *loader) finishAllSeries() {
	slices.SortFunc(l.containers, func(a, b *container) int {
		return cmp.Or(strings.Compare(a.key.Series, b.key.Series), strings.Compare(a.key.Pod, b.key.Pod))
	})
	for remaining := l.containers; len(remaining) > 0; {
		series := remaining[0].key.Series
		count := 1
		for count < len(remaining) && remaining[count].key.Series == series {
			count++
		}
		for _, resource := range allResources {
			l.flushInTimeOrder(remaining[:count], resource)
		}
		final := segment{key: SeriesKey{Series: series}, isFinal: true, podCount: count}
		if remaining[0].key.Pod == "" {
			final.podCount--
		}
		l.sink.send(final)
		remaining = remaining[count:]
	}
}

// flushInTimeOrder merges the remaining points of the containers of one series.
func (l *loader) flushInTimeOrder(containers []*container, resource vpa.Resource) {
	if len(containers) == 1 {
		l.sink.send(segment{key: containers[0].key, resource: resource, points: containers[0].tracks[resource].flush()})
		return
	}
	type reference struct {
		millis                     int64
		containerIndex, pointIndex int32
	}
	var references []reference
	points := make([][]point, len(containers))
	for i, c := range containers {
		points[i] = c.tracks[resource].flush()
		for j, p := range points[i] {
			references = append(references, reference{p.millis, int32(i), int32(j)})
		}
	}
	slices.SortFunc(references, func(a, b reference) int {
		return cmp.Or(cmp.Compare(a.millis, b.millis), cmp.Compare(a.containerIndex, b.containerIndex))
	})
	for _, r := range references {
		l.sink.send(segment{key: containers[r.containerIndex].key, resource: resource, points: points[r.containerIndex][r.pointIndex:][:1]})
	}
}
