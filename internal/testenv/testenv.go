// Package testenv finds the outside programs and data that tests compare with.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Program returns the path of the first of the named programs on PATH. If there
// is none it skips the test, as [Missing] does.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Missing(t, names[0]+" is not on PATH")
	return ""
}

// Missing skips the test, or fails it when APIR_REQUIRE_TOOLS is set.
func Missing(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("APIR_REQUIRE_TOOLS") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// Conformance returns a path inside the folder that APIR_CONFORMANCE names, and
// skips the test when it names none.
func Conformance(t testing.TB, elem ...string) string {
	t.Helper()
	dir := os.Getenv("APIR_CONFORMANCE")
	if dir == "" {
		t.Skip("APIR_CONFORMANCE is not set")
	}
	return filepath.Join(append([]string{dir}, elem...)...)
}
