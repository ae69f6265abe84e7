package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// describeMachine names the hardware, and what a sync costs under dir.
func describeMachine(dir string) (string, error) {
	if runtime.GOOS != "linux" {
		return "", errors.New("the benchmarks read /proc, and run only on Linux")
	}
	model, err := procField("/proc/cpuinfo", "model name")
	if err != nil {
		model = runtime.GOARCH // Arm names none.
	}
	memory, memoryErr := procMebibytes("/proc/meminfo", "MemTotal")
	kernel, kernelErr := os.ReadFile("/proc/sys/kernel/osrelease")
	load, loadErr := os.ReadFile("/proc/loadavg")
	sync, syncErr := syncCost(dir)
	if err := errors.Join(memoryErr, kernelErr, loadErr, syncErr); err != nil {
		return "", err
	}
	return fmt.Sprintf("%d cores of %s, %.0f GiB, Linux %s, %s\nA synced 4 KiB append under %s takes %.2f ms. The load average is %s.",
		runtime.NumCPU(), model, memory/1024, strings.TrimSpace(string(kernel)), runtime.Version(),
		dir, sync, strings.Fields(string(load))[0]), nil
}

func syncCost(dir string) (float64, error) {
	f, err := os.CreateTemp(dir, "logd-bench-")
	if err != nil {
		return 0, err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	block, samples := make([]byte, 4096), make([]float64, 51)
	for i := range samples {
		start := time.Now()
		_, err := f.Write(block)
		if err = errors.Join(err, f.Sync()); err != nil {
			return 0, err
		}
		samples[i] = milliseconds(time.Since(start))
	}
	return median(samples), nil
}

func procField(path, name string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if label, value, _ := strings.Cut(line, ":"); strings.TrimSpace(label) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, name)
}

func procMebibytes(path, name string) (float64, error) {
	text, err := procField(path, name)
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseFloat(strings.TrimSuffix(text, " kB"), 64)
	return kibibytes / 1024, err
}

// resident and peakResident are in MiB, and include mapped files.
func resident(pid int) (float64, error) {
	return procMebibytes(fmt.Sprintf("/proc/%d/status", pid), "VmRSS")
}

func peakResident(pid int) (float64, error) {
	return procMebibytes(fmt.Sprintf("/proc/%d/status", pid), "VmHWM")
}

// writtenBytes is what a process has sent to the disk, or left in the page cache for it.
func writtenBytes(pid int) (float64, error) {
	text, err := procField(fmt.Sprintf("/proc/%d/io", pid), "write_bytes")
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(text, 64)
}

// cpuTime is what a process has used, in user and kernel mode.
func cpuTime(pid int) (time.Duration, error) {
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &used) // The ID that clock_getcpuclockid(3) gives.
	return time.Duration(used.Nano()), err
}

// usage is the space that a node's data directory takes, in MiB.
type usage struct {
	// raftLog and reserve are bounded, whatever the node holds. Store is all else.
	store, raftLog, reserve float64
}

func (u usage) total() float64 { return u.store + u.raftLog + u.reserve }

func diskUsage(dir string) (u usage, _ error) {
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) && path != dir {
			return nil // The node has just deleted it.
		} else if err != nil {
			return err
		}
		size := mebibytes(info.Sys().(*syscall.Stat_t).Blocks * 512)
		switch {
		case strings.HasPrefix(path, filepath.Join(dir, "raft-")):
			u.raftLog += size
		case path == filepath.Join(dir, "reserve"):
			u.reserve += size
		default:
			u.store += size
		}
		return nil
	})
	return u, err
}
