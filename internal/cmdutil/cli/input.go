package cli

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
)

// An Input is an open file. Its bytes are as saved: manifest.Text makes them UTF-8.
type Input struct {
	// Name is what messages call it.
	Name string
	io.ReadCloser
}

// Open opens the file at path, standard input for "-", or sample for "". It unzips a
// file whose name ends in .gz.
func (p *Program) Open(path string, sample []byte) (Input, error) {
	switch path {
	case "":
		return Input{"built-in sample", io.NopCloser(bytes.NewReader(sample))}, nil
	case "-":
		stdin := p.stdin
		if stdin == nil {
			return Input{}, errors.New("standard input can be read for only one flag")
		}
		p.stdin = nil
		return Input{"standard input", io.NopCloser(stdin)}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return Input{}, err
	}
	// A pipe's size shows only in reading it, but a file can be refused at once.
	if info, err := file.Stat(); err == nil && info.Size() > manifest.MaxBytes {
		file.Close()
		return Input{}, fmt.Errorf("%s: %w", path, manifest.ErrTooLarge)
	}
	if !strings.HasSuffix(strings.ToLower(path), ".gz") {
		return Input{path, file}, nil
	}
	unzipped, err := gzip.NewReader(file)
	if err != nil {
		file.Close()
		return Input{}, fmt.Errorf("%s: %w", path, err)
	}
	return Input{path, struct {
		io.Reader
		io.Closer
	}{unzipped, file}}, nil
}

// ReadText opens a file as [Program.Open] does, and gives it to read as UTF-8. It
// returns what messages call the file.
func (p *Program) ReadText(path string, sample []byte, read func(io.Reader) error) (name string, err error) {
	in, err := p.Open(path, sample)
	if err != nil {
		return "", err
	}
	defer in.Close()
	if err := read(manifest.Text(in)); err != nil {
		return "", fmt.Errorf("%s: %w", in.Name, err)
	}
	return in.Name, nil
}
