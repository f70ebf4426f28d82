package korg

import (
	"bytes"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

const (
	// maxDepth keeps an event inside a receipt readable by korg's Rust verifier.
	maxDepth = 125
	// maxLine leaves room for the separators that count against a reader's limit.
	maxLine = stream.MaxRecord - 16
)

// WriterOptions holds a ledger's keys. With none, it is a plain chain, which
// anyone can rewrite. Printing or logging it shows neither key.
type WriterOptions struct {
	// HMACKey makes the ledger keyed, so that only its holders can write or
	// verify it. A keyed ledger cannot be certified. A key that is empty but not
	// nil is an error.
	HMACKey []byte `json:"-"`
	// SigningKey signs every event.
	SigningKey ed25519.PrivateKey `json:"-"`
}

// Format implements [fmt.Formatter], leaving out the keys.
func (o WriterOptions) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "{HMACKey:%s SigningKey:%s}", hidden(o.HMACKey), hidden(o.SigningKey))
}

// checkSigningKey accepts nil.
func checkSigningKey(key ed25519.PrivateKey) error {
	if key != nil && (len(key) != ed25519.PrivateKeySize || !key.Equal(ed25519.NewKeyFromSeed(key.Seed()))) {
		return errors.New("korg: the signing key is not an Ed25519 private key; make one from a seed with ed25519.NewKeyFromSeed")
	}
	return nil
}

// An encoder turns calls into the lines that continue a chain.
type encoder struct {
	// keys is a function so that printing a Writer or a Ledger shows no key.
	keys func() (WriterOptions, *hasher)

	tip   string
	ids   idSet
	clock clock // zero until there is a nested event

	tree canon.Tree
	text bytes.Buffer
	line []byte
}

func newEncoder(opts WriterOptions) (*encoder, error) {
	if err := errors.Join(Options{HMACKey: opts.HMACKey}.validate(), checkSigningKey(opts.SigningKey)); err != nil {
		return nil, err
	}
	opts = WriterOptions{bytes.Clone(opts.HMACKey), bytes.Clone(opts.SigningKey)}
	h := new(hasher)
	return &encoder{keys: func() (WriterOptions, *hasher) { return opts, h }, tip: genesis}, nil
}

// portable is the canonical style, with each number that the format lacks
// written as a string.
var portable = canon.Style{Compare: bytes.Compare, ASCII: true, Number: func(dst, literal []byte) ([]byte, error) {
	if floating(literal) || oversized(literal) {
		return append(append(append(dst, '"'), literal...), '"'), nil
	}
	return append(dst, literal...), nil
}}

// append encodes the next event and gives write its line. The chain moves on
// only if that succeeds.
func (enc *encoder) append(c Call, write func(line []byte) error) (Tip, error) {
	event, err := c.wire(enc.clock)
	if err != nil {
		return Tip{}, fmt.Errorf("korg: %w", err)
	}
	event.SeqID, event.PrevHash = max(enc.ids.most, 0)+1, enc.tip
	switch {
	case event.SeqID > maxInteger:
		return Tip{}, errors.New("korg: the ledger has used the last event number")
	case c.TriggeredBy != 0 && !enc.ids.has(c.TriggeredBy):
		return Tip{}, fmt.Errorf("korg: TriggeredBy is %d, which is not an earlier event", c.TriggeredBy)
	}
	hash, err := enc.encode(&event)
	if err != nil {
		return Tip{}, fmt.Errorf("korg: %w", err)
	}
	if err := write(enc.line); err != nil {
		return Tip{}, err
	}
	enc.tip = hash
	enc.ids.add(event.SeqID)
	if event.Metadata != nil {
		enc.clock = event.Metadata.EmittedAt
	}
	return Tip{event.SeqID, hash}, nil
}

// encode sets enc.line, and returns the event's hash.
func (enc *encoder) encode(event *wireEvent) (string, error) {
	enc.text.Reset()
	if err := json.MarshalWrite(&enc.text, event); err != nil {
		return "", marshalError(err)
	}
	if enc.text.Len() > 6*maxLine { // no escape shrinks by more
		enc.text = bytes.Buffer{}
		return "", errTooLong
	}
	enc.tree.Reset()
	v, err := enc.tree.Parse(enc.text.Bytes())
	if err != nil {
		return "", err
	}
	if deeper(v, maxDepth) {
		return "", fmt.Errorf("the event nests deeper than %d levels", maxDepth)
	}
	preimage, err := portable.Append(enc.line[:0], v)
	if err != nil {
		return "", err
	}
	keys, hasher := enc.keys()
	hash := hasher.hash(keys.HMACKey, preimage)
	var signature []byte
	if keys.SigningKey != nil {
		signature = ed25519.Sign(keys.SigningKey, preimage)
	}
	line := append(append(preimage[:len(preimage)-1], `,"entry_hash":"`...), hash[:]...)
	if signature != nil {
		line = hex.AppendEncode(append(line, `","event_sig":"`...), signature)
	}
	if enc.line = append(line, "\"}\n"...); len(enc.line) > maxLine {
		return "", errTooLong
	}
	return string(hash[:]), nil
}

var errTooLong = fmt.Errorf("the event is longer than the limit of %d bytes: keep large bodies elsewhere and name them in Payloads", maxLine)

// marshalError says where a call cannot be marshalled without quoting it, as
// the error of a value's own marshaller might.
func marshalError(err error) error {
	const why = "cannot be written as JSON: it holds invalid UTF-8, a repeated name, a number that is not finite, or a type that has no JSON form"
	if e, ok := errors.AsType[*json.SemanticError](err); ok && e.GoType != nil {
		return fmt.Errorf("the %v at %q %s", e.GoType, canon.Clip(string(e.JSONPointer)), why)
	}
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("the value at %q %s", canon.Clip(string(e.JSONPointer)), why)
	}
	return errors.New("the call " + why)
}

// deeper reports whether v nests more than the given number of levels.
func deeper(v canon.Value, levels int) bool {
	if kind := v.Kind(); kind != '{' && kind != '[' {
		return false
	}
	if levels == 0 {
		return true
	}
	for _, member := range v.Members() {
		if deeper(member, levels-1) {
			return true
		}
	}
	for element := range v.Elements() {
		if deeper(element, levels-1) {
			return true
		}
	}
	return false
}

// A Tip names the event that was just written. Save the Hash somewhere else:
// as one of [Options].Heads, it shows a later rewrite or a cut.
type Tip struct {
	SeqID int64
	Hash  string
}

// A Writer writes a new ledger as JSON Lines, to a buffer, a pipe or an
// upload. To keep a ledger in a file, use [Open]. A Writer is safe for
// concurrent use.
type Writer struct {
	mu  sync.Mutex
	enc *encoder
	w   io.Writer
	err error
}

// NewWriter starts a ledger. It returns an error only for bad options.
func NewWriter(w io.Writer, opts WriterOptions) (*Writer, error) {
	enc, err := newEncoder(opts)
	if err != nil {
		return nil, err
	}
	return &Writer{enc: enc, w: w}, nil
}

// Append writes the next event, in one call of Write. A call that is refused
// writes nothing and leaves the Writer usable. After a failed Write, which may
// have left part of a line, every Append fails.
func (w *Writer) Append(c Call) (Tip, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return Tip{}, w.err
	}
	return w.enc.append(c, func(line []byte) error {
		if _, err := w.w.Write(line); err != nil {
			w.err = fmt.Errorf("korg: %w", err)
		}
		return w.err
	})
}
