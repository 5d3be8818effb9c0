package manifest

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

var anchorPattern = regexp.MustCompile(`&[\w-]+([^\w=-]|$)`) // every anchor, but not a URL's query
var linePattern = regexp.MustCompile(`line \d+`)

// JSON reads a YAML or JSON configuration file, such as a list of node groups, and returns it as
// JSON. In both formats a duplicate key is an error, and 10.0 becomes 10.
func JSON(source io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(Text(source), maxChunkBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > maxChunkBytes:
		return nil, errChunkTooLarge
	case !jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)):
		return (&chunk{text: text, line: 1, isYAML: true}).toJSON()
	}
	var value any
	duplicates, err := strictjson.UnmarshalStrict(text, &value, strictjson.DisallowDuplicateFields)
	if err != nil || len(duplicates) > 0 {
		return nil, cmp.Or(append(duplicates, err)...)
	}
	return json.Marshal(value, json.Deterministic(true))
}

func (c *chunk) toJSON() ([]byte, error) {
	if !c.isYAML {
		return c.text, nil
	}
	text, err := convertYAML(c.text, c.isItem)
	if err != nil {
		return nil, c.describeYAMLError(err)
	}
	return text, nil
}

// convertYAML converts one document to JSON. A duplicate key is an error.
// Kubernetes' converter ignores text after the document, puts no limit on the bytes that aliases
// expand to, and rejects a key that overrides a merged one. So the syntax tree is checked first,
// and a document with aliases or merges is decoded from it. A list item defines no anchor.
func convertYAML(text []byte, isItem bool) ([]byte, error) {
	if isItem && !bytes.Contains(text, []byte("<<")) {
		return yaml.YAMLToJSONStrict(text)
	}
	tree, err := parseYAML(text)
	if err != nil {
		return nil, err
	}
	if !containsNode(tree, func(node *yamlv3.Node) bool { return node.Alias != nil || node.Tag == "!!merge" }) {
		return yaml.YAMLToJSONStrict(text)
	}
	if expandAliases(tree, map[*yamlv3.Node]int{}) > maxChunkBytes {
		return nil, fmt.Errorf("with its aliases written out, a YAML document %w", errChunkTooLarge)
	}
	var document any
	if err := tree.Decode(&document); err != nil {
		return nil, err
	}
	return json.Marshal(document, json.Deterministic(true))
}

// parseYAML returns the syntax tree of text, which may have only one non-empty document.
func parseYAML(text []byte) (*yamlv3.Node, error) {
	documents := yamlv3.NewDecoder(bytes.NewReader(text))
	tree := new(yamlv3.Node)
	if err := documents.Decode(tree); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for {
		var extra yamlv3.Node
		err := documents.Decode(&extra)
		if errors.Is(err, io.EOF) {
			return tree, nil
		}
		if err != nil || extra.Content[0].Tag != "!!null" {
			return nil, errors.New("more text follows the end of this YAML document")
		}
	}
}

func containsNode(node *yamlv3.Node, predicate func(*yamlv3.Node) bool) bool {
	return predicate(node) || slices.ContainsFunc(node.Content, func(child *yamlv3.Node) bool { return containsNode(child, predicate) })
}

// definesAnchor reports whether text has an anchor, as opposed to an ampersand in a string.
func definesAnchor(text []byte) bool {
	isNotRedirection := func(match []int) bool { return !bytes.HasSuffix(text[:match[0]], []byte(">")) } // as in 2>&1
	if !slices.ContainsFunc(anchorPattern.FindAllIndex(text, -1), isNotRedirection) {
		return false
	}
	tree, err := parseYAML(text)
	return err != nil || containsNode(tree, func(node *yamlv3.Node) bool { return node.Anchor != "" })
}

// expandAliases replaces each alias under node by its target, and tags scalars as Kubernetes
// reads them. It returns the expanded size in bytes, saturating just above maxChunkBytes.
func expandAliases(node *yamlv3.Node, sizes map[*yamlv3.Node]int) int {
	if size, visited := sizes[node]; visited {
		return size
	}
	sizes[node] = maxChunkBytes + 1 // the size of a node that contains itself
	size := len(node.Value) + len(", ")
	for i, child := range node.Content {
		child = cmp.Or(child.Alias, child)
		node.Content[i] = child
		size = min(size+expandAliases(child, sizes), maxChunkBytes+1)
		if node.Kind == yamlv3.MappingNode && i%2 == 0 && child.Kind == yamlv3.ScalarNode && child.Tag != "!!merge" {
			node.Content[i] = &yamlv3.Node{Kind: child.Kind, Tag: "!!str", Value: child.Value, Line: child.Line}
		}
	}
	// To Kubernetes a date is a string, and a plain "yes" or "off" is a boolean, as in YAML 1.1.
	var boolean bool
	if node.Tag == "!!timestamp" {
		node.Tag = "!!str"
	} else if node.Tag == "!!str" && node.Style == 0 && node.Decode(&boolean) == nil {
		node.Tag, node.Value = "!!bool", strconv.FormatBool(boolean)
	}
	sizes[node] = size
	return size
}

// describeYAMLError translates the line numbers in err from c.text to the input, and adds a hint.
func (c *chunk) describeYAMLError(err error) error {
	translateLine := func(line int) string {
		if line > c.headLines {
			line += c.gapLines
		}
		return fmt.Sprint("line ", c.line+line-1)
	}
	message := strings.ReplaceAll(err.Error(), "\n  ", " ")
	if !linePattern.MatchString(message) {
		message = "line 1: " + message
	}
	message = linePattern.ReplaceAllStringFunc(message, func(match string) string {
		line, _ := strconv.Atoi(strings.TrimPrefix(match, "line "))
		return translateLine(line)
	})
	for i, line := range bytes.Split(c.text, []byte("\n")) {
		if hint := findSyntaxHint(line); hint != "" {
			return fmt.Errorf("%s (%s %s)", message, translateLine(i+1), hint)
		}
	}
	return errors.New(message)
}

// findSyntaxHint names an artifact of copying or editing that the library's errors do not name.
func findSyntaxHint(line []byte) string {
	switch content := bytes.TrimLeft(line, " "); {
	case bytes.ContainsFunc(content, func(r rune) bool { return r < ' ' && r != '\t' && r != '\r' }):
		return "has a control character; is the file compressed, or UTF-16 with no byte order mark?"
	case hasPrefix(line, "Warning: "):
		return "is a warning from kubectl"
	case hasPrefix(line, "Error from server"):
		return "is an error from kubectl, so objects may be missing"
	case hasPrefix(content, "\t"):
		return "is indented with a tab"
	case hasPrefix(content, "```"):
		return "is a Markdown fence"
	case hasPrefix(content, "//"):
		return "is a // comment, which neither JSON nor YAML has"
	case bytes.ContainsRune(content, '\u00a0'):
		return "has a no-break space"
	}
	return ""
}
