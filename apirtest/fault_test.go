package apirtest_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

var threeEvents = slices.Repeat([]apir.Event{{Type: apir.EventAction, Summary: "s"}}, 3)

func TestScript(t *testing.T) {
	srv, agent := start(t)
	steps := []struct {
		fault    apirtest.Fault
		want     error
		recorded int
	}{
		{apirtest.RateLimited("7"), apir.ErrRateLimited, 0},
		{nil, nil, 3},
		{apirtest.Partial(2), apir.ErrPartlyRecorded, 2},
		{apirtest.Partial(0), apir.ErrPartlyRecorded, 0},
		{apirtest.Partial(3), nil, 3},
		{apirtest.LostAnswer(), apir.ErrOutcomeUnknown, 3},
		{apirtest.Outage(), apir.ErrOutcomeUnknown, 0},
		{apirtest.Slow(time.Millisecond), nil, 3},
	}
	for _, step := range steps {
		srv.Script("/api/v1/", step.fault)
	}
	for i, step := range steps {
		must(srv.Client().Keys(t.Context())) // another path takes no fault
		before := len(srv.Entries(agent))
		_, err := srv.Client().Send(t.Context(), agent, threeEvents...)
		if n := len(srv.Entries(agent)) - before; !errors.Is(err, step.want) || n != step.recorded {
			t.Errorf("step %d recorded %d with error %v, want %d and %v", i, n, err, step.recorded, step.want)
		}
		if e, ok := errors.AsType[*apir.SendError](err); i == 0 && (!ok || e.RetryAfter != 7*time.Second) {
			t.Errorf("no wait of 7 s in %#v", err)
		}
	}
	if events, all := srv.Requests("/api/v1/events"), srv.Requests("/"); events != len(steps) || all != 2*len(steps) {
		t.Errorf("counted %d of %d requests", events, all)
	}
}

func TestAlways(t *testing.T) {
	srv, _ := start(t)
	want := func(statuses ...int) {
		t.Helper()
		for _, status := range statuses {
			if got := ask(t, http.MethodGet, srv.URL+"/.well-known/jwks.json", "").status; got != status {
				t.Errorf("answered %d, want %d", got, status)
			}
		}
	}
	srv.Always("/", apirtest.Outage())
	srv.Script("/", nil)
	want(200, 503, 503)
	srv.Always("/.well-known/", nil)
	want(200)
}

func TestHangEnds(t *testing.T) {
	for _, byClose := range []bool{false, true} {
		srv, agent := start(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		released := make(chan struct{})
		srv.Always("/", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			defer close(released)
			if byClose {
				go srv.Close()
			} else {
				cancel()
			}
			apirtest.Hang()(w, r, next)
		})
		_, err := srv.Client().Send(ctx, agent, threeEvents...)
		if <-released; !errors.Is(err, apir.ErrOutcomeUnknown) || len(srv.Entries(agent)) != 1 {
			t.Errorf("%d entries, error %v", len(srv.Entries(agent)), err)
		}
	}
}
