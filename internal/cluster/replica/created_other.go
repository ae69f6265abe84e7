//go:build !linux

package replica

// birthTime returns 0: elsewhere, tools that copy a file can keep its time of birth.
func birthTime(string) int64 { return 0 }
