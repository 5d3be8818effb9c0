package manifest

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// MaxBytes limits one input. It is twice kubectl's output for the 150,000 pods of a full cluster.
	MaxBytes      = 4 << 30
	maxChunkBytes = 64 << 20
	maxObjects    = 1_000_000 // bounds memory: a decoded pod can be hundreds of times larger than its text
	maxListDepth  = 100
	maxWorkers    = 16 // enough to keep up with the splitter
)

var (
	// ErrTooLarge is the cause when an input has more than MaxBytes.
	ErrTooLarge       = fmt.Errorf("is larger than the limit of %d GiB", MaxBytes>>30)
	errChunkTooLarge  = fmt.Errorf("is larger than the limit of %d MiB", maxChunkBytes>>20)
	errTooManyObjects = fmt.Errorf("has more than the limit of %d objects", maxObjects)
)

// A Target receives the objects of one API version and kind.
type Target struct {
	kind   schema.GroupVersionKind
	decode func(text []byte) (appendToTarget func(), err error) // safe for concurrent use
}

// Into appends the objects of apiVersion ("v1", "apps/v1") and kind to *objects, in input order.
// T is a Kubernetes API type or a pointer to one. Items of a typed list keep their empty TypeMeta.
// The same group and kind in a version that has no Target is an error, since its fields may differ.
func Into[T any](apiVersion, kind string, objects *[]T) Target {
	decode := func(text []byte) (func(), error) {
		var object T
		err := Unmarshal(text, &object)
		return func() { *objects = append(*objects, object) }, err
	}
	return Target{kind: schema.FromAPIVersionAndKind(apiVersion, kind), decode: decode}
}

// Counts is the number of objects of each kind. An empty typed list gives its kind a zero entry.
type Counts map[schema.GroupKind]int

// String lists the counts by kind, as in "2 DaemonSet.apps, 3 Node".
func (c Counts) String() string {
	byName := func(a, b schema.GroupKind) int { return strings.Compare(a.String(), b.String()) }
	var parts []string
	for _, kind := range slices.SortedFunc(maps.Keys(c), byName) {
		parts = append(parts, fmt.Sprintf("%d %s", c[kind], kind))
	}
	return cmp.Or(strings.Join(parts, ", "), "no objects")
}

// A chunk is a document, or one item of a document's list.
type chunk struct {
	text                []byte
	line                int // of the start of text in the input
	isYAML, isItem      bool
	itemKind            schema.GroupVersionKind // of the enclosing typed list, if known
	headLines, gapLines int                     // the items cut out of a document spanned gapLines, after its first headLines

	commits []func() // set by decodeChunk; they update the counts and targets
	err     error
}

// A reader splits its input into chunks, decodes them concurrently, and commits them in input order.
type reader struct {
	input          buffer
	targets        []Target
	counts         Counts
	objectCount    atomic.Int64
	semaphore      chan struct{} // bounds the number of workers
	workers        sync.WaitGroup
	pending        []*chunk // submitted and not yet committed
	firstItemIndex int      // in pending, of the current list
}

// Read appends the objects in source to their targets, without managedFields, and counts them.
// An error has the file's name, the line, the object and the cause. Empty input is an error.
func Read(name string, source io.Reader, targets ...Target) (Counts, error) {
	r := &reader{targets: targets, counts: Counts{}, semaphore: make(chan struct{}, maxWorkers)}
	r.input = buffer{source: Text(source), line: 1}
	decodeErr := cmp.Or(r.splitDocuments(), r.commitPending())
	if err := cmp.Or(r.input.err, decodeErr); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return r.counts, nil
}

func (r *reader) submit(c *chunk) {
	if r.objectCount.Add(1) > maxObjects {
		r.input.err = errTooManyObjects
	} else if r.input.err == nil { // after an error, c is truncated and may be huge
		r.pending = append(r.pending, c)
		r.startDecoding(c)
	}
}

func (r *reader) startDecoding(c *chunk) {
	r.semaphore <- struct{}{}
	r.workers.Go(func() {
		c.err = r.decodeChunk(c)
		<-r.semaphore
	})
}

func (r *reader) commitPending() error {
	r.workers.Wait()
	chunks := r.pending
	r.pending = nil
	for _, c := range chunks {
		if c.err != nil {
			return c.err
		}
		for _, commit := range c.commits {
			commit()
		}
	}
	return nil
}

// beginList returns the kind of a list's items if head, the JSON for the fields before them, has it.
func (r *reader) beginList(head []byte) schema.GroupVersionKind {
	r.firstItemIndex = len(r.pending)
	h, _ := readHeader(head) // an error recurs when the document ends
	return h.itemKind()
}

// endDocument submits the next length bytes as a document. If its items were cut out, then
// document.text holds the text before them, and the items are pending.
func (r *reader) endDocument(document *chunk, length int) error {
	if document.text == nil || r.input.err != nil {
		document.text = r.input.consume(length)
		r.submit(document)
		return r.input.err
	}
	document.headLines = countLines(document.text)
	document.gapLines = r.input.line - document.line - document.headLines
	document.text = append(document.text, r.input.consume(length)...)
	text, err := document.toJSON()
	if err != nil {
		return err
	}
	// kubectl prints the kind last, so only now is the items' kind certain.
	h, _ := readHeader(text)
	r.workers.Wait()
	if !h.isList() {
		r.pending = r.pending[:r.firstItemIndex]
	}
	for _, item := range r.pending[r.firstItemIndex:] {
		if item.err != nil && item.itemKind != h.itemKind() {
			item.itemKind = h.itemKind()
			r.startDecoding(item)
		}
	}
	document.err = r.decodeValue(document, text, schema.GroupVersionKind{}, 0)
	r.pending = append(r.pending, document)
	return r.commitPending()
}
