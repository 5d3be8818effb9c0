package manifest

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/autoscale/autoscale/internal/saturate"
)

//nolint:gochecknoglobals // Immutable, and it caches the lookup for each type.
var unmarshalOptions = json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.WithUnmarshalers(json.JoinUnmarshalers(
	json.UnmarshalFromFunc(unmarshalQuantity),
	// managedFields can be half of a dump, and no decision depends on it.
	json.UnmarshalFromFunc(func(tokens *jsontext.Decoder, _ *[]metav1.ManagedFieldsEntry) error { return tokens.SkipValue() }),
)))

// Unmarshal decodes JSON into an API object as Read does: it rejects a quantity such as
// 1e-999999999, which takes hours to parse, and an error names the field.
func Unmarshal[T any](text []byte, object *T) error {
	return describeFieldError(json.Unmarshal(text, object, unmarshalOptions))
}

func unmarshalQuantity(tokens *jsontext.Decoder, quantity *resource.Quantity) error {
	token, err := tokens.ReadToken()
	if err == nil && token.Kind() != 'n' {
		*quantity, err = saturate.ParseQuantity(token.String())
	}
	return err
}

// A header identifies a JSON value. A bare array counts as a List.
type header struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Items      jsontext.Value `json:"items"`
}

func readHeader(text jsontext.Value) (h header, err error) {
	switch text.Kind() {
	case '[':
		return header{Kind: "List", Items: text}, nil
	case '{':
		err = Unmarshal(text, &h)
		return h, err
	}
	return h, fmt.Errorf("want a Kubernetes object, as kubectl get prints with -o json or -o yaml, but found %.40q", text)
}

func (h header) isList() bool { return h.Items != nil && strings.HasSuffix(h.Kind, "List") }

// itemKind is zero unless the header is that of a typed list, such as PodList.
func (h header) itemKind() schema.GroupVersionKind {
	if !h.isList() || h.Kind == "List" || h.APIVersion == "" {
		return schema.GroupVersionKind{}
	}
	return schema.FromAPIVersionAndKind(h.APIVersion, strings.TrimSuffix(h.Kind, "List"))
}

// decodeChunk sets c.commits. It releases c.text unless it fails, since a retry needs it.
func (r *reader) decodeChunk(c *chunk) error {
	c.commits = nil
	text, err := c.toJSON()
	if err == nil && c.isYAML && c.isItem {
		err = r.decodeItems(c, text, c.itemKind, 0) // a YAML item includes its dash
	} else if err == nil {
		err = r.decodeValue(c, text, c.itemKind, 0)
	}
	if err == nil {
		c.text = nil
	}
	return err
}

// decodeValue decodes the object or list in text, which is depth lists deep in c.
func (r *reader) decodeValue(c *chunk, text []byte, itemKind schema.GroupVersionKind, depth int) error {
	h, err := readHeader(text)
	if itemKind.Kind != "" && cmp.Or(h.Kind, itemKind.Kind) == itemKind.Kind {
		h.Kind = itemKind.Kind
		h.APIVersion = cmp.Or(h.APIVersion, itemKind.GroupVersion().String())
	}
	switch {
	case err != nil:
	case h.isList() && depth > maxListDepth:
		err = fmt.Errorf("lists are nested more than %d deep", maxListDepth)
	case h.isList():
		if kind := h.itemKind().GroupKind(); !kind.Empty() {
			c.commits = append(c.commits, func() { r.counts[kind] += 0 }) // an empty typed list gets an entry
		}
		return r.decodeItems(c, h.Items, h.itemKind(), depth+1)
	case h.Kind == "" && h.Items != nil:
		err = errors.New("has items but no kind; is the file cut short?")
	case h.Kind == "": // to YAML, an error message of kubectl's with a colon in it is a mapping
		err = fmt.Errorf("has no kind, and starts %.40q", text)
	case h.APIVersion == "":
		err = errors.New("has no apiVersion")
	default:
		err = r.decodeObject(c, text, schema.FromAPIVersionAndKind(h.APIVersion, h.Kind))
	}
	if err != nil {
		return describeObjectError(text, c.line, h.Kind, err)
	}
	return nil
}

// decodeItems decodes each element of array. At depth 0, submit has already counted the item.
func (r *reader) decodeItems(c *chunk, array []byte, itemKind schema.GroupVersionKind, depth int) error {
	var items []jsontext.Value
	if err := json.Unmarshal(array, &items, unmarshalOptions); err != nil {
		return fmt.Errorf("line %d: items: want a list, but found %.40s", c.line, array)
	}
	if depth > 0 && r.objectCount.Add(int64(len(items))) > maxObjects {
		return errTooManyObjects
	}
	for i, item := range items {
		items[i] = nil // or nested lists would retain a copy at each depth
		if err := r.decodeValue(c, item, itemKind, depth); err != nil {
			return err
		}
	}
	return nil
}

// decodeObject counts the object in text, and decodes it if kind has a target.
func (r *reader) decodeObject(c *chunk, text []byte, kind schema.GroupVersionKind) error {
	c.commits = append(c.commits, func() { r.counts[kind.GroupKind()]++ })
	var versions []string
	for _, target := range r.targets {
		switch {
		case target.kind == kind:
			appendToTarget, err := target.decode(text)
			c.commits = append(c.commits, appendToTarget)
			return err
		case target.kind.GroupKind() == kind.GroupKind():
			versions = append(versions, target.kind.GroupVersion().String())
		case target.kind.Group == kind.Group && strings.EqualFold(target.kind.Kind, kind.Kind):
			return fmt.Errorf("kind must be written %s", target.kind.Kind)
		}
	}
	if len(versions) > 0 {
		return fmt.Errorf("apiVersion is %q, want %s", kind.GroupVersion(), strings.Join(versions, " or "))
	}
	return nil
}

// describeObjectError prefixes cause with the line, kind and name of the JSON object in text.
func describeObjectError(text []byte, line int, kind string, cause error) error {
	var object struct {
		Kind     string
		Metadata struct{ Namespace, Name string }
	}
	_ = json.Unmarshal(text, &object, json.MatchCaseInsensitiveNames(true)) // sets the fields before an error
	name := cmp.Or(kind, object.Kind, "object")
	if object.Metadata.Name != "" {
		name += fmt.Sprintf(" %q", strings.TrimPrefix(object.Metadata.Namespace+"/"+object.Metadata.Name, "/"))
	}
	return fmt.Errorf("line %d: %s: %w", line, name, cause)
}

// describeFieldError rewrites an error of the JSON library, which names Go types, as "path: cause".
func describeFieldError(err error) error {
	if syntaxErr, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return fmt.Errorf("%s: is given twice", formatPath(syntaxErr.JSONPointer))
	}
	fieldErr, ok := errors.AsType[*json.SemanticError](err)
	if !ok || fieldErr.GoType == nil || fieldErr.JSONPointer == "" {
		return err
	}
	path := formatPath(fieldErr.JSONPointer)
	if timeErr, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("%s: %.40q is not an RFC 3339 time, such as 2026-01-31T12:00:00Z", path, timeErr.Value)
	}
	expected := "an object"
	switch kind := fieldErr.GoType.Kind(); {
	case kind == reflect.Int32 || kind == reflect.Int64:
		expected = fmt.Sprintf("a whole number of %d bits, with no quotes or point", fieldErr.GoType.Bits())
	case fieldErr.Err != nil:
		return fmt.Errorf("%s: %w", path, fieldErr.Err)
	case kind == reflect.Slice:
		expected = "a list"
	case kind != reflect.Struct && kind != reflect.Map:
		expected = "a " + kind.String()
	}
	return fmt.Errorf("%s: want %s, but found %.40s", path, expected, cmp.Or(string(fieldErr.JSONValue), fieldErr.JSONKind.String()))
}

// formatPath turns /spec/containers/0/name into spec.containers[0].name.
func formatPath(pointer jsontext.Pointer) string {
	path := regexp.MustCompile(`/(\d+)\b`).ReplaceAllString(string(pointer), "[$1]")
	return strings.NewReplacer("/", ".", "~1", "/", "~0", "~").Replace(strings.TrimPrefix(path, "/"))
}
