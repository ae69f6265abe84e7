// Package operations holds the tests that do an operator's work on real processes:
// they follow the runbooks, and start clusters from the files in deploy. They run
// on Linux, which has a loopback address for each simulated machine.
package operations
