package csvfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// maxTitleBytes is how much text may precede the header.
const maxTitleBytes = 64 << 10

var (
	// ErrJSON means that the file is JSON, not CSV.
	ErrJSON = errors.New("this is JSON")
	// ErrAmbiguousTime means that two columns could hold the time.
	ErrAmbiguousTime = errors.New("put it in one column, and name that " + Time)
)

// A Header is a line that may be the header of a file.
type Header struct {
	// Line is the line number, from 1.
	Line int
	// Headings holds the fields as written, and Names the same after [NormalizeName].
	Headings, Names []string
}

// A Selection lists the columns to read.
type Selection struct {
	// Indexes holds, for each column number of a [Row], the index of its heading.
	Indexes []int
	// TimeUnit is the unit of the numbers that [Row.Seconds] reads.
	TimeUnit TimeUnit
}

// A Selector returns the columns to read, or an error if the line is not a usable header. If no line is
// one, the first error with the most Indexes is reported, so those should be the columns that were found.
type Selector func(*Header) (Selection, error)

// NormalizeName returns a heading in lower case, with underscores between its words.
func NormalizeName(heading string) string {
	isDelimiter := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("-_()[]@\ufeff", r) }
	return strings.Join(strings.FieldsFunc(strings.ToLower(heading), isDelimiter), "_")
}

// Find returns the index of the column with a normalized name, or -1. It is an error if there are two.
func (h *Header) Find(name string) (int, error) {
	index := slices.Index(h.Names, name)
	if index >= 0 && slices.Contains(h.Names[index+1:], name) {
		return index, fmt.Errorf("line %d: the header has %s twice", h.Line, name)
	}
	return index, nil
}

// FindTime is [Header.Find] for the [Time] column under any of its names. It also returns the unit that the name states.
func (h *Header) FindTime() (int, TimeUnit, error) {
	name, unit, otherName := findTimeColumn(h.Names)
	index, err := h.Find(name)
	if err == nil && otherName != "" {
		other := h.Headings[slices.Index(h.Names, otherName)]
		err = fmt.Errorf("line %d: both %q and %q could hold the time: %w", h.Line, h.Headings[index], other, ErrAmbiguousTime)
	}
	return index, unit, err
}

// selectNamedColumns returns a selector that requires each of the columns.
func selectNamedColumns(columns []string) Selector {
	return func(header *Header) (selection Selection, err error) {
		var missing []string
		for _, column := range columns {
			index, findErr := header.Find(column)
			if column == Time {
				index, selection.TimeUnit, findErr = header.FindTime()
			}
			if err == nil {
				err = findErr
			}
			if index < 0 {
				missing = append(missing, column)
			} else {
				selection.Indexes = append(selection.Indexes, index)
			}
		}
		if missing != nil {
			err = fmt.Errorf("the header lacks %s: expected the columns %s", strings.Join(missing, ", "), strings.Join(columns, ","))
		}
		return selection, err
	}
}

// A layout is what is known of a file's format.
type layout struct {
	header    Header
	separator byte
	// indexes holds the field index of each selected column, and maxIndex the highest of them.
	indexes  []int
	maxIndex int
	times    timeParser
	notation notation
}

// findHeader skips any title. It returns the layout, and the offset of the first row in head.
func findHeader(head []byte, selectColumns Selector) (_ *layout, offset int, err error) {
	if bytes.HasPrefix(head, []byte("\x1f\x8b")) {
		return nil, 0, errors.New("this is gzipped: end the file's name in .gz, or pipe it through gunzip")
	}
	_, closestErr := selectColumns(&Header{})
	closestCount, lineNumber := 0, 0
	for line := range bytes.Lines(head) {
		if offset > maxTitleBytes {
			break
		}
		if len(line) > maxRowMiB<<20 {
			return nil, 0, fmt.Errorf("line %d is larger than the limit of %d MiB", lineNumber+1, maxRowMiB)
		}
		lineNumber++
		offset += len(line)
		for _, separator := range []byte(",;\t|") {
			header := parseHeader(line, lineNumber, separator)
			selection, err := selectColumns(&header)
			if err == nil {
				times := timeParser{unit: selection.TimeUnit}
				return &layout{header: header, separator: separator, indexes: selection.Indexes, maxIndex: slices.Max(selection.Indexes), times: times}, offset, nil
			}
			if len(selection.Indexes) > closestCount {
				closestErr, closestCount = err, len(selection.Indexes)
			}
		}
	}
	return nil, 0, closestErr
}

func parseHeader(line []byte, lineNumber int, separator byte) Header {
	reader := newCSVReader(bytes.NewReader(line), separator)
	// Cloud Monitoring writes quotation marks inside unquoted headings.
	reader.LazyQuotes = true
	fields, _ := reader.Read() // A title need not be CSV.
	header := Header{Line: lineNumber}
	for _, field := range fields {
		header.Headings = append(header.Headings, strings.TrimSpace(field))
		header.Names = append(header.Names, NormalizeName(field))
	}
	return header
}

func (r *Row) isHeader() bool {
	for column, index := range r.layout.indexes {
		if NormalizeName(r.Text(column)) != r.layout.header.Names[index] {
			return false
		}
	}
	return true
}
