package apir

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/apir/apir/internal/canon"
)

// The outcomes of a [SendError]. Each says what became of the events after the
// first Recorded.
var (
	// ErrNotSent means that no connection was made. Sending again is safe.
	ErrNotSent = errors.New("not sent")
	// ErrRefused means that the server turned the events or the key down.
	ErrRefused = errors.New("refused")
	// ErrRateLimited means that the key is over its limit. Send them later.
	ErrRateLimited = errors.New("rate-limited")
	// ErrPartlyRecorded means that APIR stopped part way. Send the rest again.
	ErrPartlyRecorded = errors.New("partly recorded")
	// ErrOutcomeUnknown means that the next 50 may or may not be on the record,
	// so sending them again may record them twice.
	ErrOutcomeUnknown = errors.New("outcome unknown")
)

// A SendError says how far [Client.Send] got. [errors.Is] matches its Outcome
// and its cause.
type SendError struct {
	// Outcome is [ErrNotSent], [ErrRefused], [ErrRateLimited],
	// [ErrPartlyRecorded] or [ErrOutcomeUnknown].
	Outcome error
	// Recorded is how many events, from the first, are known to be on the record.
	Recorded int
	// Status is the HTTP status, or 0 if no answer came.
	Status int
	// RetryAfter is how long the server asked to be left alone, at most an
	// hour, or 0.
	RetryAfter time.Duration
	// Err is the cause.
	Err error

	// explained is set if the answer was APIR's own refusal and not a proxy's.
	explained bool
}

func (e *SendError) Error() string {
	return fmt.Sprintf("apir: sending events: %v, with %d known to be on the record: %v", e.Outcome, e.Recorded, e.Err)
}

// Unwrap returns the outcome and the cause.
func (e *SendError) Unwrap() []error { return []error{e.Outcome, e.Err} }

// Send puts events on an agent's log book, in order and 50 to a request, and
// returns a receipt for each. It waits for the network and never sends an event
// twice. For delivery in the background, with retries, use a [Recorder].
//
// Every event is checked first, as [Event.MarshalJSON] checks it, and if one is
// invalid nothing is sent. After that the error is a [*SendError], returned with
// the receipts so far. Those can be fewer than its Recorded, since APIR may give
// none for a batch that it recorded in part.
func (c *Client) Send(ctx context.Context, agentID string, events ...Event) ([]Receipt, error) {
	agent, err := c.sender(agentID)
	if err != nil {
		return nil, err
	}
	texts := make([][]byte, len(events))
	for i := range events {
		if texts[i], err = events[i].appendJSON(nil, nil); err != nil {
			return nil, invalidEvent(fmt.Sprintf("event %d of %d", i+1, len(events)), err)
		}
	}
	var receipts []Receipt
	for batch := range slices.Chunk(texts, maxEventBatch) {
		more, failure := c.post(ctx, agent, batch)
		if failure != nil {
			failure.Recorded += len(receipts)
			return append(receipts, more...), failure
		}
		receipts = append(receipts, more...)
	}
	return receipts, nil
}

// sender checks that the client can send for an agent, and returns its id as
// the log book spells it.
func (c *Client) sender(agentID string) (string, error) {
	if c.key == nil {
		return "", errors.New("apir: make a Client with NewClient")
	}
	if c.key() == "" {
		return "", errors.New("apir: sending events needs an API key: set APIR_API_KEY")
	}
	return endpointID("agent", agentID)
}

// endpointID returns a UUID in its usual spelling.
func endpointID(of, text string) (string, error) {
	id, err := uuid.Parse(strings.TrimSpace(text))
	if err != nil {
		// The text is left out: it may be the key, passed by mistake.
		return "", fmt.Errorf("apir: the %s id is not a UUID", of)
	}
	return id.String(), nil
}

// post sends one batch of checked events, once.
func (c *Client) post(ctx context.Context, agent string, batch [][]byte) ([]Receipt, *SendError) {
	if err := ctx.Err(); err != nil {
		return nil, &SendError{Outcome: ErrNotSent, Err: err}
	}
	// A transport that reports nothing leaves the outcome unknown.
	var dialled, connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { dialled.Store(true) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	body := fmt.Appendf(nil, `{"agent_id":%q,"events":[%s]}`, agent, bytes.Join(batch, []byte(",")))
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.base+"/api/v1/events", bytes.NewReader(body))
	if err != nil {
		return nil, &SendError{Outcome: ErrNotSent, Err: err}
	}
	req.GetBody = nil // so that the transport cannot send it again
	req.Header.Set("Authorization", "Bearer "+c.key())
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")

	a, err := c.do(req, maxAnswer)
	failure := &SendError{Outcome: ErrOutcomeUnknown, Status: a.status, RetryAfter: retryAfter(a.header), Err: err}
	var receipts []Receipt
	switch {
	case a.status == 0 && dialled.Load() && !connected.Load():
		failure.Outcome = ErrNotSent
	case a.status == http.StatusTooManyRequests:
		failure.Outcome = ErrRateLimited
	case a.status/100 == 4, a.status/100 == 3 && a.status != http.StatusSeeOther:
		failure.Outcome, failure.explained = ErrRefused, c.reason(a) != ""
	case err != nil:
	case a.status == http.StatusOK, a.status == http.StatusCreated:
		v, _ := canon.Parse(a.body)
		recorded, _ := v.Get("recorded").Int()
		if all := c.answerReceipts(v, agent); recorded == int64(len(batch)) && len(all) == len(batch) {
			return all, nil
		}
		failure.Err = fmt.Errorf("%s, but not with a receipt for each of the %d events", c.describe(a), len(batch))
	case a.status == http.StatusMultiStatus:
		v, _ := canon.Parse(a.body)
		var certain bool
		if failure.Recorded, certain = partlyRecorded(v, len(batch)); certain {
			failure.Outcome = ErrPartlyRecorded
		}
		receipts = c.answerReceipts(v, agent)
		receipts = receipts[:min(len(receipts), failure.Recorded)]
	}
	if failure.Err == nil {
		failure.Err = errors.New(c.describe(a))
	}
	return receipts, failure
}

// partlyRecorded reads how many of a batch a 207 answer puts on the record. If
// its two counts disagree the smaller holds: a repeat is better than a loss.
func partlyRecorded(v canon.Value, batch int) (n int, certain bool) {
	var counts []int64
	for _, name := range []string{"recorded", "failed_at"} {
		if count, ok := v.Get(name).Int(); ok {
			counts = append(counts, count)
		}
	}
	if counts == nil {
		return 0, false
	}
	least := slices.Min(counts)
	if least < 0 || least >= int64(batch) {
		return 0, false
	}
	return int(least), least == slices.Max(counts)
}

// answerReceipts returns an answer's receipts, up to the first that is unusable.
func (c *Client) answerReceipts(v canon.Value, agent string) (receipts []Receipt) {
	if named := v.Get("agent_id"); !named.Null() && !strings.EqualFold(string(named.Text()), agent) {
		return nil
	}
	var last int64
	for event := range v.Get("events").Elements() {
		receipt, err := readReceipt(event, agent)
		if err != nil || receipt.Sequence <= last {
			break
		}
		receipt.ID, receipt.Type = canon.Clip(c.hideKey(receipt.ID)), canon.Clip(c.hideKey(receipt.Type))
		receipts, last = append(receipts, receipt), receipt.Sequence
	}
	return receipts
}

// retryAfter reads Retry-After, as seconds or as a date by the server's clock.
func retryAfter(h http.Header) time.Duration {
	const most = time.Hour
	text := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, most)
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(h.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), most)
}
