package apir

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// liveRules say how long something fetched from APIR serves.
type liveRules struct {
	fresh    time.Duration // it serves this long without question
	maxAge   time.Duration // and this long while it cannot be fetched
	coolDown time.Duration // the least time between a fetch and a retry
	timeout  time.Duration
	now      func() time.Time
}

// since is by the wall clock, which unlike the monotonic one runs while the
// machine sleeps. A clock that is set back makes things old, not young.
func (r *liveRules) since(t time.Time) time.Duration { return r.now().Round(0).Sub(t).Abs() }

// A live holds the latest answer to one question. It has at most one fetch in
// flight, which callers share and none of them can cancel.
type live[T any] struct {
	*liveRules
	fetch func(context.Context) (T, error)

	latest atomic.Pointer[liveAnswer[T]]
	mu     sync.Mutex
	flight chan struct{} // closed when the fetch ends; nil if there is none
}

type liveAnswer[T any] struct {
	value T
	asked time.Time // when value was asked for; zero if none ever came
	tried time.Time // when the last fetch ended
	err   error     // and why it failed
}

// get returns an answer that may be used, fetching one if need be.
func (l *live[T]) get(ctx context.Context) (*liveAnswer[T], error) {
	a := l.latest.Load()
	if a != nil && !a.asked.IsZero() {
		age := l.since(a.asked)
		if age < l.fresh || a.err != nil && age < l.maxAge {
			// Renewing early keeps a busy caller from ever waiting, as does not
			// waiting again for a server that is known to be down.
			if age > l.fresh-l.fresh/4 {
				l.start(ctx, a, a.err != nil)
			}
			return a, nil
		}
	}
	a, err := l.wait(ctx, l.start(ctx, a, a != nil && a.err != nil))
	if err == nil && a.err != nil && (a.asked.IsZero() || l.since(a.asked) >= l.maxAge) {
		return nil, a.err
	}
	return a, err
}

// start begins a fetch, unless one is in flight, one has ended since seen was
// read, or it must cool down first. It returns the fetch in flight, or nil.
func (l *live[T]) start(ctx context.Context, seen *liveAnswer[T], coolDown bool) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.flight != nil || l.latest.Load() != seen || coolDown && l.since(seen.tried) < l.coolDown {
		return l.flight
	}
	l.flight = make(chan struct{})
	asked := l.now()
	go func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), l.timeout)
		defer cancel()
		value, err := l.fetch(ctx)
		next := liveAnswer[T]{value: value, asked: asked, tried: l.now()}
		if err != nil {
			next = liveAnswer[T]{tried: next.tried, err: err}
			if seen != nil {
				next.value, next.asked = seen.value, seen.asked
			}
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.latest.Store(&next)
		close(l.flight)
		l.flight = nil
	}()
	return l.flight
}

// wait returns the latest answer once the flight, if any, has ended.
func (l *live[T]) wait(ctx context.Context, flight <-chan struct{}) (*liveAnswer[T], error) {
	if flight != nil {
		select {
		case <-flight:
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", ErrUnavailable, ctx.Err())
		}
	}
	return l.latest.Load(), nil
}

// A boundedMap is a concurrent map that, when full, drops an entry at random.
// Reads so need no exclusive lock, and no order of use defeats it.
type boundedMap[K comparable, V any] struct {
	mu      sync.RWMutex
	entries map[K]*V
}

func (m *boundedMap[K, V]) get(key K) *V {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.entries[key]
}

// add stores value unless the key has one, and returns the one that it then has.
func (m *boundedMap[K, V]) add(key K, value *V, limit int) *V {
	m.mu.Lock()
	defer m.mu.Unlock()
	if old := m.entries[key]; old != nil {
		return old
	}
	if m.entries == nil {
		m.entries = make(map[K]*V)
	}
	if len(m.entries) >= limit {
		for victim := range m.entries {
			delete(m.entries, victim)
			break
		}
	}
	m.entries[key] = value
	return value
}
