package vpa

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"time"
)

// The structs that every container and pod has are packed into one JSON string each: the base64 of
// their fields as little-endian 64-bit words, in the order of their visitFields method. That is
// exact, and takes half the time of JSON objects.

const (
	wordBytes = 8
	// packedZeroTime stands for the zero time. Other times are Unix nanoseconds.
	packedZeroTime = math.MinInt64
	// typicalPackedBytes is an initial capacity that fits all but wide histograms.
	typicalPackedBytes = 320
)

var errPackedLength = errors.New("packed fields have the wrong length")

// A wordCodec appends fields to data or, if isDecoding, consumes them from it. So one list of fields
// serves both directions.
type wordCodec struct {
	data        []byte
	isDecoding  bool
	isTruncated bool
}

func (c *wordCodec) visitInts(fields ...*int64) {
	for _, field := range fields {
		switch {
		case !c.isDecoding:
			c.data = binary.LittleEndian.AppendUint64(c.data, uint64(*field))
		case len(c.data) < wordBytes:
			c.isTruncated = true
		default:
			*field, c.data = int64(binary.LittleEndian.Uint64(c.data)), c.data[wordBytes:]
		}
	}
}

func (c *wordCodec) visitFloat(field *float64) {
	bits := int64(math.Float64bits(*field))
	c.visitInts(&bits)
	*field = math.Float64frombits(uint64(bits))
}

func (c *wordCodec) visitTimes(fields ...*time.Time) {
	for _, field := range fields {
		nanos := int64(packedZeroTime)
		if !field.IsZero() {
			nanos = field.UnixNano()
		}
		c.visitInts(&nanos)
		if c.isDecoding && nanos != packedZeroTime {
			*field = time.Unix(0, nanos).UTC()
		}
	}
}

// visitFields puts the weights last, so that their number needs no field.
func (s *savedResource) visitFields(c *wordCodec) {
	snapshot := &s.Histogram
	version, halfLife, firstBucket := int64(snapshot.Version), int64(snapshot.HalfLife), int64(snapshot.First)
	c.visitInts(&s.Samples, &version, &halfLife, &firstBucket)
	c.visitTimes(&s.Times.First, &s.Times.Last, &snapshot.Reference)
	c.visitFloat(&snapshot.Total)
	if c.isDecoding {
		snapshot.Version, snapshot.HalfLife, snapshot.First = int(version), time.Duration(halfLife), int(firstBucket)
		snapshot.Weights = make([]float64, len(c.data)/wordBytes)
	}
	for i := range snapshot.Weights {
		c.visitFloat(&snapshot.Weights[i])
	}
}

func (s *savedRecent) visitFields(c *wordCodec) {
	c.visitTimes(&s.Latest, &s.FirstMemory)
	c.visitInts(&s.Today)
	c.visitFloat(&s.MeanSum)
	c.visitFloat(&s.MeanWeight)
	for i, peak := range s.DailyPeaks {
		widened := float64(peak)
		c.visitFloat(&widened)
		s.DailyPeaks[i] = float32(widened)
	}
	for _, m := range [...]*rollingMax{&s.HighestMemory, &s.HighestCPU, &s.SustainedCPU} {
		c.visitInts(&m.period, &m.current, &m.previous)
	}
}

func (s *savedPodState) visitFields(c *wordCodec) {
	c.visitTimes(&s.CPU.First, &s.CPU.Last, &s.Memory.First, &s.Memory.Last, &s.LastOOM, &s.Window.End, &s.PlateauStart)
	c.visitInts(&s.Window.Counted, &s.Peak, &s.PlateauLevel)
}

// AppendText implements [encoding.TextAppender].
func (s *savedResource) AppendText(text []byte) ([]byte, error) {
	return pack(text, s.visitFields), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *savedResource) UnmarshalText(text []byte) error { return unpack(text, s.visitFields) }

// AppendText implements [encoding.TextAppender].
func (s *savedRecent) AppendText(text []byte) ([]byte, error) { return pack(text, s.visitFields), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *savedRecent) UnmarshalText(text []byte) error { return unpack(text, s.visitFields) }

// AppendText implements [encoding.TextAppender].
func (s *savedPodState) AppendText(text []byte) ([]byte, error) {
	return pack(text, s.visitFields), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *savedPodState) UnmarshalText(text []byte) error { return unpack(text, s.visitFields) }

func pack(text []byte, visitFields func(*wordCodec)) []byte {
	codec := wordCodec{data: make([]byte, 0, typicalPackedBytes)}
	visitFields(&codec)
	return base64.StdEncoding.AppendEncode(text, codec.data)
}

func unpack(text []byte, visitFields func(*wordCodec)) error {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return err
	}
	codec := wordCodec{data: data, isDecoding: true}
	visitFields(&codec)
	if codec.isTruncated || len(codec.data) > 0 {
		return errPackedLength
	}
	return nil
}
