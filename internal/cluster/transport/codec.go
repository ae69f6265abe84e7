package transport

import (
	"encoding/binary"
	"errors"

	"github.com/hashicorp/raft"

	"github.com/logd/logd/internal/protocol/encoded"
)

// Appends and their replies are the only frequent messages, and the only large ones. They
// have a binary encoding that copies no entry, on either side. All other messages are
// JSON.

var errMalformed = errors.New("malformed message")

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// appendReport prefixes the report with its length, so that a later version can add fields
// at its end.
func appendReport(b []byte, r Report) []byte {
	fields := appendNumbers(make([]byte, 0, 64), uint64(r.Clock), r.Applied, r.Acknowledged)
	return encoded.AppendBytes(b, encoded.AppendBytes(encoded.AppendBytes(fields, r.LowDisk), r.Held))
}

func readReport(d *encoded.Decoder) Report {
	fields := encoded.Decoder{Rest: d.Bytes()}
	r := Report{Clock: int64(fields.Uint()), Applied: fields.Uint(), Acknowledged: fields.Uint(), LowDisk: string(fields.Bytes())}
	if len(fields.Rest) > 0 {
		r.Held = string(fields.Bytes())
	}
	d.Bad = d.Bad || fields.Bad
	return r
}

func checkDone(d *encoded.Decoder) error {
	if !d.Done() {
		return errMalformed
	}
	return nil
}

func boolToUint(set bool) uint64 {
	if set {
		return 1
	}
	return 0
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
	d := encoded.Decoder{Rest: body}
	report := readReport(&d)
	req := &raft.AppendEntriesRequest{
		RPCHeader: header(from),
		Term:      d.Uint(), PrevLogEntry: d.Uint(), PrevLogTerm: d.Uint(), LeaderCommitIndex: d.Uint(),
	}
	count := d.Uint()
	if count > MaxAppendEntries {
		return nil, report, errMalformed
	}
	var sizes [MaxAppendEntries]int
	for i := range count {
		term, kind := d.Uint(), d.Uint()
		if kind != uint64(raft.LogCommand) && kind != uint64(raft.LogNoop) && kind != uint64(raft.LogConfiguration) {
			return nil, report, errMalformed
		}
		req.Entries = append(req.Entries, &raft.Log{Index: req.PrevLogEntry + 1 + i, Term: term, Type: raft.LogType(kind)})
		sizes[i] = d.Count(1)
	}
	for i, e := range req.Entries {
		e.Data = d.Fixed(sizes[i])
	}
	return req, report, checkDone(&d)
}

func encodeAppendReply(resp *raft.AppendEntriesResponse, report Report) []byte {
	return appendNumbers(appendReport(make([]byte, 0, 48), report), resp.Term, resp.LastLog, boolToUint(resp.Success), boolToUint(resp.NoRetryBackoff))
}

func decodeAppendReply(body []byte) (raft.AppendEntriesResponse, Report, error) {
	d := encoded.Decoder{Rest: body}
	report := readReport(&d)
	resp := raft.AppendEntriesResponse{Term: d.Uint(), LastLog: d.Uint(), Success: d.Uint() == 1, NoRetryBackoff: d.Uint() == 1}
	return resp, report, checkDone(&d)
}
