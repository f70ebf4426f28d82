package main

import (
	"strings"
	"testing"
)

func TestVerdictStaysInView(t *testing.T) {
	short := "Failed: a.zip\n"
	long := short + strings.Repeat("a finding\n", 30)
	if got := keepInView(long, true); got != long+"\n"+short {
		t.Errorf("on a terminal: %q", got)
	}
	if keepInView(long, false) != long || keepInView(short, true) != short {
		t.Error("the verdict is repeated in a pipe, or below a short result")
	}
}
