//go:build !linux

package datadir

// creationTime returns 0, because on other systems a copy can keep its creation time.
func creationTime(string) int64 { return 0 }
