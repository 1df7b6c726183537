//go:build unix

package turnfold

import (
	"os/exec"
	"syscall"
)

// detach leaves Ctrl-C for the host to act on, and lets kill reach a launcher's children too.
func detach(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
}

func kill(command *exec.Cmd) {
	_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL)
}
