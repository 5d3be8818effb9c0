package controlplane

import (
	"os/exec"
	"syscall"
)

// killOnParentExit stops cmd even if the test panics or times out, and so runs no cleanup function.
func killOnParentExit(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
