package differential

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// checkAll runs a property on drawn cases. Rapid's shrinking makes a failing case plainer but leaves
// many objects in it, so the report also drops every object and field that the failure does not need.
//
// RAPID_CHECKS overrides the number of cases. Rapid's own default would not reach the rarer rules.
func checkAll[T any](t *testing.T, checks int, draw func(*generator) T, property func(T, caseCounts) error) caseCounts {
	require.NoError(t, flag.Set("rapid.checks", cmp.Or(os.Getenv("RAPID_CHECKS"), strconv.Itoa(checks))))
	counts := caseCounts{}
	cases := rapid.Custom(func(t *rapid.T) unprinted[T] { return unprinted[T]{draw(newGenerator(t))} })
	rapid.Check(t, func(t *rapid.T) {
		drawn := cases.Draw(t, "case").value
		if err := attempt(property, drawn, counts); err != nil {
			t.Logf("%v", lazy(func() string { return reduce(drawn, property, err) }))
			t.Fatal(err)
		}
	})
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%8d %s", counts[name], name)
	}
	return counts
}

// caseCounts counts what a run has seen.
type caseCounts map[string]int

type unprinted[T any] struct{ value T }

func (unprinted[T]) GoString() string { return "see below" }

// lazy is formatted only for the final report, not for each attempt to shrink.
type lazy func() string

func (l lazy) String() string { return l() }

func attempt[T any](property func(T, caseCounts) error, value T, counts caseCounts) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return property(value, counts)
}

// reduce returns the least of a case that fails with the same kind of error, one object to a line.
func reduce[T any](value T, property func(T, caseCounts) error, failure error) string {
	var tree map[string]any
	if err := json.Unmarshal([]byte(encode(value)), &tree); err != nil {
		return err.Error()
	}
	stillFails := func() bool {
		var smaller T
		if json.Unmarshal([]byte(encode(tree)), &smaller) != nil {
			return false
		}
		err := attempt(property, smaller, caseCounts{})
		return err != nil && normalizeError(err) == normalizeError(failure)
	}
	for before := ""; before != encode(tree); {
		before = encode(tree)
		trim(tree, func(any) {}, stillFails)
	}
	var lines strings.Builder
	list(&lines, "", tree, 3)
	return lines.String()
}

var numbers = regexp.MustCompile(`[0-9]+`)

// normalizeError leaves out what changes as a case shrinks, such as the position of a placement.
func normalizeError(err error) string { return numbers.ReplaceAllString(err.Error(), "") }

// trim drops what it can from a decoded JSON value. Store replaces the value in its parent.
func trim(value any, store func(any), stillFails func() bool) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			child := value[key]
			if key == "name" || key == "nodeName" {
				continue // the case would be hard to read without them
			}
			delete(value, key)
			if !stillFails() {
				value[key] = child
				trim(child, func(smaller any) { value[key] = smaller }, stillFails)
			}
		}
	case []any:
		for i := len(value) - 1; i >= 0; i-- {
			shorter := slices.Delete(slices.Clone(value), i, i+1)
			store(shorter)
			if stillFails() {
				value = shorter
			}
			store(value)
		}
		for i := range value {
			trim(value[i], func(smaller any) { value[i] = smaller }, stillFails)
		}
	}
}

func list(lines *strings.Builder, path string, value any, depth int) {
	if elements, ok := value.([]any); ok {
		for _, element := range elements {
			fmt.Fprintf(lines, "\n%s: %s", path, encode(element))
		}
	} else if fields, ok := value.(map[string]any); ok && depth > 1 {
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			list(lines, strings.TrimPrefix(path+"."+key, "."), fields[key], depth-1)
		}
	} else {
		fmt.Fprintf(lines, "\n%s: %s", path, encode(value))
	}
}

func encode(value any) string {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(encoded)
}
