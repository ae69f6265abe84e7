// Package e2e holds the tests that run real logd processes, and reach them only
// as any program could: by HTTP, signals and the command line.
package e2e
