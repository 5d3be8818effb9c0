package manifest

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestText_NormalizesLineEnds(t *testing.T) {
	const text, expected = "a\rb\r\nc\r\r\nd\n\r", "a\nb\r\nc\n\r\nd\n\n"
	for _, in := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text)), iotest.DataErrReader(strings.NewReader(text))} {
		actual, err := io.ReadAll(Text(in))
		require.NoError(t, err)
		assert.Equal(t, expected, string(actual))
	}
}
