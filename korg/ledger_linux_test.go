package korg_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/apir/apir/korg"
)

// A limit on file size fails a write partway, as a full disk does.
func TestPartialWriteIsTakenBack(t *testing.T) {
	before, _ := write(noKeys, korg.Call{Agent: "a", Tool: "t", Args: strings.Repeat("x", 2<<20)})
	path := tempLedger(t, before)
	l := open(t, path, noKeys)

	var usual syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(len(before) + 50), Max: usual.Max}); err != nil {
		t.Fatal(err)
	}
	_, full := l.Append(t.Context(), anyTool)
	if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual); err != nil {
		t.Fatal(err)
	}
	if !errors.Is(full, syscall.EFBIG) || contents(path) != before {
		t.Fatalf("%d bytes were left, with %v", len(contents(path))-len(before), full)
	}

	tip := must(l.Append(t.Context(), anyTool))
	if got := outcome(verify(t, contents(path), korg.Options{Heads: []string{tip.Hash}})); got != "Verified" || tip.SeqID != 2 {
		t.Errorf("event %d is %s", tip.SeqID, got)
	}
}
