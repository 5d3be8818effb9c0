package usagefile

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/autoscale/autoscale/internal/cmdutil/csvfile"
	"github.com/autoscale/autoscale/vpa"
)

const (
	expectedResponse = "expected a response of /api/v1/query_range"
	// maxResponseSeriesMiB allows a series of about two million points.
	maxResponseSeriesMiB = 64
)

// A responseReader reads a range query's response one series at a time. After an error its methods do nothing.
type responseReader struct {
	decoder   *jsontext.Decoder
	limited   *csvfile.RecordLimitReader
	err       error
	hasResult bool

	format   *Format
	resource vpa.Resource
	handle   func(Value) error
	// metric and pairs belong to the current series, and may come in either order.
	metric map[string]string
	pairs  [][2]float64
}

// NewResponseReader returns a reader of a saved Prometheus range query of one resource. Values are in
// cores or bytes, unless the resource's unit flag is set.
func (f *Format) NewResponseReader(resource vpa.Resource) ReadFunc {
	return func(text io.Reader, handle func(Value) error) error {
		limited := &csvfile.RecordLimitReader{Source: text, RecordName: "a series", MaxMiB: maxResponseSeriesMiB}
		reader := &responseReader{
			decoder: jsontext.NewDecoder(limited), limited: limited,
			format: f, resource: resource, handle: handle, metric: map[string]string{},
		}
		return reader.readResponse()
	}
}

func (r *responseReader) readResponse() error {
	r.readObject(func(key string) {
		switch key {
		case "data":
			r.readObject(r.readDataMember)
		case "error":
			message := r.readToken('"').String()
			r.err = cmp.Or(r.err, fmt.Errorf("the query failed: %q", message))
		default:
			r.skipValue()
		}
	})
	_, isSyntaxError := errors.AsType[*jsontext.SyntacticError](r.err)
	switch {
	case errors.Is(r.err, io.EOF):
		return fmt.Errorf("%w: %s", io.ErrUnexpectedEOF, expectedResponse)
	case isSyntaxError:
		return fmt.Errorf("%s, in valid JSON: %w", expectedResponse, r.err)
	case r.err != nil:
		return r.err
	case !r.hasResult:
		return errors.New("no data.result: " + expectedResponse)
	}
	if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.Join(errors.New("data follows the response: expected one response in a file"), err)
	}
	return nil
}

func (r *responseReader) readToken(kind jsontext.Kind) (token jsontext.Token) {
	if r.err != nil {
		return token
	}
	token, r.err = r.decoder.ReadToken()
	if r.err == nil && token.Kind() != kind {
		r.err = fmt.Errorf("%s: found %v at %q, not %v", expectedResponse, token.Kind(), r.decoder.StackPointer(), kind)
	}
	return token
}

func (r *responseReader) skipValue() {
	if r.err == nil {
		r.err = r.decoder.SkipValue()
	}
}

// readSequence calls readElement for each element of an array, or each member of an object.
func (r *responseReader) readSequence(start, end jsontext.Kind, readElement func()) {
	r.readToken(start)
	for r.err == nil && r.decoder.PeekKind() != end {
		readElement()
	}
	r.readToken(end)
}

func (r *responseReader) readObject(readValue func(key string)) {
	r.readSequence('{', '}', func() { readValue(r.readToken('"').String()) })
}

func (r *responseReader) readDataMember(key string) {
	if key != "result" {
		r.skipValue()
		return
	}
	r.hasResult = true
	r.readSequence('[', ']', r.readSeries)
}

func (r *responseReader) readSeries() {
	r.limited.StartRecord()
	clear(r.metric)
	r.pairs = r.pairs[:0]
	isRange := false
	r.readObject(func(key string) {
		switch key {
		case "metric":
			r.readObject(func(label string) { r.metric[label] = r.readToken('"').String() })
		case "values":
			isRange = true
			r.readSequence('[', ']', r.readPair)
		default:
			r.skipValue()
		}
	})
	key := r.makeKey()
	if r.err == nil && !isRange {
		r.err = fmt.Errorf("series %q has no values: expected a range query, not an instant query", key.Series)
	}
	scale := cmp.Or(r.format.scales[r.resource], baseScales[r.resource])
	for i := 0; i < len(r.pairs) && r.err == nil; i++ {
		r.err = r.handle(Value{key, r.resource, r.pairs[i][0], r.pairs[i][1] * scale})
	}
}

// readPair accepts numbers with or without quotes. Prometheus quotes the value, which may be NaN.
func (r *responseReader) readPair() {
	var pair [2]float64
	var parseErr error
	count := 0
	r.readSequence('[', ']', func() {
		var text jsontext.Value
		text, r.err = r.decoder.ReadValue()
		if count < len(pair) && parseErr == nil {
			pair[count], parseErr = strconv.ParseFloat(string(bytes.Trim(text, `"`)), 64)
		}
		count++
	})
	if r.err == nil && (count != len(pair) || parseErr != nil) {
		r.err = fmt.Errorf("series %q: values[%d] is not a time and a value", r.makeKey().Series, len(r.pairs))
	}
	r.pairs = append(r.pairs, pair)
}

// makeKey uses the labels that the CPU and memory queries share, or all labels if those are absent.
func (r *responseReader) makeKey() SeriesKey {
	var known labels
	for label := labelCluster; label < labelCount; label++ {
		known[label] = r.metric[labelNames[label][0]]
	}
	byWorkload := r.format.Grouping == GroupByWorkload
	if known[labelPod] != "" && (known[labelContainer] != "" || byWorkload) {
		if r.format.Grouping == GroupByDefault && known.makeKey(true).Series != known.makeKey(false).Series {
			r.format.note("each pod has its own series; -group-by workload combines the pods of a workload")
		}
		return known.makeKey(byWorkload)
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(r.metric)) {
		if name != "__name__" {
			pairs = append(pairs, name+"="+r.metric[name])
		}
	}
	return SeriesKey{Series: "{" + strings.Join(pairs, ",") + "}"}
}
