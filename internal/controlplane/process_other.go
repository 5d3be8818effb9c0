//go:build !linux

package controlplane

import "os/exec"

func killOnParentExit(*exec.Cmd) {}
