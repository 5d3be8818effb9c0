package controlplane

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// waitTimeout is long because test machines are often overloaded.
	waitTimeout = 3 * time.Minute
	// pollInterval is short compared with the seconds that the API server takes to start.
	pollInterval = 100 * time.Millisecond
	// logTailBytes is how much of a crashed process's log is reported. The cause is at the end.
	logTailBytes = 4 << 10
)

type process struct {
	name   string
	exited chan struct{} // closed when the process exits
}

// startProcess runs the binary name with args until the test ends. If the process exits earlier, the
// test fails with its log.
func (p *Plane) startProcess(t testing.TB, name string, args ...string) *process {
	log, err := os.Create(filepath.Join(p.workDirectory, name+".log"))
	require.NoError(t, err)
	defer log.Close()
	cmd := exec.Command(filepath.Join(p.binaryDirectory, name), args...)
	// An inherited variable could name a proxy or another cluster.
	cmd.Env = []string{"HOME=" + p.workDirectory}
	cmd.Stdout, cmd.Stderr = log, log
	killOnParentExit(cmd)
	require.NoError(t, cmd.Start())

	running := &process{name: name, exited: make(chan struct{})}
	go func() {
		defer close(running.exited)
		_ = cmd.Wait() // the cleanup function reports the exit status
	}()
	t.Cleanup(func() {
		if running.hasExited() {
			text, _ := os.ReadFile(log.Name())
			t.Errorf("%s exited early with %v:\n%s", name, cmd.ProcessState, text[max(0, len(text)-logTailBytes):])
		}
		_ = cmd.Process.Kill() // it may have exited already
		<-running.exited
	})
	return running
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// waitUntil polls check until it returns nil. It fails the test, naming description, after
// waitTimeout or as soon as one of the required processes exits.
func (p *Plane) waitUntil(t testing.TB, description string, check func(context.Context) error, required ...*process) {
	t.Helper()
	var lastErr error
	err := wait.PollUntilContextTimeout(t.Context(), pollInterval, waitTimeout, true, func(ctx context.Context) (bool, error) {
		for _, program := range required {
			require.False(t, program.hasExited(), "%s has exited", program.name)
		}
		lastErr = check(ctx)
		return lastErr == nil, nil
	})
	require.NoError(t, err, "waiting for %s: %v", description, lastErr)
}

func (p *Plane) checkReady(ctx context.Context) error {
	if err := p.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
		return err
	}
	_, err := p.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
	return err
}

// findFreePorts returns count unused ports. It keeps each listener open until it returns, so that the
// ports are distinct.
func findFreePorts(t testing.TB, count int) []string {
	var ports []string
	for range count {
		listener, err := net.Listen("tcp", loopback+":0")
		require.NoError(t, err)
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}
