package apir

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/spool"
)

const (
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = time.Minute
	// maxUnkept bounds the receipts that wait in memory for room on the disk.
	maxUnkept = 10_000
)

var errDamaged = errors.New("apir: an event in the spool does not match its checksum")

// A delivery is the state of the one goroutine that empties a recorder's queue.
type delivery struct {
	*Recorder
	failures int // attempts since one last made headway
	singly   int // events to send one by one, to find which of a batch is refused
	refusals int // events refused since one was last delivered
	unkept   []Receipt
}

func (d *delivery) run(ctx context.Context) {
	for ctx.Err() == nil {
		pending, _ := d.queue.Len()
		if pending == 0 {
			select {
			case <-d.toSend:
			case <-ctx.Done():
			}
			continue
		}
		want := min(pending, maxEventBatch)
		// One event is enough to see an outage end, and the least to repeat.
		if d.singly > 0 || d.failures > 1 {
			want = 1
		}
		if n, wait := d.client.pace.take(want); n == 0 {
			pause(ctx, wait, nil)
		} else if err := d.attempt(ctx, n); err != nil && ctx.Err() == nil {
			d.backOff(ctx, err)
		} else if d.refusals > maxEventBatch {
			// So many in a row suggests that the fault is not in the events.
			pause(ctx, backoff(d.refusals-maxEventBatch), nil)
		}
	}
}

// attempt tries once to deliver up to n events, which the pacer has allowed. It
// returns an error if the next attempt should wait.
func (d *delivery) attempt(ctx context.Context, n int) error {
	d.mu.Lock()
	d.attempts++
	select {
	case <-d.hurry: // this attempt answers it
	default:
	}
	d.mu.Unlock()

	items, err := d.queue.Peek(n)
	var batch [][]byte
	for _, item := range items {
		if item.Damaged {
			break
		}
		batch = append(batch, item.Text)
	}
	d.client.pace.finish(n-len(batch), false)
	if err != nil {
		return fmt.Errorf("apir: reading the spool: %w", err)
	}
	if len(batch) == 0 {
		return d.setAside(items[0], errDamaged)
	}

	receipts, failure := d.client.post(ctx, d.agent, batch)
	d.client.pace.finish(len(batch), failure == nil || !errors.Is(failure, ErrNotSent))
	switch {
	case failure == nil:
		d.delivered(len(batch), receipts)
		return nil
	case failure.Recorded > 0:
		d.delivered(failure.Recorded, receipts)
	case !blamesEvents(failure):
	case len(batch) > 1:
		d.singly = len(batch)
		return nil
	case failure.explained:
		return d.setAside(items[0], failure)
	}
	return failure
}

// blamesEvents reports whether a refusal may be for the content of the request.
func blamesEvents(e *SendError) bool {
	return e.Status == http.StatusBadRequest || e.Status == http.StatusRequestEntityTooLarge ||
		e.Status == http.StatusUnprocessableEntity
}

// delivered keeps the receipts and only then lets go of the events, so that a
// crash in between costs a repeat and not a receipt.
func (d *delivery) delivered(n int, receipts []Receipt) {
	if err := d.keepReceipts(receipts); err != nil {
		// The events still go: that is what makes room on a full disk.
		d.log.Error("apir: receipts are held in memory", "error", err)
	}
	d.refusals = 0
	d.log.Debug("apir: delivered events", "events", n)
	d.remove(n, func() {
		d.stats.Delivered += int64(n)
		if len(receipts) > 0 {
			d.stats.Head = receipts[len(receipts)-1]
		}
	})
}

// keepReceipts stores receipts, after any that could not be stored before.
func (d *delivery) keepReceipts(receipts []Receipt) error {
	if d.unkept = append(d.unkept, receipts...); len(d.unkept) == 0 {
		return nil
	}
	lines, err := receiptLines(d.unkept)
	if err == nil {
		err = d.queue.KeepReceipts(lines)
	}
	if err == nil {
		d.unkept = nil
	} else {
		d.unkept = d.unkept[max(len(d.unkept)-maxUnkept, 0):]
		err = fmt.Errorf("apir: the events are delivered, but their receipts cannot be stored: %w", err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.keepErr = err
	return err
}

// setAside moves the oldest event out of the way of the others. If it cannot be
// stored elsewhere, it stays.
func (d *delivery) setAside(item spool.Item, cause error) error {
	record := struct {
		Format  string         `json:"format"`
		At      time.Time      `json:"at"`
		Reason  string         `json:"reason"`
		Event   jsontext.Value `json:"event,omitzero"`
		Damaged []byte         `json:"damaged_base64,omitzero"`
	}{Format: "apir-set-aside/1", At: time.Now().UTC(), Reason: cause.Error()}
	if item.Damaged {
		record.Damaged = item.Text
	} else {
		record.Event = item.Text
	}
	line, err := json.Marshal(record)
	if err == nil {
		err = d.queue.KeepAside(append(line, '\n'))
	}
	if err != nil {
		return fmt.Errorf("apir: an event cannot be set aside (%s): %w", record.Reason, err)
	}

	event, _ := canon.Parse(record.Event)
	d.log.Error("apir: an event was set aside, and will not reach the log book",
		"event", string(event.Get("data").Get(markerMember).Get("id").Text()), "error", cause)
	if !item.Damaged {
		d.refusals++
	}
	d.remove(1, func() {
		d.stats.SetAside++
		d.aside++
		d.asideErr = cause
	})
	return nil
}

// remove takes the n oldest events off the queue, and counts them.
func (d *delivery) remove(n int, count func()) {
	if err := d.queue.Done(n); err != nil {
		d.log.Error("apir: the spool cannot be updated, so a restart may repeat events", "error", err)
	}
	wake(d.toSync)
	if d.failures > 0 {
		d.log.Info("apir: delivery has resumed", "failed_attempts", d.failures)
	}
	d.failures, d.singly = 0, max(d.singly-n, 0)
	d.publish(func() {
		count()
		d.stats.Err = nil
	})
}

// publish changes the recorder's state, and wakes those who wait for it.
func (d *delivery) publish(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
	close(d.changed)
	d.changed = make(chan struct{})
}

// backOff reports a failed attempt and waits for the next.
func (d *delivery) backOff(ctx context.Context, err error) {
	least, stuck := firstBackoff/2, false
	if e, ok := errors.AsType[*SendError](err); ok {
		least = max(least, e.RetryAfter)
		stuck = e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden || e.Status == http.StatusNotFound
	}
	d.failures++
	wait := max(backoff(d.failures), least)
	pending, _ := d.queue.Len()
	if stuck {
		d.log.Error("apir: check the API key, the agent id and the URL; events are kept", "pending", pending, "retry_in", wait, "error", err)
	} else {
		d.log.Warn("apir: delivery failed; events are kept", "pending", pending, "retry_in", wait, "error", err)
	}
	d.publish(func() {
		d.stats.Retries++
		d.stats.Err = err
		if stuck {
			d.stuckAt = d.attempts
		}
	})
	// A Flush cuts short our own wait, never the server's.
	pause(ctx, least, nil)
	pause(ctx, wait-least, d.hurry)
}

// backoff doubles with each failure, and is random in its upper half.
func backoff(failures int) time.Duration {
	half := min(firstBackoff<<min(failures-1, 20), maxBackoff) / 2
	return half + rand.N(half)
}

// pause waits for d to pass, the context to end, or a signal.
func pause(ctx context.Context, d time.Duration, signal <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-signal:
	case <-ctx.Done():
	}
}
