//go:build simulation

package main

import (
	"fmt"
	"runtime"
	"strings"
	"unsafe"
)

// testing/synctest advances its clock when every goroutine is blocked, but does not count one that
// waits for a mutex. logd and Pebble hold mutexes while they wait for a disk, so time would stop for
// good. The runtime keeps that rule in a table, which this file changes. Naming the table takes the
// linker flag -checklinkname=0, and the build tag keeps that need out of ordinary builds.

//go:linkname firstIdleReason runtime.isIdleInSynctest
var firstIdleReason bool

//go:linkname nameOfWaitReason runtime.waitReason.String
func nameOfWaitReason(reason uint8) string

// runBubble is synctest.Test without a test.
//
//go:linkname runBubble internal/synctest.Run
func runBubble(func())

// onFakeTime runs f and its goroutines on a clock that jumps whenever they all wait. f must end the
// process, since crashed nodes leave goroutines behind.
func onFakeTime(f func()) error {
	changed := 0
	for reason := uint8(0); nameOfWaitReason(reason) != nameOfWaitReason(255); reason++ {
		if name := nameOfWaitReason(reason); strings.HasPrefix(name, "sync.") && strings.Contains(name, "Mutex.") {
			unsafe.Slice(&firstIdleReason, reason+1)[reason] = true
			changed++
		}
	}
	if changed != 3 {
		return fmt.Errorf("%s has %d ways to wait for a mutex, not 3; update faketime.go", runtime.Version(), changed)
	}
	runBubble(f)
	return nil
}
