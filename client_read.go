package apir

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/apir/apir/internal/canon"
)

// ErrNotFound means that APIR shows no such record to the public. It is no proof
// that there is none: a revoked passport and a private agent are not found.
// Every other failure of a read matches [ErrUnavailable].
var ErrNotFound = errors.New("apir: not found")

// Keys fetches APIR's current signing keys. They are as trustworthy as the
// connection.
func (c *Client) Keys(ctx context.Context) (*KeySet, error) {
	data, _, err := c.get(ctx, c.keysURL, plainAnswer, maxAnswer)
	if err != nil {
		return nil, err
	}
	keys, err := ParseKeys(data)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrUnavailable, c.keysURL, err)
	}
	return keys, nil
}

// Passport fetches a passport as JSON, unverified, for [VerifyPassport]. If the
// plain answer lacks the signature, the credential envelope is fetched too and
// added as its member "credential". A revoked passport is [ErrNotFound], and
// [Client.CheckAgent] tells it from one that never was.
func (c *Client) Passport(ctx context.Context, passportID string) ([]byte, error) {
	target := c.base + "/api/verify-passport?id=" + url.QueryEscape(passportID)
	data, _, err := c.get(ctx, target, plainAnswer, maxAnswer)
	if err != nil {
		return nil, err
	}
	claim, err := ParsePassport(data)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: the answer is not a passport: %w", ErrUnavailable, err)
	case !strings.EqualFold(claim.ID, passportID):
		return nil, fmt.Errorf("%w: the answer is another passport, %q", ErrUnavailable, canon.Clip(claim.ID))
	case claim.Signature != "":
		return data, nil
	}
	envelope, _, err := c.get(ctx, target, "application/vc+ld+json", maxAnswer)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(data[:bytes.LastIndexByte(data, '}')], `,"credential":%s}`, envelope), nil
}

// An AgentCheck is APIR's live word on an agent. It is not signed.
type AgentCheck struct {
	// Verdict is VERIFIED, or a refusal such as REVOKED, EXPIRED, SUPERSEDED,
	// UNSIGNED, UNCHECKED or NO_RECORD.
	Verdict string
	// Raw is the whole answer, whose other members APIR has not published.
	Raw []byte
}

// CheckAgent asks APIR whether a passport stands now. The endpoint also takes
// names, which anyone can choose, so give it a passport id. A nil error means
// only that APIR answered: look at the verdict.
func (c *Client) CheckAgent(ctx context.Context, passportID string) (*AgentCheck, error) {
	verdict, data, err := c.getWord(ctx, c.base+"/api/check-agent?q="+url.QueryEscape(passportID), "verdict")
	if err != nil {
		return nil, err
	}
	return &AgentCheck{Verdict: verdict, Raw: data}, nil
}

// PublicStamp fetches the latest stamp of an agent that has a public passport,
// as JSON, unverified, for [VerifyStamp]. For a private agent, or one not yet
// stamped, it returns [ErrNotFound].
func (c *Client) PublicStamp(ctx context.Context, agentID string) ([]byte, error) {
	id, err := endpointID("agent", agentID)
	if err != nil {
		return nil, err
	}
	data, v, err := c.get(ctx, c.publicStampURL+"?agent_id="+id, plainAnswer, maxProofAnswer)
	if err == nil && v.Get("anchor").Null() && v.Get("merkle_root").Null() {
		return nil, fmt.Errorf("%w: agent %s has no public stamp", ErrNotFound, id)
	}
	return data, err
}

// SealProof fetches a seal's portable proof as JSON, unverified, for
// [VerifySeal].
func (c *Client) SealProof(ctx context.Context, sealID string) ([]byte, error) {
	id, err := endpointID("seal", sealID)
	if err != nil {
		return nil, err
	}
	data, _, err := c.get(ctx, c.base+"/api/seal/"+id+"/proof", plainAnswer, maxProofAnswer)
	return data, err
}

// A SealLookup is APIR's word on whether a file is sealed. Only the seal's proof
// proves it.
type SealLookup struct {
	// Result is on_record, near_match or not_on_record.
	Result string
	// Raw is the whole answer, whose other members APIR has not published.
	Raw []byte
}

// LookUpSeal asks APIR whether the file with this digest is sealed.
func (c *Client) LookUpSeal(ctx context.Context, file Digest) (*SealLookup, error) {
	if file.IsZero() {
		return nil, errors.New("apir: looking up a seal needs a file's digest")
	}
	result, data, err := c.getWord(ctx, c.base+"/api/seal/check?sha256="+file.String(), "result")
	if err != nil {
		return nil, err
	}
	return &SealLookup{Result: result, Raw: data}, nil
}

// Stamp has an RFC 3161 authority date some chain heads now, such as the
// ChainHash of the newest [Receipt], so that an owner need not wait for APIR's
// nightly stamp. Only their Merkle root is sent. The token must answer this very
// request and verify up to roots, where nil means [FreeTSARoot]; if it does not,
// the error is an [*Error]. Save [VerifiedStamp.Stamp] for
// ExportOptions.Stamps.
func (c *Client) Stamp(ctx context.Context, roots *x509.CertPool, heads ...string) (*VerifiedStamp, error) {
	heads, err := normalHeads(heads)
	if err != nil {
		return nil, err
	}
	q, err := newStampRequest(heads)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.stampURL, bytes.NewReader(q.query))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/timestamp-query")
	a, err := c.do(req, maxStampResponse)
	if err == nil && a.status != http.StatusOK {
		err = errors.New(c.describe(a))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", ErrUnavailable, c.stampURL, err)
	}
	return q.verify(a.body, roots)
}

const plainAnswer = "application/json"

// get fetches a JSON object. It sends no key.
func (c *Client) get(ctx context.Context, target, accept string, limit int64) ([]byte, canon.Value, error) {
	endpoint, _, _ := strings.Cut(target, "?")
	fail := func(class, cause error) ([]byte, canon.Value, error) {
		return nil, canon.Value{}, fmt.Errorf("%w: %s: %w", class, endpoint, cause)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return fail(ErrUnavailable, err)
	}
	req.Header.Set("Accept", accept)
	a, err := c.do(req, limit)
	switch {
	case err != nil:
		return fail(ErrUnavailable, err)
	case a.status == http.StatusNotFound:
		return fail(ErrNotFound, errors.New(c.describe(a)))
	case a.status != http.StatusOK:
		return fail(ErrUnavailable, errors.New(c.describe(a)))
	}
	// JavaScript writes a lone surrogate in a name as an escape.
	v, err := (&canon.Tree{LoneSurrogates: true}).Parse(a.body)
	if err != nil || v.Kind() != '{' {
		return fail(ErrUnavailable, errors.New("the answer is not a JSON object"))
	}
	return a.body, v, nil
}

// getWord fetches an answer whose gist is one string member.
func (c *Client) getWord(ctx context.Context, target, member string) (string, []byte, error) {
	data, v, err := c.get(ctx, target, plainAnswer, maxAnswer)
	if err != nil {
		return "", nil, err
	}
	word := v.Get(member).Text()
	if len(word) == 0 || v.Unique() != nil {
		return "", nil, fmt.Errorf("%w: the answer does not hold one %s", ErrUnavailable, member)
	}
	return string(word), data, nil
}
