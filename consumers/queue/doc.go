// Package queue hands a consumer's records to competing workers. It is not for
// use outside logd.
//
// A queue's state is a frontier in each partition, and a job for each record
// behind it that is not yet settled. Jobs that wait for a retry are in the store
// only, so memory follows what is in flight. In a queue that is ordered by key, a
// key has one job in each topic: the frontier passes over its later records, and the
// key index finds them in turn. Of those jobs, only the earliest is handed out.
//
// The functions that change a consumer work on a clone, as package consumers
// describes.
package queue
