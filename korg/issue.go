package korg

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// ReceiptOptions describes a receipt. Printing or logging it shows no secret.
type ReceiptOptions struct {
	// Claim says what the events amount to. A receipt's signature does not
	// cover it; a certificate's does.
	Claim string
	// Time is when the receipt was made, now by default.
	Time time.Time
	// SigningKey, if set, signs the tip.
	SigningKey ed25519.PrivateKey `json:"-"`
	// Source is what the ledger must pass first. A keyed one needs its HMACKey.
	Source Options
}

// Format implements [fmt.Formatter], leaving out the secrets.
func (o ReceiptOptions) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "{Claim:%q Time:%v SigningKey:%s Source:%v}", o.Claim, o.Time, hidden(o.SigningKey), o.Source)
}

// CertificateOptions describes a certificate. Printing or logging it shows no
// secret.
type CertificateOptions struct {
	// Claim says what the events amount to, and Issuer who says so. Both are
	// required.
	Claim  string
	Issuer string
	// Time is when the certificate was issued, now by default.
	Time time.Time
	// Anchors are sealed with the rest. Each must match an event.
	Anchors []Anchor
	// SigningKey makes the seal. It is required.
	SigningKey ed25519.PrivateKey `json:"-"`
	// Source is what the ledger must pass first. It cannot have an HMACKey.
	Source Options
}

// Format implements [fmt.Formatter], leaving out the secrets.
func (o CertificateOptions) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "{Claim:%q Issuer:%q Time:%v Anchors:%v SigningKey:%s Source:%v}",
		o.Claim, o.Issuer, o.Time, o.Anchors, hidden(o.SigningKey), o.Source)
}

// WriteReceipt writes a receipt that holds all the events of source, which is
// a ledger, a receipt or a certificate. It streams, and verifies as it copies:
// if source fails, or has heads and events after them that nothing vouches for,
// the error is an [*apir.Error] and nothing is signed. After any error, what
// was written to w is incomplete and must be discarded.
func WriteReceipt(ctx context.Context, w io.Writer, source io.Reader, opts ReceiptOptions) error {
	if err := checkSigningKey(opts.SigningKey); err != nil {
		return err
	}
	head := struct {
		opening
		GeneratedAt int64 `json:"generated_at"`
	}{opening{receiptSchema, ledgerSpec, opts.Claim}, unixTime(opts.Time)}

	return enclose(ctx, w, source, opts.Source, head, func(end closing[summary]) (any, error) {
		tail := struct {
			closing[receiptSummary]
			Signature *signature `json:"signature,omitzero"`
		}{closing: closing[receiptSummary]{end.Count, end.Tip, summariseReceipt(end.Summary)}}
		if opts.SigningKey == nil {
			return tail, nil
		}
		tip, err := hex.DecodeString(end.Tip)
		tail.Signature = sign(opts.SigningKey, tip)
		return tail, err
	})
}

// WriteCertificate writes a sealed certificate for all the events of source,
// as [WriteReceipt] writes a receipt. To add an anchor to a certificate, seal
// it again as the source, giving the old anchors too.
func WriteCertificate(ctx context.Context, w io.Writer, source io.Reader, opts CertificateOptions) error {
	switch err := checkSigningKey(opts.SigningKey); {
	case err != nil:
		return err
	case opts.SigningKey == nil || opts.Claim == "" || opts.Issuer == "":
		return errors.New("korg: a certificate needs a Claim, an Issuer and a SigningKey")
	case opts.Source.HMACKey != nil:
		return errors.New("korg: a keyed ledger cannot be certified")
	}
	opts.Source.Anchors = slices.Concat(opts.Source.Anchors, opts.Anchors)
	head := certificateHead{opening: opening{certificateSchema, ledgerSpec, opts.Claim}, IssuedAt: unixTime(opts.Time), Anchors: opts.Anchors}
	head.Issuer.Agent = opts.Issuer

	return enclose(ctx, w, source, opts.Source, head, func(end closing[summary]) (any, error) {
		header, err := toValue(struct {
			certificateHead
			closing[summary]
		}{head, end})
		if err != nil {
			return nil, err
		}
		message, err := canonical.Append(nil, header)
		return struct {
			closing[summary]
			Seal *signature `json:"seal"`
		}{end, sign(opts.SigningKey, message)}, err
	})
}

// opening and closing are the members that both kinds have, before and after
// their events.
type opening struct {
	Schema string `json:"schema"`
	Spec   string `json:"spec"`
	Claim  string `json:"claim"`
}

type closing[S any] struct {
	Count   int64  `json:"event_count"`
	Tip     string `json:"tip"`
	Summary S      `json:"summary"`
}

type certificateHead struct {
	opening
	IssuedAt int64 `json:"issued_at"`
	Issuer   struct {
		Agent string `json:"agent"`
	} `json:"issuer"`
	Anchors []Anchor `json:"anchors,omitempty"`
}

type signature struct {
	Algorithm string `json:"alg"`
	PublicKey string `json:"pubkey"`
	Signature string `json:"sig"`
}

func sign(key ed25519.PrivateKey, message []byte) *signature {
	return &signature{"ed25519", hex.EncodeToString(publicKey(key)), hex.EncodeToString(ed25519.Sign(key, message))}
}

// A receiptSummary has no cost_usd, because a ledger does not say what it cost.
type receiptSummary struct {
	Prompts    int64            `json:"prompts"`
	Inferences int64            `json:"inferences"`
	ToolCalls  int64            `json:"tool_calls"`
	Files      []string         `json:"files"`
	ByTool     map[string]int64 `json:"by_tool"`
}

func summariseReceipt(s summary) receiptSummary {
	r := receiptSummary{Files: s.Files, ByTool: map[string]int64{}}
	for tool, n := range s.ByTool {
		switch tool {
		case "user_prompt":
			r.Prompts = n
		case "llm_inference":
			r.Inferences = n
		default:
			r.ByTool[tool], r.ToolCalls = n, r.ToolCalls+n
		}
	}
	return r
}

func unixTime(t time.Time) int64 {
	if t.IsZero() {
		t = time.Now()
	}
	return t.Unix()
}

// enclose writes one object: the members of head, the events of source and,
// if they verify, the members of what finish returns.
func enclose(ctx context.Context, w io.Writer, source io.Reader, opts Options, head any, finish func(closing[summary]) (any, error)) error {
	before, err := members(head)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(w, 64<<10)
	fmt.Fprintf(out, `{%s,"events":[`, before)

	var asStored canon.Style
	tally, line := newTally(), []byte("\n")
	v, err := verify(ctx, source, opts, func(e *link) error {
		tally.add(e.Value)
		line, _ = asStored.Append(line, e.Value) // this style refuses nothing
		_, err := out.Write(line)
		line = append(line[:0], ",\n"...)
		return err
	})
	if err != nil {
		return err
	}
	if chain := v.trail.Chain; len(opts.Heads) > 0 && !chain.Vouched.Contains(chain.Last) {
		v.report.Add(apir.Finding{
			Code: "unvouched_entries", Class: apir.ErrUnvouched, Advice: "Give the hash of the newest event as a head.",
			Message: "events follow the newest saved head, and anyone could have added them",
		})
		return v.report.Conclude(false)
	}
	derived, err := tally.summary(v.causes.ids)
	if err != nil {
		return refuse(err)
	}
	tail, err := finish(closing[summary]{v.trail.Chain.Entries, string(v.trail.Tip()), derived})
	if err != nil {
		return fmt.Errorf("korg: %w", err)
	}
	after, err := members(tail)
	if err != nil {
		return err
	}
	if len(before)+len(after) > stream.MaxEnvelope-64 {
		return refuse(canon.Limitf("the claim, anchors and summary are longer than the limit of %d bytes", stream.MaxEnvelope))
	}
	fmt.Fprintf(out, "\n],%s}\n", after)
	return out.Flush()
}

// members returns a struct as JSON, without the braces.
func members(v any) ([]byte, error) {
	data, err := json.Marshal(v, json.Deterministic(true))
	if err != nil {
		return nil, fmt.Errorf("korg: %w", err)
	}
	return data[1 : len(data)-1], nil
}
