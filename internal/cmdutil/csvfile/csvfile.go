// Package csvfile reads columns from CSV as people and spreadsheets save it: with any usual
// separator, a title above the header, columns in any order or letter case, empty rows, the digit
// groups and decimal commas of a locale, and times as numbers or dates.
package csvfile

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// maxRowMiB stops a row with an unclosed quotation mark from consuming the file.
const maxRowMiB = 1

// A Row is valid until the function that received it returns. Columns are numbered in the order in
// which they were selected.
type Row struct {
	// Line is the line number at which the row starts.
	Line int

	layout *layout
	fields []string
}

// Text returns a field without leading and trailing space.
func (r *Row) Text(column int) string { return strings.TrimSpace(r.fields[r.layout.indexes[column]]) }

// Number returns a field's value, or NaN if it is missing. An error names the column and the text.
func (r *Row) Number(column int) (float64, error) {
	number, err := r.layout.parseNumber(r.Text(column))
	if err != nil {
		return 0, r.Refuse(column, err)
	}
	return number, nil
}

// Quantity is [Row.Number] for a field that may end in a unit, such as 512 MiB, 250m or 12%.
func (r *Row) Quantity(column int) (number float64, unit string, err error) {
	text := r.Text(column)
	if text != "" && (text[len(text)-1] < '0' || text[len(text)-1] > '9') {
		if digits := strings.TrimRightFunc(text, func(c rune) bool { return unicode.IsLetter(c) || c == '%' }); strings.ContainsAny(digits, "0123456789") {
			text, unit = strings.TrimSpace(digits), text[len(digits):]
		}
	}
	number, err = r.layout.parseNumber(text)
	if err != nil {
		return 0, "", r.Refuse(column, err)
	}
	return number, unit, nil
}

// Seconds returns the field of the [Time] column in Unix seconds. A missing value is an error.
func (r *Row) Seconds(column int) (float64, error) {
	seconds, err := r.layout.parseTime(r.Text(column))
	if err != nil {
		return 0, r.Refuse(column, err)
	}
	return seconds, nil
}

// Refuse wraps cause with a field's heading and text.
func (r *Row) Refuse(column int, cause error) error {
	return fmt.Errorf("%s is %.60q: %w", r.layout.header.Headings[r.layout.indexes[column]], r.Text(column), cause)
}

// Read calls handle for each row of UTF-8 text with LF or CRLF line ends. It requires the listed
// columns, whose names are as [NormalizeName] returns them, and ignores the others.
func Read(text io.Reader, columns []string, handle func(*Row) error) error {
	return ReadSelected(text, selectNamedColumns(columns), handle)
}

// ReadSelected is [Read] for columns that depend on the header. The header is the first line that
// selectColumns accepts, and selectColumns is not called after that.
func ReadSelected(text io.Reader, selectColumns Selector, handle func(*Row) error) error {
	// The buffer holds the longest title and a header that is over the limit.
	buffered := bufio.NewReaderSize(text, maxTitleBytes+maxRowMiB<<20+1)
	head, err := buffered.Peek(buffered.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	layout, offset, err := findHeader(head, selectColumns)
	if err != nil && bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) {
		return ErrJSON
	}
	if err != nil {
		return err
	}
	if _, err := buffered.Discard(offset); err != nil {
		return err
	}
	// Blank lines replace the skipped ones, so that the reader's line numbers are those of the file.
	blankLines := strings.NewReader(strings.Repeat("\n", layout.header.Line))
	limited := &RecordLimitReader{Source: io.MultiReader(blankLines, buffered), RecordName: "the next row", MaxMiB: maxRowMiB}
	reader := newCSVReader(limited, layout.separator)
	for row := (&Row{Line: layout.header.Line, layout: layout}); ; limited.StartRecord() {
		row.fields, err = reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("after line %d: %w", row.Line, err)
		}
		row.Line, _ = reader.FieldPos(0)
		if err := row.dispatch(handle); err != nil {
			return fmt.Errorf("line %d: %w", row.Line, err)
		}
	}
}

func newCSVReader(text io.Reader, separator byte) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma = rune(separator)
	reader.FieldsPerRecord = -1
	reader.ReuseRecord = true
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

// dispatch calls handle unless the row is empty or has the wrong number of fields.
func (r *Row) dispatch(handle func(*Row) error) error {
	fieldCount, headingCount := len(r.fields), len(r.layout.header.Headings)
	for fieldCount > 0 && strings.TrimSpace(r.fields[fieldCount-1]) == "" {
		fieldCount--
	}
	switch {
	case fieldCount == 0:
		return nil
	case fieldCount > headingCount || len(r.fields) <= r.layout.maxIndex:
		return fmt.Errorf("%d fields, but the header has %d", len(r.fields), headingCount)
	}
	// Concatenated files repeat the header. Checking only rejected rows keeps the usual path fast.
	if err := handle(r); err != nil && !r.isHeader() {
		return err
	}
	return nil
}
