package main

import (
	"bytes"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	story := regexp.MustCompile(`(?s)Tool find_order: success\n.*Tool refund: success\n.*Verified: 3 entries.*Caught at entry 3: [^\n]*changed.*Caught at entry 3: [^\n]*receipt`)
	if !story.MatchString(out.String()) {
		t.Errorf("the output does not match %s:\n%s", story, &out)
	}
}

func TestTheCodeToCopyFitsOneScreen(t *testing.T) {
	code, err := os.ReadFile("agent.go")
	if lines := bytes.Count(code, []byte("\n")); err != nil || lines > 40 {
		t.Errorf("agent.go has %d lines (%v), want at most 40", lines, err)
	}
}
