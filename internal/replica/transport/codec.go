package transport

import (
	"encoding/binary"
	"errors"

	"github.com/hashicorp/raft"
)

// Appends and their replies are the only frequent messages, and the only large
// ones. They have a binary form in which entries are neither copied to be sent
// nor after being received. All else is JSON.

var errMalformed = errors.New("malformed message")

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

func appendReport(b []byte, r Report) []byte {
	return append(appendNumbers(b, uint64(r.Clock), r.Applied, r.Acknowledged, uint64(len(r.LowDisk))), r.LowDisk...)
}

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// decoder yields zeros once it has failed.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.rest, d.failed = nil, true
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) bytes(size uint64) []byte {
	if size > uint64(len(d.rest)) {
		d.rest, d.failed = nil, true
		return nil
	}
	b := d.rest[:size:size]
	d.rest = d.rest[size:]
	return b
}

func (d *decoder) report() Report {
	return Report{Clock: int64(d.number()), Applied: d.number(), Acknowledged: d.number(), LowDisk: string(d.bytes(d.number()))}
}

func (d *decoder) finish() error {
	if d.failed || len(d.rest) > 0 {
		return errMalformed
	}
	return nil
}

func encodeAppend(req *raft.AppendEntriesRequest, report Report) [][]byte {
	head := appendReport(make([]byte, 0, 64+16*len(req.Entries)), report)
	head = appendNumbers(head, req.Term, req.PrevLogEntry, req.PrevLogTerm, req.LeaderCommitIndex, uint64(len(req.Entries)))
	parts := make([][]byte, 1, 1+len(req.Entries))
	for _, e := range req.Entries {
		head = appendNumbers(head, e.Term, uint64(e.Type), uint64(len(e.Data)))
		parts = append(parts, e.Data)
	}
	parts[0] = head
	return parts
}

// header returns the header of a message from the node with this ID.
func header(id string) raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(id), Addr: []byte(id)}
}

func decodeAppend(body []byte, from string) (*raft.AppendEntriesRequest, Report, error) {
	d := decoder{rest: body}
	report := d.report()
	req := &raft.AppendEntriesRequest{
		RPCHeader: header(from),
		Term:      d.number(), PrevLogEntry: d.number(), PrevLogTerm: d.number(), LeaderCommitIndex: d.number(),
	}
	count := d.number()
	if count > MaxAppendEntries {
		return nil, report, errMalformed
	}
	var sizes [MaxAppendEntries]uint64
	for i := range count {
		term, kind := d.number(), d.number()
		if kind != uint64(raft.LogCommand) && kind != uint64(raft.LogNoop) && kind != uint64(raft.LogConfiguration) {
			return nil, report, errMalformed
		}
		req.Entries = append(req.Entries, &raft.Log{Index: req.PrevLogEntry + 1 + i, Term: term, Type: raft.LogType(kind)})
		sizes[i] = d.number()
	}
	for i, e := range req.Entries {
		e.Data = d.bytes(sizes[i])
	}
	return req, report, d.finish()
}

func encodeAppended(resp *raft.AppendEntriesResponse, report Report) []byte {
	return appendNumbers(appendReport(make([]byte, 0, 48), report), resp.Term, resp.LastLog, flag(resp.Success), flag(resp.NoRetryBackoff))
}

func decodeAppended(body []byte) (raft.AppendEntriesResponse, Report, error) {
	d := decoder{rest: body}
	report := d.report()
	resp := raft.AppendEntriesResponse{Term: d.number(), LastLog: d.number(), Success: d.number() == 1, NoRetryBackoff: d.number() == 1}
	return resp, report, d.finish()
}
