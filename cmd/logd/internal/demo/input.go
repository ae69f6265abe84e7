package demo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/logd/logd/api"
	"github.com/logd/logd/cmd/logd/internal/input"
)

// The input is held in memory, and should go through in less than a minute.
const (
	maxInputBytes = 256 << 20
	maxRecords    = 500_000
)

// OrderKey is the field by which [Orders] are counted unless another is named.
const OrderKey = "product"

// Orders returns made-up orders as NDJSON, the same each time.
func Orders() io.Reader {
	products := []string{"coffee", "tea", "cocoa", "sugar", "pepper", "vanilla", "cinnamon", "saffron"}
	random := rand.New(rand.NewPCG(1, 2))
	var lines bytes.Buffer
	for order := range 20_000 {
		fmt.Fprintf(&lines, `{"order":%d,"customer":"customer-%d","product":%q,"cents":%d}`+"\n",
			order+1, 1+random.IntN(500), products[random.IntN(1+random.IntN(len(products)))], 100+random.IntN(5000))
	}
	return &lines
}

// Read returns all the records of an input, or its first error.
func Read(r io.Reader, opts input.Options) ([]api.Draft, error) {
	reader, err := input.NewReader(r, opts)
	if err != nil {
		return nil, err
	}
	var records []api.Draft
	for size := 0; ; {
		record, err := reader.Next()
		switch size += len(record.Value); {
		case errors.Is(err, io.EOF) && len(records) == 0:
			return nil, errors.New("it holds no records")
		case errors.Is(err, io.EOF):
			return records, nil
		case err != nil:
			return nil, err
		case len(records) == maxRecords || size > maxInputBytes:
			return nil, fmt.Errorf("the demo takes up to %s records and %d MiB; give it the first lines, with `head`", Number(maxRecords), maxInputBytes>>20)
		}
		records = append(records, record.Draft)
	}
}
