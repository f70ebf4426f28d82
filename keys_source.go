package apir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// liveTimeout is the longest that a request waits for one answer from APIR.
const liveTimeout = 3 * time.Second

// TrustedKeys are a [*KeySet], which is fixed, or a [*KeySource], which follows
// APIR.
type TrustedKeys interface {
	// Keys returns the keys that are trusted now.
	Keys(ctx context.Context) (*KeySet, error)
	// renew returns newer keys than tried if they can be had, or else tried.
	renew(ctx context.Context, tried *KeySet) (*KeySet, error)
}

// Keys returns s. It makes a KeySet serve as [TrustedKeys].
func (s *KeySet) Keys(context.Context) (*KeySet, error) { return s, nil }

func (s *KeySet) renew(_ context.Context, tried *KeySet) (*KeySet, error) { return tried, nil }

// KeySourceOptions configure a [KeySource]. Zero values choose the defaults.
type KeySourceOptions struct {
	// Refresh is how long fetched keys serve, and so how long a withdrawn key
	// can go on working while APIR is up. The default is 5 minutes.
	Refresh time.Duration
	// MaxAge is how long after they were fetched keys serve while APIR is down.
	// The default is an hour, or Refresh if that is longer.
	MaxAge time.Duration
	// CoolDown is the least time after a fetch before an unknown key or a
	// failure causes another. The default is 10 seconds.
	CoolDown time.Duration
	// Timeout bounds one fetch. The default is 3 seconds.
	Timeout time.Duration
	// Now replaces the system's clock.
	Now func() time.Time
}

// A KeySource keeps APIR's signing keys current, from the JWK Set or DID
// document that its [Client] names. Each fetch replaces the whole set, so a new
// key starts working and a withdrawn one stops without a restart.
//
// It fetches only when used, one fetch at a time, and needs no closing. It is
// safe for concurrent use.
type KeySource struct {
	live live[*KeySet]
}

// NewKeySource returns a source of the keys that client fetches. It makes no
// request.
func NewKeySource(client *Client, opts KeySourceOptions) (*KeySource, error) {
	rules := &liveRules{
		fresh:    cmp.Or(opts.Refresh, 5*time.Minute),
		maxAge:   cmp.Or(opts.MaxAge, max(time.Hour, opts.Refresh)),
		coolDown: cmp.Or(opts.CoolDown, 10*time.Second),
		timeout:  cmp.Or(opts.Timeout, liveTimeout),
		now:      clockOr(opts.Now),
	}
	switch {
	case client == nil:
		return nil, errors.New("apir: a key source needs a Client")
	case min(rules.fresh, rules.coolDown, rules.timeout) < 0:
		return nil, errors.New("apir: a key source's durations cannot be negative")
	case rules.maxAge < rules.fresh:
		return nil, fmt.Errorf("apir: MaxAge (%v) is shorter than Refresh (%v)", rules.maxAge, rules.fresh)
	}
	return &KeySource{live[*KeySet]{liveRules: rules, fetch: client.Keys}}, nil
}

func clockOr(now func() time.Time) func() time.Time {
	if now == nil {
		return time.Now
	}
	return now
}

// Keys returns the current keys, and waits for a fetch if they are too old. If
// there are none young enough to serve, the error matches [ErrUnavailable], and
// the set returned with it trusts nothing.
func (s *KeySource) Keys(ctx context.Context) (*KeySet, error) {
	if s == nil || s.live.fetch == nil {
		return new(KeySet), errors.New("apir: make a KeySource with NewKeySource")
	}
	a, err := s.live.get(ctx)
	if err != nil {
		return new(KeySet), unavailable("the signing keys", err)
	}
	return a.value, nil
}

func (s *KeySource) renew(ctx context.Context, tried *KeySet) (*KeySet, error) {
	a := s.live.latest.Load()
	if a.value == tried {
		var err error
		if a, err = s.live.wait(ctx, s.live.start(ctx, a, true)); err != nil {
			return tried, err
		}
	}
	if a.err != nil {
		return tried, unavailable("the signing keys", a.err)
	}
	return a.value, nil
}

// unavailable returns an error that matches ErrUnavailable and no other Class:
// a bad answer from APIR says nothing about the paper being checked.
func unavailable(what string, err error) error {
	if _, verdict := errors.AsType[*Error](err); verdict || !errors.Is(err, ErrUnavailable) || errors.Is(err, ErrLimit) {
		return fmt.Errorf("%w: %s could not be had: %s", ErrUnavailable, what, err.Error())
	}
	return fmt.Errorf("%s could not be had: %w", what, err)
}
