package apir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/apir/apir/internal/spool"
)

// ErrSpoolFull means that a [Recorder] holds as many undelivered events as it
// may, and did not take another.
var ErrSpoolFull = spool.ErrFull

var errRecorderClosed = errors.New("apir: the recorder is closed")

const (
	defaultSpoolBytes = 256 << 20
	minSpoolBytes     = 16 << 10 // the longest event fits
	syncDelay         = 100 * time.Millisecond
	closeGrace        = time.Second
)

// RecorderOptions configures a [Recorder]. It needs AgentID, and one of Dir and
// MemoryOnly.
type RecorderOptions struct {
	// AgentID is the agent's UUID.
	AgentID string
	// Dir is the spool directory, which is made if need be. It belongs to one
	// agent, and to one Recorder at a time.
	Dir string
	// MemoryOnly does without a spool. Undelivered events then end with the
	// process, and of the receipts only the newest is kept.
	MemoryOnly bool
	// MaxBytes bounds the undelivered events. The default is 256 MiB, about
	// 700,000 ordinary events, and the least is 16 KiB.
	MaxBytes int64
	// Logger is told of failed deliveries and of events set aside. The default
	// is [slog.Default].
	Logger *slog.Logger
}

// RecorderStats is a Recorder's state. The totals count from when it was opened.
type RecorderStats struct {
	Accepted  int64 // events that Record took
	Delivered int64 // events that APIR confirmed
	SetAside  int64 // events that APIR refused for good, or that the disk damaged
	Retries   int64 // attempts that failed and left their events queued

	// Pending events wait for delivery. Those of an earlier run are included.
	Pending      int
	PendingBytes int64
	// Head is the newest receipt, or zero.
	Head Receipt
	// Err is why the last attempt failed, or nil if it did not.
	Err error
}

// An UndeliveredError is how [Recorder.Flush] and [Recorder.Close] say that
// events are not on the log book.
type UndeliveredError struct {
	// Pending events are still queued. A spool keeps them for the next run.
	Pending int
	// SetAside events will not be sent again; a spool keeps them in
	// set-aside.jsonl. Each is counted by one Flush or Close.
	SetAside int
	// Err holds the causes, such as the context's error and the last
	// [*SendError].
	Err error
}

func (e *UndeliveredError) Error() string {
	return fmt.Sprintf("apir: events are undelivered (%d pending, %d set aside): %s",
		e.Pending, e.SetAside, strings.ReplaceAll(fmt.Sprint(e.Err), "\n", "; "))
}

func (e *UndeliveredError) Unwrap() error { return e.Err }

// A queue is a [*spool.Spool] or a [*spool.Memory].
type queue interface {
	Append(event []byte) error
	Len() (count int, bytes int64)
	Peek(n int) ([]spool.Item, error)
	Done(n int) error
	KeepReceipts(lines []byte) error
	KeepAside(line []byte) error
	Sync() error
	Close() error
}

// A Recorder logs an agent's events without making the agent wait for the
// network. [Recorder.Record] writes each to a spool on disk, and a goroutine
// delivers them in order, within APIR's rate limit, for as long as that takes.
// APIR's receipts go to receipts.jsonl in the spool: see [ReadReceipts].
//
// Delivery is at least once. After a lost answer or a crash an event can be on
// the log book twice, so each carries its own id and time in its data, as
// "_event": {"id": ..., "at": ...}.
//
// A Recorder is safe for concurrent use.
type Recorder struct {
	client *Client
	agent  string
	queue  queue
	log    *slog.Logger

	// Each holds at most one signal: there is an event to send, there is one to
	// sync, and someone is waiting, so do not sit out a back-off.
	toSend, toSync, hurry chan struct{}
	stop                  context.CancelFunc
	stopped               chan struct{} // closed after the queue is
	closeErr              error         // set before that

	mu       sync.Mutex
	closed   bool
	stats    RecorderStats
	queued   int64         // events that were ever in the queue, this run
	attempts int64         // deliveries begun
	stuckAt  int64         // the last of them that only a person can put right
	changed  chan struct{} // closed and replaced after each
	aside    int           // events set aside and not yet reported
	asideErr error
	keepErr  error // why receipts are not on the disk
}

// OpenRecorder opens a spool and starts to deliver what it holds. The client
// needs an API key. Call [Recorder.Close] before the program ends.
func OpenRecorder(client *Client, opts RecorderOptions) (*Recorder, error) {
	if client == nil {
		return nil, errors.New("apir: a recorder needs a client")
	}
	agent, err := client.sender(opts.AgentID)
	limit := cmp.Or(opts.MaxBytes, defaultSpoolBytes)
	switch {
	case err != nil:
		return nil, err
	case opts.MemoryOnly == (opts.Dir != ""):
		return nil, errors.New("apir: a recorder needs either Dir, for its spool, or MemoryOnly")
	case limit < minSpoolBytes:
		return nil, fmt.Errorf("apir: MaxBytes must be at least %d", minSpoolBytes)
	}
	log := cmp.Or(opts.Logger, slog.Default()).With("agent", agent)
	if opts.MemoryOnly {
		return startRecorder(client, agent, &spool.Memory{Limit: limit}, log), nil
	}
	s, err := spool.Open(opts.Dir, agent, limit)
	if err != nil {
		return nil, fmt.Errorf("apir: opening the spool %s: %w", opts.Dir, err)
	}
	log = log.With("spool", opts.Dir)
	if s.Torn > 0 {
		log.Warn("apir: discarded an unfinished write at the end of the spool", "bytes", s.Torn)
	}
	return startRecorder(client, agent, s, log), nil
}

func startRecorder(client *Client, agent string, q queue, log *slog.Logger) *Recorder {
	ctx, stop := context.WithCancel(context.Background())
	pending, _ := q.Len()
	r := &Recorder{
		client: client, agent: agent, queue: q, log: log, queued: int64(pending),
		toSend: make(chan struct{}, 1), toSync: make(chan struct{}, 1), hurry: make(chan struct{}, 1),
		stop: stop, stopped: make(chan struct{}), changed: make(chan struct{}),
	}
	wake(r.toSync)
	go func() {
		var syncing sync.WaitGroup
		syncing.Go(func() { r.keepSynced(ctx) })
		d := delivery{Recorder: r}
		d.run(ctx)
		syncing.Wait()
		r.closeErr = errors.Join(d.keepReceipts(nil), q.Close())
		close(r.stopped)
	}()
	return r
}

// wake leaves a signal in a channel that has room for one.
func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

var eventBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Record queues an event. Once it returns nil the event survives the death of
// the process; a sync, to survive the machine's, starts within 100 ms. It waits
// for neither that nor the network, and so ignores the context.
//
// An error means that the event was not taken: it is invalid, as for
// [Event.MarshalJSON]; the spool is full ([ErrSpoolFull]) or cannot be written;
// or the recorder is closed. The id and time take 90 of the data's 8,192 bytes.
func (r *Recorder) Record(_ context.Context, e Event) error {
	marker := append(make([]byte, 0, 128), `"`+markerMember+`":{"id":"`...)
	marker = append(append(marker, uuid.NewString()...), `","at":"`...)
	marker = append(time.Now().UTC().AppendFormat(marker, "2006-01-02T15:04:05.000000Z"), `"}`...)

	buffer := eventBuffers.Get().(*[]byte)
	defer eventBuffers.Put(buffer)
	text, err := e.appendJSON((*buffer)[:0], marker)
	if err != nil {
		return invalidEvent("event", err)
	}
	*buffer = text

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errRecorderClosed
	}
	if err := r.queue.Append(text); errors.Is(err, ErrSpoolFull) {
		return err
	} else if err != nil {
		return fmt.Errorf("apir: writing to the spool: %w", err)
	}
	r.queued++
	r.stats.Accepted++
	wake(r.toSend)
	wake(r.toSync)
	return nil
}

// keepSynced syncs the queue soon after each write, once for a burst of them.
func (r *Recorder) keepSynced(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-r.toSync:
		case <-ctx.Done():
			return
		}
		pause(ctx, syncDelay, nil)
		err := r.queue.Sync()
		if err != nil && !failing {
			r.log.Error("apir: the spool cannot be synced, so a power cut could lose events", "error", err)
		}
		failing = err != nil
	}
}

// Stats returns the recorder's counters.
func (r *Recorder) Stats() RecorderStats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := r.stats
	stats.Pending, stats.PendingBytes = r.queue.Len()
	return stats
}

// Flush syncs the spool, and waits until every event recorded before the call
// is on the log book and its receipt on the disk. It gives up when the context
// ends, or at once if APIR turns down the key or the agent; delivery goes on.
// Through an outage it waits, so give it a deadline.
//
// The error is an [*UndeliveredError] if events are pending or were set aside.
func (r *Recorder) Flush(ctx context.Context) error {
	r.mu.Lock()
	goal, since := r.queued, r.attempts
	r.mu.Unlock()
	return r.report(goal, r.drain(ctx, goal, since))
}

// Close takes no more events, flushes, and releases the spool. What is left in
// a spool is delivered when it is next opened. After the context ends, Close
// takes at most another second to sync and unlock. It may be called again.
func (r *Recorder) Close(ctx context.Context) error {
	r.mu.Lock()
	r.closed = true
	goal, since := r.queued, r.attempts
	r.mu.Unlock()
	cause := r.drain(ctx, goal, since)

	r.stop()
	select {
	case <-r.stopped:
	case <-ctx.Done():
		pause(context.Background(), closeGrace, r.stopped)
	}
	select {
	case <-r.stopped:
		return errors.Join(r.report(goal, cause), r.closeErr)
	default:
		return errors.Join(r.report(goal, cause), fmt.Errorf("apir: the recorder is still closing: %w", ctx.Err()))
	}
}

// drain syncs, and waits until goal events have left the queue. It returns why
// it did not. Attempts up to since began too early to count as a final answer.
func (r *Recorder) drain(ctx context.Context, goal, since int64) error {
	wake(r.hurry)
	synced := make(chan error, 1)
	go func() { synced <- r.queue.Sync() }()
	var syncErr error
	select {
	case syncErr = <-synced:
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		r.mu.Lock()
		over, changed := r.stats.Delivered+r.stats.SetAside >= goal || r.stuckAt > since, r.changed
		r.mu.Unlock()
		if over {
			return syncErr
		}
		select {
		case <-changed:
		case <-r.stopped:
			return errors.Join(errRecorderClosed, syncErr)
		case <-ctx.Done():
			return errors.Join(ctx.Err(), syncErr)
		}
	}
}

// report says what is undelivered of the first goal events. The cause is
// dropped if nothing is.
func (r *Recorder) report(goal int64, cause error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := &UndeliveredError{Pending: int(max(goal-r.stats.Delivered-r.stats.SetAside, 0)), SetAside: r.aside}
	if e.Pending > 0 {
		e.Err = errors.Join(cause, r.stats.Err)
	} else if e.SetAside == 0 {
		return r.keepErr
	}
	e.Err = errors.Join(e.Err, r.asideErr, r.keepErr)
	r.aside, r.asideErr = 0, nil
	return e
}
