package apir

import (
	"slices"
	"sync"
	"time"
)

// A pacer keeps events within the endpoint's limit over every window of a
// minute. A token bucket would not: its burst comes on top of its rate.
type pacer struct {
	mu       sync.Mutex
	inFlight int
	// ended holds, for each event of the last minute, when its request ended.
	// The server counted the event no later than that.
	ended []time.Time
}

// take returns how many of want events may be sent now or, if none, how long to
// wait. The caller hands the count to finish when its request has ended.
func (p *pacer) take(want int) (int, time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for len(p.ended) > 0 && now.Sub(p.ended[0]) > time.Minute {
		p.ended = p.ended[1:]
	}
	if n := min(want, maxEventsPerMinute-p.inFlight-len(p.ended)); n > 0 {
		p.inFlight += n
		return n, 0
	}
	if len(p.ended) == 0 {
		return 0, time.Second
	}
	return 0, time.Minute + time.Millisecond - now.Sub(p.ended[0])
}

// finish counts n events against the next minute, if they left the process.
func (p *pacer) finish(n int, sent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight -= n
	if sent {
		p.ended = append(p.ended, slices.Repeat([]time.Time{time.Now()}, n)...)
	}
}
