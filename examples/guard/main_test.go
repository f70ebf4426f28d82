package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestRun(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	story := regexp.MustCompile(`good standing.*\n  200 refunded 120.00 AUD\n` +
		`.*revoked.*\n  403 .*"live_status".*\n` +
		`.*another's papers.*\n  403 .*"wrong_agent".*\n` +
		`.*250.01 AUD.\n  403 .*over its cap of 250 AUD\n$`)
	if !story.MatchString(out.String()) {
		t.Errorf("the output does not match %s:\n%s", story, &out)
	}
}
