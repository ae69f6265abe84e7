// Package queue hands a consumer's records to competing workers. It is not for
// use outside logd.
//
// A queue's state is a frontier in each partition, and a job for each record
// behind it that is not yet settled. So the state follows what is in flight, and
// not the backlog. In a queue that is ordered by key, a key has one job: the
// frontier passes over its later records, and the key index finds them in turn.
//
// The functions that change a consumer work on a clone, as package consumers
// describes.
package queue
