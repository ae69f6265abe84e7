//go:build !simulation

package main

import "errors"

func onFakeTime(func()) error {
	return errors.New("this build has no fake time; use `make simulate`")
}
