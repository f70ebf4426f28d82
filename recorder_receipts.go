package apir

import (
	"context"
	"fmt"
	"io"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

const receiptFormat = "apir-receipt/1"

// ReadReceipts reads the receipts.jsonl of a [Recorder]'s spool, or any
// sequence or array of marshalled receipts, for ExportOptions.Receipts. It holds
// them all in memory. Files may be joined. Keep old lines: each receipt shows
// only the changes made after it was given.
//
// A damaged line is an [*Error], and so is a file with no receipt: to skip
// either would let a cut log book pass.
func ReadReceipts(r io.Reader) ([]Receipt, error) {
	var receipts []Receipt
	job := stream.Job[struct{}]{Emit: func(rec stream.Record, _ *struct{}) error {
		receipt, err := readSavedReceipt(rec.Value)
		if err != nil {
			return fmt.Errorf("receipt %d: %w", rec.Index+1, err)
		}
		receipts = append(receipts, receipt)
		return nil
	}}
	err := job.Values(context.Background(), r)
	if err == nil && receipts == nil {
		err = canon.Errorf("the file holds no receipt")
	}
	if err != nil {
		return nil, refuse("receipts", err)
	}
	return receipts, nil
}

func readSavedReceipt(v canon.Value) (Receipt, error) {
	if format := v.Get("format"); !format.Null() && string(format.Text()) != receiptFormat {
		return Receipt{}, canon.Errorf("the format is %s, and this release reads %s", canon.Clip(format.JSON()), receiptFormat)
	}
	if err := v.Unique(); err != nil {
		return Receipt{}, err
	}
	agent, err := endpointID("agent", string(v.Get("agent_id").Text()))
	if err != nil {
		return Receipt{}, canon.Errorf("this is no receipt: agent_id is not a UUID")
	}
	return readReceipt(v, agent)
}

// readReceipt insists only on what makes a receipt a saved head. To refuse an
// answer over the spelling of its time would have its events sent again.
func readReceipt(v canon.Value, agent string) (Receipt, error) {
	r := Receipt{
		AgentID: agent, ID: string(v.Get("id").Text()),
		ChainHash: string(v.Get("chain_hash").Text()), Type: string(v.Get("type").Text()),
	}
	if at, _ := parseTime(v.Get("at").Text()); at.Year() <= 9999 { // a later one cannot be written back
		r.At = at
	}
	if r.Sequence, _ = v.Get("sequence").Int(); r.Sequence < 1 {
		return Receipt{}, canon.Errorf("sequence is not a whole number from 1 up")
	}
	if _, ok := parseChainHash(r.ChainHash); !ok {
		return Receipt{}, canon.Errorf("chain_hash is not 64 lowercase hex digits")
	}
	return r, nil
}

// receiptLines returns receipts as a spool stores them.
func receiptLines(receipts []Receipt) (lines []byte, err error) {
	for _, receipt := range receipts {
		line, err := json.Marshal(struct {
			Format string `json:"format"`
			Receipt
		}{receiptFormat, receipt})
		if err != nil {
			return nil, err
		}
		lines = append(append(lines, line...), '\n')
	}
	return lines, nil
}
