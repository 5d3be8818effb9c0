package forecast

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/validation"
	"github.com/autoscale/autoscale/internal/versioned"
)

const (
	stateVersion = 1
	// maxUnixMinute is the last minute of the year 9999.
	maxUnixMinute = 253_402_300_799 / 60
)

// A State is what has been learned about one workload's load. The zero value is ready to
// use. It is under 32 KiB, in memory and as JSON, and a restored State gives the same
// recommendations.
//
// It stays valid when the pod capacity or MaxUnserved changes. A change of Startup keeps
// the daily and weekly profiles, and restarts the calibration. Copies share memory.
type State struct {
	model *model
}

// savedState holds the model in little-endian binary, as decimal text would triple its size.
type savedState struct {
	Version  int    `json:"version"`
	Model    []byte `json:"model,omitempty"`
	Checksum uint32 `json:"checksum,omitempty"`
}

// MarshalJSON writes the state with a version number.
func (s State) MarshalJSON() ([]byte, error) {
	saved := savedState{Version: stateVersion}
	if s.model != nil {
		data, err := binary.Append(nil, binary.LittleEndian, s.model)
		if err != nil {
			return nil, fmt.Errorf("forecast state: %w", err)
		}
		saved.Model, saved.Checksum = data, crc32.ChecksumIEEE(data)
	}
	return json.Marshal(saved)
}

// UnmarshalJSON replaces the state with a saved one. After an error, the state is unchanged.
func (s *State) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	restored, err := decodeModel(data)
	if err != nil {
		return fmt.Errorf("forecast state: %w", err)
	}
	s.model = restored
	return nil
}

// decodeModel returns nil for the saved form of a zero State.
func decodeModel(data []byte) (*model, error) {
	var saved savedState
	if err := versioned.Unmarshal(data, &saved, &saved.Version, stateVersion); err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(saved.Model) != saved.Checksum {
		return nil, errors.New("model does not match its checksum")
	}
	if len(saved.Model) == 0 {
		return nil, nil
	}
	m := &model{}
	if expected := binary.Size(m); len(saved.Model) != expected {
		return nil, fmt.Errorf("model has %d bytes, expected %d", len(saved.Model), expected)
	}
	if _, err := binary.Decode(saved.Model, binary.LittleEndian, m); err != nil {
		return nil, err
	}

	var checker validation.Checker
	path := field.NewPath("model")
	checker.InRange(path, "minute", m.Minute, 0, maxUnixMinute)
	checker.InRange(path, "age", m.Age, 0, maxUnixMinute)
	checker.InRange(path, "profileAge", m.Profiles.Age, 0, maxUnixMinute)
	checker.InRange(path, "selectedPolicy", int(m.SelectedPolicy), 0, policyCount-1)
	return m, checker.Err()
}
