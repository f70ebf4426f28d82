package apir

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/apir/apir/internal/canon"
)

// GuardOptions configure a [Guard]. Give either a Client or, by name,
// SkipStatusCheck. Other zero values choose the defaults.
type GuardOptions struct {
	// Client is how the guard asks APIR for each passport's live status.
	Client *Client
	// SkipStatusCheck has the guard check offline only. It then admits a
	// revoked passport until that expires, and refuses one with no expiry.
	SkipStatusCheck bool
	// Keys are the trusted keys. The default is a [KeySource] on Client or,
	// with SkipStatusCheck, APIR's published key.
	Keys   TrustedKeys
	Policy Policy

	// StatusTTL is how long APIR's answer serves, and so how long a revoked
	// passport can still be admitted. The default is 30 seconds.
	StatusTTL time.Duration
	// Timeout bounds each request to APIR. The default is 3 seconds.
	Timeout time.Duration
	// CacheSize is how many passports, how many mandates and how many statuses
	// are remembered. The default is 10,000.
	CacheSize int
	// Logger, if set, is told why the middleware refused a request.
	Logger *slog.Logger
	// Now replaces the system's clock.
	Now func() time.Time
}

// A Guard decides whether a backend admits an agent: over HTTP through
// [Guard.Middleware], or else through [Guard.Check]. It remembers signatures
// that held, but applies expiry, key withdrawal, status and policy on every
// call. It is safe for concurrent use, and needs no closing.
type Guard struct {
	client    *Client // nil if status is not checked
	keys      TrustedKeys
	policy    Policy
	rules     liveRules // for statuses
	cacheSize int
	logger    *slog.Logger

	passports paperCache[Passport, *Passport]
	mandates  paperCache[Mandate, *Mandate]
	statuses  boundedMap[string, live[string]] // verdicts, by passport id
}

// statusRetry is how long a failure to get one passport's status stands.
const statusRetry = time.Second

// NewGuard checks the options and returns a guard. It makes no request.
func NewGuard(opts GuardOptions) (*Guard, error) {
	switch {
	case opts.Client == nil && !opts.SkipStatusCheck:
		return nil, errors.New("apir: a guard needs a Client to learn of revocations; to do without, set SkipStatusCheck")
	case opts.SkipStatusCheck && (opts.Client != nil || opts.StatusTTL != 0 || opts.Timeout != 0):
		return nil, errors.New("apir: Client, StatusTTL and Timeout have no use with SkipStatusCheck; for live keys, set Keys to a KeySource")
	case opts.StatusTTL < 0 || opts.Timeout < 0 || opts.CacheSize < 0:
		return nil, errors.New("apir: StatusTTL, Timeout and CacheSize cannot be negative")
	}
	if err := opts.Policy.validate(); err != nil {
		return nil, err
	}
	p, ttl := opts.Policy, cmp.Or(opts.StatusTTL, 30*time.Second)
	g := &Guard{
		client: opts.Client, keys: opts.Keys,
		policy:    Policy{p.MinScore, p.MinGrade, slices.Clone(p.RiskTiers), slices.Clone(p.Frameworks), slices.Clone(p.Orgs)},
		rules:     liveRules{fresh: ttl, maxAge: ttl, coolDown: statusRetry, timeout: cmp.Or(opts.Timeout, liveTimeout), now: clockOr(opts.Now)},
		cacheSize: cmp.Or(opts.CacheSize, 10000),
		logger:    cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
	}
	if g.keys == nil && g.client == nil {
		g.keys = (*KeySet)(nil)
	} else if g.keys == nil {
		source, err := NewKeySource(g.client, KeySourceOptions{Timeout: opts.Timeout, Now: opts.Now})
		if err != nil {
			return nil, err
		}
		g.keys = source
	}
	return g, nil
}

var errZeroGuard = errors.New("apir: make a Guard with NewGuard")

// Check admits the agent if passport is its own, is signed with a trusted key,
// is in date, meets the policy, and still stands at APIR. APIR is asked last, so
// only a genuine passport shown by its own agent causes a status request.
//
// A passport is public, so agentID must come from your own authentication of
// the caller, never from the passport or from the caller's say-so.
//
// A refusal is an [*Error], with the classes of [VerifyPassport] or
// [ErrDenied]. If the keys or the status cannot be had, the error matches
// [ErrUnavailable] instead.
func (g *Guard) Check(ctx context.Context, agentID string, passport []byte) (*VerifiedPassport, error) {
	if g.keys == nil {
		return nil, errZeroGuard
	}
	if agentID == "" {
		return nil, errors.New("apir: a guard needs the id of the authenticated agent")
	}
	s, findings, err := g.passports.check(ctx, g, passport)
	if err != nil {
		return nil, err
	}
	p := s.claim
	v := &VerifiedPassport{passport: p, key: s.key, at: g.rules.now()}
	findings = p.terms().check(findings, agentID, v.at)
	if findings == nil {
		findings = g.policy.check(nil, p)
	}
	if findings == nil {
		if findings, err = g.checkStatus(ctx, v); err != nil {
			return nil, err
		}
	}
	if findings != nil {
		return nil, &Error{v.report(findings)}
	}
	return v, nil
}

// CheckMandate verifies an admitted agent's mandate, as [VerifyDelegation] does
// but with the guard's keys and cache, and requires that it comes from the
// agent's own organisation. Give one mandate, or a chain from the root down.
// Then ask [VerifiedMandate.Allow].
func (g *Guard) CheckMandate(ctx context.Context, agent *VerifiedPassport, chain ...[]byte) (*VerifiedMandate, error) {
	if g.keys == nil {
		return nil, errZeroGuard
	}
	if agent == nil || agent.passport == nil || agent.passport.AgentID == "" {
		return nil, errors.New("apir: checking a mandate needs the agent's verified passport")
	}
	v, findings, err := readChain(chain, func(data []byte) (signed[Mandate], []Finding, error) {
		return g.mandates.check(ctx, g, data)
	})
	if err != nil {
		return nil, err
	}
	if org := v.last().OrgID; !sameID(org, agent.passport.OrgID) {
		findings = append(findings, Finding{
			Code: "wrong_org", Class: ErrMismatch, Message: "it is not from the agent's organisation",
			Expected: agent.passport.OrgID, Found: org,
		})
	}
	return v.conclude(v.checkChain(findings), agent.passport.AgentID, g.rules.now())
}

// A paperCache remembers papers whose signature held, by the SHA-256 of all the
// bytes presented: no part of a paper, its signature included, stands for it.
type paperCache[T any, P claim[T]] struct {
	papers boundedMap[[sha256.Size]byte, signed[T]]
}

// check returns the paper in data with the key that signed it, or the findings.
func (c *paperCache[T, P]) check(ctx context.Context, g *Guard, data []byte) (signed[T], []Finding, error) {
	keys, errKeys := g.keys.Keys(ctx)
	sum := sha256.Sum256(data)
	if s := c.papers.get(sum); s != nil && errKeys == nil && slices.Contains(keys.list(), *s.key) {
		return *s, nil, nil
	}
	paper, err := readUnchecked[T, P](data)
	if err = cmp.Or(err, errKeys); err != nil {
		return signed[T]{}, nil, err
	}
	s, findings := paper.verify(keys)
	// A paper that names no key cannot be told from one signed with a new key.
	if findings != nil && (findings[0].Code == "unknown_key" || findings[0].Code == "bad_signature" && paper.keyID == "") {
		newer, err := g.keys.renew(ctx, keys)
		if err != nil {
			return signed[T]{}, nil, err
		}
		if newer != keys {
			s, findings = paper.verify(newer)
		}
	}
	// Only signed text is kept, so a caller cannot choose an entry's size.
	if findings == nil && (paper.status == "" || paper.status == statusActive) {
		c.papers.add(sum, &s, g.cacheSize)
	}
	return s, findings, nil
}

// checkStatus asks whether a passport that is otherwise good still stands.
func (g *Guard) checkStatus(ctx context.Context, v *VerifiedPassport) ([]Finding, error) {
	id := v.passport.ID
	if g.client == nil {
		if v.passport.ExpiresAt.IsZero() {
			return []Finding{{
				Code: "no_expiry", Class: ErrDenied, Message: "it has no expiry, so without its live status nothing could ever end it",
				Advice: "Check it with its live status, or ask for a passport that expires.",
			}}, nil
		}
		return nil, nil
	}
	status := g.statuses.get(id)
	if status == nil {
		fetch := func(ctx context.Context) (string, error) { return g.fetchStatus(ctx, id) }
		status = g.statuses.add(id, &live[string]{liveRules: &g.rules, fetch: fetch}, g.cacheSize)
	}
	a, err := status.get(ctx)
	if err != nil {
		return nil, unavailable("the passport's live status", err)
	}
	if a.value != verdictVerified {
		return []Finding{{
			Code: "live_status", Class: ErrRevoked, Message: "APIR's live check says that it does not stand",
			Expected: verdictVerified, Found: a.value,
		}}, nil
	}
	v.statusAt = a.asked
	return nil, nil
}

const verdictVerified = "VERIFIED"

// fetchStatus returns APIR's verdict on a passport. The endpoint also matches
// names, so an answer that names only other passports is not about this one.
func (g *Guard) fetchStatus(ctx context.Context, id string) (string, error) {
	check, err := g.client.CheckAgent(ctx, id)
	if err != nil {
		return "", err
	}
	top, err := (&canon.Tree{LoneSurrogates: true}).Parse(check.Raw)
	if err != nil {
		return "", err
	}
	var named []string
	for name, member := range top.Members() {
		if string(name) != "passport_id" {
			member = member.Get("passport_id")
		}
		if text := member.Text(); len(text) > 0 {
			named = append(named, string(text))
		}
	}
	if check.Verdict == verdictVerified && named != nil && !slices.Contains(named, id) {
		return "an answer about another passport, " + canon.Clip(named[0]), nil
	}
	return canon.Clip(check.Verdict), nil
}
