// Package versioned checks the format version of saved state.
package versioned

import (
	"encoding/json"
	"fmt"
)

// Check returns an error unless the saved version is the expected one.
func Check(version, expected int) error {
	if version != expected {
		return fmt.Errorf("version is %d, expected %d", version, expected)
	}
	return nil
}

// Unmarshal decodes data into saved, and checks its version. The version parameter points to the
// field of saved that receives it.
//
// A version mismatch takes precedence over a decoding error, because another format explains why
// the data does not decode. Data that is too damaged to yield a version gets the decoding error.
func Unmarshal[T any](data []byte, saved *T, version *int, expected int) error {
	err := json.Unmarshal(data, saved)
	if err != nil && (*version == 0 || *version == expected) {
		return err
	}
	return Check(*version, expected)
}
