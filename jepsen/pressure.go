package main

import (
	"os"
	"strconv"
	"strings"
	"time"
)

// pressure is for how long some task of the machine has waited for a processor, and for a
// disk. It is zero where the kernel does not say.
type pressure struct {
	CPU time.Duration `json:"cpu"`
	IO  time.Duration `json:"io"`
}

func readPressure() pressure { return pressure{waitedFor("cpu"), waitedFor("io")} }

func (p pressure) since(earlier pressure) pressure {
	return pressure{p.CPU - earlier.CPU, p.IO - earlier.IO}
}

func waitedFor(resource string) time.Duration {
	text, _ := os.ReadFile("/proc/pressure/" + resource)
	some, _, _ := strings.Cut(string(text), "\n")
	_, total, _ := strings.Cut(some, "total=")
	microseconds, _ := strconv.ParseInt(total, 10, 64)
	return time.Duration(microseconds) * time.Microsecond
}
