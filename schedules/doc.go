// Package schedules stores records that are to be appended later. It is part of the state
// machine, and not for use outside logd.
//
// A pending schedule is up to three rows: one in the topic's timeline, which holds the record, and
// one each to find it by its name and by its record's key. Memory holds only each topic's totals
// and its first few due times.
//
// Call [Load] once, and then for each batch [Catalog.Writer], the changes, and [Writer.Finish].
// The caller checks a record against its topic before [Writer.Set]. Neither the topic's kind nor
// its partitions can change afterwards, so a due record can always be appended.
package schedules
