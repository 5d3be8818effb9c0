// Package manifest reads Kubernetes objects from kubectl's JSON, YAML or KYAML output. The
// caller passes [Read] one [Into] target for each kind to decode; other kinds are only counted.
// docs/input.md lists the accepted shapes, encodings and limits.
//
// The libraries need over 20 times a document's size in memory, and a dump is one large List.
// So a splitter cuts the input into chunks, one for each document or list item, and workers
// decode the chunks in parallel: YAML is converted to JSON, and JSON is unmarshaled.
package manifest
