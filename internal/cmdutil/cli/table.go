package cli

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// A Table prints aligned rows, and lines of text between them. Characters that
// a terminal would act on, tabs and line ends included, are written as escapes.
type Table struct {
	columns *tabwriter.Writer
	out     *bufio.Writer
}

func newTable(w io.Writer) *Table {
	out := bufio.NewWriter(w)
	return &Table{columns: tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), out: out}
}

// Row adds a row, with each cell formatted as by fmt.Sprint. Rows that follow
// one another are aligned.
func (t *Table) Row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = escape(fmt.Sprint(cell))
	}
	fmt.Fprintln(t.columns, strings.Join(texts, "\t"))
}

// Linef adds a line of text, or an empty one. The rows after it are aligned afresh.
func (t *Table) Linef(format string, args ...any) {
	t.Row(fmt.Sprintf(format, args...))
}

// flush also reports earlier failed writes, which the bufio.Writer remembers.
func (t *Table) flush() error {
	if err := t.columns.Flush(); err != nil {
		return err
	}
	return t.out.Flush()
}

func escape(text string) string {
	var escaped strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r != utf8.RuneError && strconv.IsGraphic(r) {
			escaped.WriteRune(r)
		} else {
			quoted := strconv.Quote(text[:size])
			escaped.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return escaped.String()
}
