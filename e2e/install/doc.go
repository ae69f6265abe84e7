// Package install holds the tests of the ways in which users get logd: from a release
// archive, with "go install", and as a library.
//
// Every build in them takes the flags of "make build", and so shares its cache. Only
// this machine's platform is built. Another is type-checked, which costs far less.
package install
