// Package cli holds what the example programs share: the -o and -now flags,
// opening inputs, printing results, and exit codes.
//
//	func main() {
//		os.Exit(cli.Run("plan", os.Args[1:], os.Stdin, os.Stdout, os.Stderr, run))
//	}
//
// The run function declares its flags on [Program.Flags], calls
// [Program.Parse], reads through [Program.Open] and ends with [Program.Print].
package cli

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

var errOutput = errors.New("writing the result")

// A Program is one run of an example program. It is not safe for concurrent use.
type Program struct {
	// Flags already has -o and -now.
	Flags *flag.FlagSet

	args           []string
	stdin          io.Reader
	stdout, stderr io.Writer
	json           bool
	now            *time.Time
}

// Run calls run and returns the exit code: 0 on success or after -h, 1 if the
// result could not be written, and 2 for any other error, which is taken to be
// bad input. The error is printed on stderr.
func Run(name string, args []string, stdin io.Reader, stdout, stderr io.Writer, run func(*Program) error) int {
	p := &Program{Flags: flag.NewFlagSet(name, flag.ContinueOnError), args: args, stdin: stdin, stdout: stdout, stderr: stderr}
	p.Flags.Func("o", "output `format`: table (the default) or json", func(format string) error {
		if p.json = format == "json"; !p.json && format != "table" {
			return errors.New("want table or json")
		}
		return nil
	})
	p.Flags.Func("now", "decide as of this RFC 3339 `time`", func(text string) error {
		now, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return errors.New("want an RFC 3339 time, such as 2026-01-31T12:00:00Z")
		}
		p.now = &now
		return nil
	})
	err := run(p)
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	p.Notef("%s: %v", name, err)
	if errors.Is(err, errOutput) {
		return 1
	}
	return 2
}

// Parse reads the flags. With -h it prints help and the flags, and returns an
// error that run should return like any other.
func (p *Program) Parse(help string) error {
	p.Flags.SetOutput(io.Discard)
	switch err := p.Flags.Parse(p.args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(p.stdout, "%s\n\nFlags:\n", strings.TrimSpace(help))
		p.Flags.SetOutput(p.stdout)
		p.Flags.PrintDefaults()
		return err
	case err != nil:
		return fmt.Errorf("%w (-h lists the flags)", err)
	case p.Flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q (-h lists the flags)", p.Flags.Arg(0))
	}
	return nil
}

// NowOr returns the time given with -now, or else fallback: the wall clock for
// a user's file, a fixed time for a sample.
func (p *Program) NowOr(fallback time.Time) time.Time {
	if p.now == nil {
		return fallback
	}
	return *p.now
}

// Notef prints one line on standard error, where it cannot spoil JSON output.
func (p *Program) Notef(format string, args ...any) {
	fmt.Fprintln(p.stderr, escape(fmt.Sprintf(format, args...)))
}

// Print writes result if -o json was given, and otherwise what table writes.
func (p *Program) Print(result any, table func(*Table)) error {
	var err error
	if p.json {
		encoder := json.NewEncoder(p.stdout)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(result)
	} else {
		t := newTable(p.stdout)
		table(t)
		err = t.flush()
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errOutput, err)
	}
	return nil
}

// WriteFile writes a result that goes to a file. A failure ends the program with exit code 1.
func (p *Program) WriteFile(path string, data []byte) error {
	if err := os.WriteFile(path, data, 0o666); err != nil {
		return fmt.Errorf("%w: %w", errOutput, err)
	}
	return nil
}

// Write writes text of the program's own to standard output, whatever -o says.
func (p *Program) Write(text []byte) error {
	if _, err := p.stdout.Write(text); err != nil {
		return fmt.Errorf("%w: %w", errOutput, err)
	}
	return nil
}
