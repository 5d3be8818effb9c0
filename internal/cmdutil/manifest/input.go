package manifest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	readSize      = 64 << 10
	whitespace    = " \t\r\n"
	byteOrderMark = "\ufeff" // occurs between documents in concatenated files from Windows
)

// Text returns r as UTF-8 without a byte order mark, and with lines that end in LF or CRLF.
func Text(r io.Reader) io.Reader {
	return lineEndReader{bufio.NewReader(transform.NewReader(bufio.NewReaderSize(r, readSize), unicode.BOMOverride(transform.Nop)))}
}

// A lineEndReader turns each CR that no LF follows into an LF.
type lineEndReader struct{ source *bufio.Reader }

func (r lineEndReader) Read(buffer []byte) (int, error) {
	n, err := r.source.Read(buffer)
	for rest := buffer[:n]; bytes.ContainsRune(rest, '\r'); {
		i := bytes.IndexByte(rest, '\r')
		next := rest[i+1:]
		if len(next) == 0 && err == nil {
			next, err = r.source.Peek(1)
		}
		if !hasPrefix(next, "\n") {
			rest[i] = '\n'
		}
		rest = rest[i+1:]
	}
	return n, err
}

// A buffer holds the input that has been read but not consumed. It never overwrites its data.
type buffer struct {
	source     io.Reader
	data       []byte
	line       int // of data[0]
	totalBytes int64
	atEOF      bool
	err        error // a read error or an exceeded limit, which the splitters see as EOF
}

// fill reads more input, and returns false at EOF.
func (b *buffer) fill() bool {
	if b.atEOF || b.err != nil {
		return false
	}
	// Whole blocks keep the reads few, since jsontext moves its pending token before each one.
	grown := bytes.NewBuffer(slices.Grow(b.data, readSize+bytes.MinRead))
	n, err := io.CopyN(grown, b.source, readSize)
	b.totalBytes += n
	b.atEOF = errors.Is(err, io.EOF)
	switch {
	case err != nil && !b.atEOF:
		b.err = err
	case b.totalBytes > MaxBytes:
		b.err = ErrTooLarge
	case len(b.data) > maxChunkBytes:
		b.err = fmt.Errorf("line %d: an object, or a list that cannot be read item by item, %w", b.line, errChunkTooLarge)
	}
	b.data = grown.Bytes()
	return true
}

func (b *buffer) consume(length int) []byte {
	consumed := b.data[:length:length]
	b.data = b.data[length:]
	b.line += countLines(consumed)
	return consumed
}

func countLines(text []byte) int { return bytes.Count(text, []byte{'\n'}) }

// peekLine returns the line that starts at offset, with its line end. It is empty at EOF.
func (b *buffer) peekLine(offset int) []byte {
	for searched := offset; ; {
		if n := bytes.IndexByte(b.data[searched:], '\n'); n >= 0 {
			return b.data[offset : searched+n+1]
		}
		searched = len(b.data)
		if !b.fill() {
			return b.data[offset:]
		}
	}
}

// peekAfter returns the input after its leading bytes in cutset: at least 4 bytes, except at EOF.
func (b *buffer) peekAfter(cutset string) []byte {
	for offset := 0; ; {
		rest := bytes.TrimLeft(b.data[offset:], cutset)
		offset = len(b.data) - len(rest)
		if len(rest) >= len("---\n") || !b.fill() {
			return rest
		}
	}
}

// skipToDocument consumes blank lines, comments, directives and markers. It returns false at EOF.
func (b *buffer) skipToDocument() bool {
	for {
		rest := b.peekAfter(whitespace)
		// The first line keeps its indentation, which is significant in YAML.
		b.consume(bytes.LastIndexByte(b.data[:len(b.data)-len(rest)], '\n') + 1)
		switch {
		case len(rest) == 0:
			return false
		case rest[0] == '#' || rest[0] == '%':
			b.consume(len(b.peekLine(0)))
		case isDocumentBoundary(b.data):
			b.consume(len("---")) // also the length of byteOrderMark
		default:
			return true
		}
	}
}

func hasPrefix(text []byte, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return bytes.HasPrefix(text, []byte(prefix)) })
}
