package vpa

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/versioned"
)

const (
	checkpointVersion = 2
	// maxCheckpointBytes holds about half a million containers.
	maxCheckpointBytes = 1 << 30
)

var (
	errCheckpointTooLarge = errors.New("checkpoint is larger than the limit of 1 GiB: save fewer autoscalers at a time")
	errChecksumMismatch   = errors.New("checksum does not match: the data is corrupt")
)

// savedHistory is the envelope of every version. Workload is the version's type of workload.
type savedHistory[Workload any] struct {
	Version int `json:"version"`
	// Checksum is the CRC-32 of Workloads as the version's writer encodes it, so the JSON may be reformatted.
	Checksum  uint32      `json:"checksum"`
	Workloads []*Workload `json:"workloads"`
}

// Save returns the history of the given autoscalers, or of all if none is
// given, as versioned JSON. Nothing is lost, open memory windows included. The
// limit is 1 GiB.
func (h *History) Save(autoscalers ...types.NamespacedName) ([]byte, error) {
	if err := h.checkInitialized(); err != nil {
		return nil, err
	}
	keys := slices.Clone(autoscalers)
	if len(keys) == 0 {
		keys = slices.Collect(maps.Keys(h.workloads))
	}
	slices.SortFunc(keys, func(a, b types.NamespacedName) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	// The header holds the checksum, so it is written last, into reserved space.
	reserved := len(formatHeader(checkpointVersion, math.MaxUint32))
	text := bytes.NewBuffer(append(make([]byte, reserved), '['))
	var saved savedWorkload
	for _, key := range slices.Compact(keys) {
		w := h.workloads[key]
		if w == nil {
			continue
		}
		if text.Len() > reserved+len("[") {
			text.WriteByte(',')
		}
		saved = savedWorkload{key.Namespace, key.Name, w.overrides, saved.Containers[:0]}
		for _, u := range w.containers {
			saved.Containers = append(saved.Containers, u.save())
		}
		if err := json.MarshalWrite(text, &saved, jsontext.AllowInvalidUTF8(true)); err != nil {
			return nil, err
		}
		if text.Len()+len("]}") > maxCheckpointBytes {
			return nil, errCheckpointTooLarge
		}
	}
	text.WriteString("]}")
	data := text.Bytes()
	header := formatHeader(checkpointVersion, crc32.ChecksumIEEE(data[reserved:len(data)-len("}")]))
	data = data[reserved-len(header):]
	copy(data, header)
	return data, nil
}

// formatHeader returns the JSON of a savedHistory up to its workloads.
func formatHeader(version int, checksum uint32) []byte {
	return fmt.Appendf(nil, `{"version":%d,"checksum":%d,"workloads":`, version, checksum)
}

// Restore replaces the history of each autoscaler that data holds, and leaves
// the others alone. It reads every version that Save has written. After an error
// nothing has changed. The half-lives may differ from those of the saved history.
func (h *History) Restore(data []byte) error {
	if err := h.checkInitialized(); err != nil {
		return err
	}
	if len(data) > maxCheckpointBytes {
		return errCheckpointTooLarge
	}
	workloads, err := decodeCheckpoint(data)
	if err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	restored := make(map[types.NamespacedName]*workloadHistory, len(workloads))
	for _, saved := range workloads {
		key := types.NamespacedName{Namespace: saved.Namespace, Name: saved.Name}
		if restored[key] != nil {
			return fmt.Errorf("checkpoint has %s twice", key)
		}
		restored[key], err = h.restoreWorkload(saved)
		if err != nil {
			return fmt.Errorf("checkpoint of %s: %w", key, err)
		}
	}
	h.last = nil
	maps.Copy(h.workloads, restored)
	return nil
}

func decodeCheckpoint(data []byte) ([]*savedWorkload, error) {
	version, err := readVersion(data)
	if err != nil {
		return nil, err
	}
	if version == 1 {
		return decodeVersion1(data)
	}
	if err := versioned.Check(version, checkpointVersion); err != nil {
		return nil, err
	}
	var saved savedHistory[savedWorkload]
	// The checksum also catches duplicate names, whose detection is slow.
	if err := json.Unmarshal(data, &saved, jsontext.AllowDuplicateNames(true)); err != nil {
		return nil, err
	}
	return saved.Workloads, saved.verify(data, func() ([]byte, error) { return json.Marshal(saved.Workloads) })
}

// readVersion scans all of data only if it was reformatted, or is of another version.
func readVersion(data []byte) (int, error) {
	if bytes.HasPrefix(data, fmt.Appendf(nil, `{"version":%d,`, checkpointVersion)) {
		return checkpointVersion, nil
	}
	var header struct {
		Version int `json:"version"`
	}
	err := json.Unmarshal(data, &header)
	return header.Version, err
}

// verify checks what was decoded from data. If data was reformatted, it calls encodeWorkloads.
func (s *savedHistory[Workload]) verify(data []byte, encodeWorkloads func() ([]byte, error)) error {
	if err := kubeobj.ValidateNoNil("workloads", s.Workloads); err != nil {
		return err
	}
	rest, hasHeader := bytes.CutPrefix(bytes.TrimSpace(data), formatHeader(s.Version, s.Checksum))
	if hasHeader && crc32.ChecksumIEEE(rest[:len(rest)-len("}")]) == s.Checksum {
		return nil
	}
	encoded, err := encodeWorkloads()
	if err != nil || crc32.ChecksumIEEE(encoded) != s.Checksum {
		return errChecksumMismatch
	}
	return nil
}
