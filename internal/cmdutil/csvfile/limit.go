package csvfile

import (
	"fmt"
	"io"
)

// A RecordLimitReader returns an error once more than MaxMiB are read after a call of StartRecord.
type RecordLimitReader struct {
	Source io.Reader
	// RecordName names a record in the error.
	RecordName string
	MaxMiB     int

	byteCount int
}

// StartRecord resets the byte count.
func (r *RecordLimitReader) StartRecord() { r.byteCount = 0 }

// Read fills buffer, up to the limit. jsontext moves its whole pending token before each read, so short reads of a
// long token would take quadratic time under the race detector.
func (r *RecordLimitReader) Read(buffer []byte) (count int, err error) {
	remaining := r.MaxMiB<<20 - r.byteCount
	if remaining <= 0 {
		return 0, fmt.Errorf("%s is larger than the limit of %d MiB", r.RecordName, r.MaxMiB)
	}
	buffer = buffer[:min(len(buffer), remaining)]
	for count < len(buffer) && err == nil {
		var readCount int
		readCount, err = r.Source.Read(buffer[count:])
		count += readCount
	}
	r.byteCount += count
	return count, err
}
