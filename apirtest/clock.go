package apirtest

import (
	"sync"
	"time"
)

// A Clock is the time as a [Server] or an [Authority] sees it. The zero Clock
// follows the real one. It is safe for concurrent use.
type Clock struct {
	mu      sync.Mutex
	stopped time.Time
	offset  time.Duration
}

// Now returns the clock's time, in UTC and to the microsecond, as APIR's
// database keeps it.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.stopped
	if now.IsZero() {
		now = time.Now()
	}
	return now.Add(c.offset).UTC().Truncate(time.Microsecond)
}

// Set stops the clock at t. The zero time makes it follow the real one again.
func (c *Clock) Set(t time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped, c.offset = t, 0
}

// Advance moves the clock by d, whether it is running or stopped.
func (c *Clock) Advance(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offset += d
}
