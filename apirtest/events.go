package apirtest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

// The endpoint's rules are stated here apart from the client's, so that a test
// of one against the other can fail.
const (
	maxBatch     = 50
	maxPerMinute = 600
	maxSummary   = 1000 // UTF-16 units
	maxData      = 8192 // bytes
)

var eventTypes = []string{"action", "decision", "tool_call", "input", "output", "reasoning", "data_access", "error"}

// throughJavaScript is JSON.stringify after JSON.parse, but for the order of
// members, which the database does not keep.
var throughJavaScript = canon.Style{
	Compare: bytes.Compare, LastWins: true,
	Number: func(dst, literal []byte) ([]byte, error) {
		if out, err := canon.Stringify.Number(dst, literal); err == nil {
			return out, nil
		}
		return append(dst, "null"...), nil // as Infinity prints
	},
}

type receipt struct {
	ID        string    `json:"id"`
	Sequence  int64     `json:"sequence"`
	ChainHash string    `json:"chain_hash"`
	Type      string    `json:"type"`
	At        time.Time `json:"at"`
}

type recorded struct {
	Recorded int       `json:"recorded"`
	AgentID  string    `json:"agent_id"`
	Events   []receipt `json:"events"`
}

type partlyRecorded struct {
	Error    string `json:"error"`
	Recorded int    `json:"recorded"`
	FailedAt int    `json:"failed_at"`
}

func (s *Server) serveEvents(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+s.APIKey {
		reply(w, http.StatusUnauthorized, refusal{"invalid API key"})
		return
	}
	batch, err := readBatch(r.Body)
	if err != nil {
		reply(w, http.StatusBadRequest, refusal{err.Error()})
		return
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.agent(batch[0].AgentID); err != nil {
		reply(w, http.StatusNotFound, refusal{"agent not found"})
		return
	}
	if wait := s.admit(len(batch)); wait > 0 {
		RateLimited(strconv.Itoa(int(math.Ceil(wait.Seconds()))))(w, r, nil)
		return
	}
	answer := recorded{Recorded: len(batch), AgentID: batch[0].AgentID}
	for i := range batch {
		// What JavaScript accepts and the database does not, such as NUL, fails here.
		var row *row
		if r.Context().Value(failAt{}) != i {
			row, _ = s.append(&batch[i])
		}
		if row == nil {
			reply(w, http.StatusMultiStatus, partlyRecorded{"the event could not be stored", i, i})
			return
		}
		answer.Events = append(answer.Events, receipt{row.id, row.sequence, row.hash, row.eventType, row.time})
	}
	reply(w, http.StatusCreated, answer)
}

// admit counts n events against the last minute's, or says how long they must
// wait. No window is stricter than this sliding one.
func (s *Server) admit(n int) time.Duration {
	now := s.Clock.Now()
	s.admitted = slices.DeleteFunc(s.admitted, func(t time.Time) bool { return now.Sub(t) >= time.Minute || t.After(now) })
	if over := len(s.admitted) + n - maxPerMinute; over > 0 {
		return s.admitted[over-1].Add(time.Minute).Sub(now)
	}
	s.admitted = append(s.admitted, slices.Repeat([]time.Time{now}, n)...)
	return 0
}

// readBatch checks a whole request, and returns its events, at least one.
func readBatch(body io.Reader) ([]apir.Entry, error) {
	text, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	request, err := (&canon.Tree{LoneSurrogates: true}).Parse(text)
	if err != nil {
		return nil, errors.New("the body is not JSON")
	}
	events := slices.Collect(request.Get("events").Elements())
	if len(events) == 0 || len(events) > maxBatch {
		return nil, fmt.Errorf("events must be an array of 1 to %d events", maxBatch)
	}
	agentID := string(request.Get("agent_id").Text())
	if agentID == "" {
		return nil, errors.New("agent_id is required")
	}
	batch := make([]apir.Entry, len(events))
	for i, event := range events {
		if batch[i], err = readEvent(event); err != nil {
			return nil, fmt.Errorf("events[%d]: %w", i, err)
		}
		batch[i].AgentID = agentID
	}
	return batch, nil
}

func readEvent(v canon.Value) (e apir.Entry, err error) {
	if e.Type = string(v.Get("type").Text()); !slices.Contains(eventTypes, e.Type) {
		return e, errors.New("type must be one of " + strings.Join(eventTypes, ", "))
	}
	// JavaScript trims U+FEFF, and does not trim U+0085.
	summary := strings.TrimFunc(string(v.Get("summary").Text()), func(r rune) bool {
		return r == '\ufeff' || r != '\u0085' && unicode.IsSpace(r)
	})
	if summary == "" || utf16Len(summary) > maxSummary {
		return e, fmt.Errorf("summary must be text of 1 to %d characters", maxSummary)
	}
	e.Summary = &summary
	if e.InputHash, err = readHash(v, "input_hash"); err != nil {
		return e, err
	}
	if e.OutputHash, err = readHash(v, "output_hash"); err != nil {
		return e, err
	}
	if data := v.Get("data"); !data.Null() {
		if e.Data, err = throughJavaScript.Append(nil, data); err != nil || data.Kind() != '{' || len(e.Data) > maxData {
			return e, fmt.Errorf("data must be an object of at most %d bytes", maxData)
		}
	}
	return e, nil
}

func readHash(event canon.Value, name string) (*string, error) {
	v := event.Get(name)
	if v.Null() {
		return nil, nil
	}
	if _, err := apir.ParseDigest(string(v.Text())); err != nil {
		return nil, errors.New(name + " must be 64 hex digits or null")
	}
	return new(string(v.Text())), nil
}

// utf16Len is JavaScript's length. It counts lead bytes, because the text may
// hold lone surrogates.
func utf16Len(s string) (n int) {
	for _, c := range []byte(s) {
		switch {
		case c >= 0xf0:
			n += 2
		case c&0xc0 != 0x80:
			n++
		}
	}
	return n
}
