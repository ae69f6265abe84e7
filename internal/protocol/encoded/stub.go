package encoded

// A stub stands in for a record whose body has moved to the archive. It has the key, type, tags,
// event time and tombstone mark, which is all that a command may depend on, but no headers and no
// value. It must never leave a node.

// IsStub reports whether r is a stub.
func (r *Record) IsStub() bool { return r.WholeBytes != 0 }

// Size returns the size of the record's whole body.
func (r *Record) Size() int { return max(r.WholeBytes, len(r.Body)) }

// AppendStub appends the body of a stub for b, which must be well formed.
func (b Body) AppendStub(dst Body) Body {
	d := Decoder{Rest: b[1:]}
	if b[0]&hasKey != 0 {
		d.Bytes()
	}
	if b[0]&hasType != 0 {
		d.Bytes()
	}
	if b[0]&hasEventTime != 0 {
		d.Int()
		d.Uint()
	}
	if b[0]&hasTags != 0 {
		d.Bytes()
	}
	return append(append(dst, b[0]&^(hasHeaders|hasExtension|isJSON)), b[1:len(b)-len(d.Rest)]...)
}
