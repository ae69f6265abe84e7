// Package proctest runs real logd processes on loopback, and kills, pauses,
// restarts and cuts them off.
//
// A test package calls [Main] from its TestMain, and [Start] from each test. A
// program that is not a test calls [New], and [Cluster.Close] when it is done.
//
// On Linux a node's ports stay reserved while it is down, and its process dies
// with the one that started it.
package proctest
