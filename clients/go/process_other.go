//go:build !unix

package turnfold

import "os/exec"

func detach(*exec.Cmd) {}

func kill(command *exec.Cmd) {
	_ = command.Process.Kill()
}
