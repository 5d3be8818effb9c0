package manifest

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"
)

func (r *reader) splitDocuments() error {
	if !r.input.skipToDocument() {
		return errors.New("is empty")
	}
	var err error
	for err == nil && r.input.skipToDocument() {
		// YAML's flow style starts like JSON, but its first key has no quotes.
		if hasPrefix(r.input.peekAfter(whitespace), "{", "[") && hasPrefix(r.input.peekAfter(whitespace+"{["), `"`, "}", "]") {
			err = r.splitJSON()
		} else {
			err = r.splitYAML()
		}
	}
	return err
}

// A jsonSplitter tokenizes one document, and leaves the text in the buffer until it is consumed.
type jsonSplitter struct {
	*reader
	tokens                     *jsontext.Decoder
	readOffset, consumedOffset int64 // from the start of the document
}

// Read implements io.Reader for s.tokens.
func (s *jsonSplitter) Read(p []byte) (int, error) {
	start := int(s.readOffset - s.consumedOffset)
	if start == len(s.input.data) && !s.input.fill() {
		return 0, io.EOF
	}
	n := copy(p, s.input.data[start:])
	s.readOffset += int64(n)
	return n, nil
}

func (s *jsonSplitter) consumeTo(offset int64) []byte {
	length := int(offset - s.consumedOffset)
	s.consumedOffset = offset
	return s.input.consume(length)
}

// splitJSON consumes one JSON document. The workers check for duplicate names.
func (r *reader) splitJSON() error {
	s := &jsonSplitter{reader: r}
	s.tokens = jsontext.NewDecoder(s, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	document := &chunk{line: r.input.line}
	for atItems := true; ; {
		token, err := s.tokens.ReadToken()
		depth := s.tokens.StackDepth()
		switch {
		case err != nil:
			return s.describeSyntaxError(err, document.line)
		case depth == 0:
			return r.endDocument(document, int(s.tokens.InputOffset()-s.consumedOffset))
		case token.Kind() == '[' && atItems && document.text == nil:
			document.text = s.consumeTo(s.tokens.InputOffset())
			if err := s.splitItems(document.text); err != nil {
				return err
			}
		default:
			atItems = depth == 1 && token.Kind() == '"' && token.String() == "items"
		}
	}
}

// splitItems consumes the elements of the array that head opens, but not the closing bracket.
func (s *jsonSplitter) splitItems(head []byte) error {
	itemKind := s.beginList(append(head, "]}"...))
	for s.tokens.PeekKind() != ']' {
		value, err := s.tokens.ReadValue()
		if err != nil {
			itemText := bytes.TrimLeft(s.input.data, whitespace+",")
			return s.describeSyntaxError(err, s.input.line+countLines(s.input.data)-countLines(itemText))
		}
		s.consumeTo(s.tokens.InputOffset())
		s.submit(&chunk{text: value.Clone(), line: s.input.line - countLines(value), isItem: true, itemKind: itemKind})
	}
	return nil
}

// describeSyntaxError locates err in the value that starts at startLine.
func (s *jsonSplitter) describeSyntaxError(err error, startLine int) error {
	syntaxErr, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("line %d: the JSON that starts here never ends; is the file cut short?", startLine)
	}
	validText := s.consumeTo(max(syntaxErr.ByteOffset, s.consumedOffset))
	return describeObjectError(bytes.TrimLeft(validText, whitespace+","), s.input.line, "", syntaxErr.Err)
}

// splitYAML consumes one YAML document. kubectl prints no "---" after a dump, so appended output
// is recognized by its first line: that of another dump, or of "kubectl get --raw".
func (r *reader) splitYAML() error {
	const kyamlItems = "  items: [" // as "kubectl get -o kyaml" prints it
	document := &chunk{line: r.input.line, isYAML: true}
	isDump := hasPrefix(r.input.peekLine(0), "apiVersion:")
	for end, foundItems := 0, false; ; {
		line := r.input.peekLine(end)
		startsDump := isDump && (end > 0 || foundItems) && hasPrefix(line, "apiVersion:")
		if len(line) == 0 || isDocumentBoundary(line) || startsDump || foundItems && hasPrefix(line, `{"kind":`) {
			return r.endDocument(document, end)
		}
		end += len(line)
		content := string(bytes.TrimRight(line, whitespace))
		if foundItems || content != "items:" && content != kyamlItems+"{" {
			continue
		}
		foundItems = true
		headLength, closing, itemPrefix, measureItem := end, "", "", r.input.measureBlockItem
		if content != "items:" {
			headLength, closing, itemPrefix, measureItem = end-len(line)+len(kyamlItems), "]}", "- ", r.input.measureFlowItem
		}
		// The head converts only if these are the document's own items, and not a nested field's.
		head := &chunk{text: slices.Concat(r.input.data[:headLength], []byte(closing)), isYAML: true}
		headJSON, err := head.toJSON()
		if err != nil || definesAnchor(head.text) {
			continue
		}
		document.text = r.input.consume(headLength)
		end = 0
		r.splitYAMLItems(headJSON, itemPrefix, measureItem)
	}
}

// splitYAMLItems consumes items until measureItem returns 0 or one defines an anchor, which later items
// may use. itemPrefix makes each a block sequence, since the converter ignores text after a flow mapping.
func (r *reader) splitYAMLItems(headJSON []byte, itemPrefix string, measureItem func(indent int) (length, separatorLength int)) {
	itemKind := r.beginList(headJSON)
	for line := r.input.peekLine(0); len(line) > 0 && isBlankOrComment(line); line = r.input.peekLine(0) {
		r.input.consume(len(line))
	}
	indent := measureIndent(r.input.peekLine(0))
	for {
		length, separatorLength := measureItem(indent)
		if length == 0 || definesAnchor(r.input.data[:length]) {
			return
		}
		text := append([]byte(itemPrefix), r.input.data[:length]...)
		r.submit(&chunk{text: text, line: r.input.line, isYAML: true, isItem: true, itemKind: itemKind})
		r.input.consume(length + separatorLength)
	}
}

// measureBlockItem measures the next item of a block sequence whose dashes are at indent.
func (b *buffer) measureBlockItem(indent int) (length, separatorLength int) {
	line := b.peekLine(0)
	if measureIndent(line) != indent || !hasIndicator(line[indent:], "-") {
		return 0, 0
	}
	return b.findItemEnd(indent), 0
}

// measureFlowItem measures the next item of a flow sequence, if it has KYAML's layout.
func (b *buffer) measureFlowItem(int) (length, separatorLength int) {
	if !hasPrefix(b.peekLine(0), "{") {
		return 0, 0
	}
	end := b.findItemEnd(len("  "))
	switch string(bytes.TrimRight(b.peekLine(end), whitespace)) {
	case "  }, {":
		return end + len("  }"), len(", ")
	case "  }],":
		return end + len("  }"), 0
	}
	return 0, 0
}

// findItemEnd returns the offset of the first line, after the current one, with content at or
// before indent. A string with Unicode line separators can continue on a line with no indentation.
func (b *buffer) findItemEnd(indent int) int {
	for end := len(b.peekLine(0)); ; {
		line := b.peekLine(end)
		continuesItem := measureIndent(line) > indent || isBlankOrComment(line) || line[0] == '\'' || line[0] >= utf8.RuneSelf
		if len(line) == 0 || isDocumentBoundary(line) || !continuesItem {
			return end
		}
		end += len(line)
	}
}

func measureIndent(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " ")) }

// hasIndicator reports whether text starts with indicator, followed by whitespace or EOF.
func hasIndicator(text []byte, indicator string) bool {
	rest, found := bytes.CutPrefix(text, []byte(indicator))
	return found && (len(rest) == 0 || hasPrefix(rest, " ", "\t", "\r", "\n"))
}

func isDocumentBoundary(line []byte) bool {
	return hasIndicator(line, "---") || hasIndicator(line, "...") || hasPrefix(line, byteOrderMark)
}

func isBlankOrComment(line []byte) bool {
	content := bytes.TrimLeft(line, whitespace)
	return len(content) == 0 || content[0] == '#'
}
