package cli_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
)

func echo(p *cli.Program) error {
	path := p.Flags.String("in", "", "the input")
	if err := p.Parse("echo prints its input."); err != nil {
		return err
	}
	in, err := p.Open(*path, []byte("sample"))
	if err != nil {
		return err
	}
	defer in.Close()
	text, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	return p.Print([]string{string(text)}, func(t *cli.Table) {
		t.Row("YEAR", "TEXT")
		t.Row(p.NowOr(time.Time{}).Year(), string(text))
		t.Linef("read %s", filepath.Base(in.Name))
	})
}

func TestRun(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, []byte("saved"), 0o600))
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, err := zipper.Write([]byte("zipped"))
	require.NoError(t, errors.Join(err, zipper.Close(), os.WriteFile(file+".gz", zipped.Bytes(), 0o600)))
	for name, c := range map[string]struct {
		args                  []string
		stdin, stdout, stderr string
		code                  int
	}{
		"sample": {stdout: "YEAR  TEXT\n1     sample\nread built-in sample\n"},
		"file":   {args: []string{"-in", file, "-now", "2026-01-01T00:00:00Z"}, stdout: "YEAR  TEXT\n2026  saved\nread file\n"},
		"zipped": {args: []string{"-in", file + ".gz"}, stdout: "zipped\nread file.gz\n"},
		"json":   {args: []string{"-o", "json"}, stdout: "[\n  \"sample\"\n]\n"},
		"text stays text": {
			args: []string{"-in", "-"}, stdin: "é\t\n\x1b[2J\xff\u202e",
			stdout: "YEAR  TEXT\n1     é" + `\t\n\x1b[2J\xff\u202e` + "\nread standard input\n",
		},
		"help":           {args: []string{"-h"}, stdout: "echo prints its input.\n\nFlags:\n  -in string"},
		"bad format":     {args: []string{"-o", "xml"}, stderr: "want table or json", code: 2},
		"bad time":       {args: []string{"-now", "noon"}, stderr: "want an RFC 3339 time", code: 2},
		"stray argument": {args: []string{"dump.json"}, stderr: `echo: unexpected argument "dump.json"`, code: 2},
		"missing file":   {args: []string{"-in", "no\x1bfile"}, stderr: `echo: open no\x1bfile`, code: 2},
	} {
		t.Run(name, func(t *testing.T) {
			var stdout, stderr strings.Builder
			assert.Equal(t, c.code, cli.Run("echo", c.args, strings.NewReader(c.stdin), &stdout, &stderr, echo))
			assert.Contains(t, stdout.String(), c.stdout)
			assert.Contains(t, stderr.String(), c.stderr)
			assert.Equal(t, c.code == 0, stderr.Len() == 0)
			assert.Equal(t, c.code != 0, stdout.Len() == 0)
		})
	}
}

func TestStandardInputIsReadOnce(t *testing.T) {
	var stderr strings.Builder
	code := cli.Run("echo", nil, strings.NewReader(""), io.Discard, &stderr, func(p *cli.Program) error {
		_, err := p.Open("-", nil)
		require.NoError(t, err)
		_, err = p.Open("-", nil)
		return err
	})
	assert.Equal(t, 2, code)
	assert.Contains(t, stderr.String(), "only one flag")
}

func TestFailedOutputIsNotBadInput(t *testing.T) {
	reader, closed := io.Pipe()
	require.NoError(t, reader.Close())
	for _, format := range []string{"table", "json"} {
		assert.Equal(t, 1, cli.Run("echo", []string{"-o", format}, nil, closed, io.Discard, echo))
	}
}

func TestHugeFileIsRefusedUnread(t *testing.T) {
	sparse := filepath.Join(t.TempDir(), "huge")
	require.NoError(t, os.WriteFile(sparse, nil, 0o600))
	require.NoError(t, os.Truncate(sparse, 5<<30))
	var stderr strings.Builder
	assert.Equal(t, 2, cli.Run("echo", []string{"-in", sparse}, nil, io.Discard, &stderr, echo))
	assert.Contains(t, stderr.String(), "huge: is larger than the limit of 4 GiB")
}
