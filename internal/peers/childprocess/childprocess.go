// Package childprocess runs a benchmark job in a new process of the same executable, so that no job
// inherits another's heap, globals or goroutines.
package childprocess

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync"
)

// jobVariable holds the job as JSON, and marks the process as a child.
const jobVariable = "PEERS_BENCHMARK_JOB"

// Run passes job to a child process, whose main function must call [Serve], and returns its result.
func Run[Result, Job any](ctx context.Context, job Job) (Result, error) {
	var result Result
	executable, err := os.Executable()
	if err != nil {
		return result, err
	}
	encoded, err := json.Marshal(job)
	if err != nil {
		return result, err
	}
	var stderr bytes.Buffer
	child := exec.CommandContext(ctx, executable)
	child.Env = append(os.Environ(), jobVariable+"="+string(encoded))
	child.Stderr = &stderr
	output, err := child.Output()
	if err != nil {
		return result, fmt.Errorf("%w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	err = json.Unmarshal(output, &result)
	return result, err
}

// Serve returns at once unless the process was started by [Run]. Otherwise it calls handle, which
// must call exit, from any goroutine. The first call of exit reports to the parent and ends the process.
func Serve[Job, Result any](handle func(job Job, exit func(Result, error))) {
	encoded, ok := os.LookupEnv(jobVariable)
	if !ok {
		return
	}
	var exiting sync.Mutex
	exit := func(result Result, err error) {
		exiting.Lock()
		if err == nil {
			err = json.NewEncoder(os.Stdout).Encode(result)
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
	var job Job
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		var none Result
		exit(none, err)
	}
	handle(job, exit)
}
