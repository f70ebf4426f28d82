//go:build unix

package apir_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/testenv"
	"github.com/apir/apir/internal/testexport"
)

// startPostgres starts PostgreSQL 17 on a Unix socket, and returns a function
// that runs a script through psql and returns the lines printed.
func startPostgres(t *testing.T) func(script string) []string {
	bin := filepath.Dir(testexport.Must(filepath.EvalSymlinks(testenv.Program(t, "initdb"))))
	// A short path, because a socket's is limited, and one that "nobody" can enter.
	dir := testexport.Must(os.MkdirTemp("", "pg"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "PGCLIENTENCODING=UTF8", "PGTZ=UTC")
		if os.Geteuid() == 0 { // the server refuses to run as root
			const nobody = 65534
			testexport.Must(0, os.Chown(dir, nobody, nobody))
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		return cmd
	}
	if version, _ := command("initdb", "--version").Output(); !strings.Contains(string(version), ") 17.") {
		testenv.Missing(t, fmt.Sprintf("initdb is not PostgreSQL 17: %s", version))
	}
	if out, err := command("initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v: %s", err, out)
	}

	server := command("postgres", "-D", "data", "-k", dir, "-c", "listen_addresses=", "-c", "fsync=off")
	log := testexport.Must(server.StderrPipe())
	testexport.Must(0, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGINT)
		_ = server.Wait()
	})
	for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "ready to accept connections"); {
		if !lines.Scan() {
			t.Fatal("the server stopped")
		}
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()

	return func(script string) []string {
		psql := command("psql", "-h", dir, "-U", "test", "-d", "postgres", "-XAtq", "-v", "ON_ERROR_STOP=1")
		var complaints strings.Builder
		psql.Stdin, psql.Stderr = strings.NewReader(script), &complaints
		out, err := psql.Output()
		if err != nil {
			t.Fatalf("psql: %v: %s", err, &complaints)
		}
		return strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
	}
}

func TestAgainstPostgres(t *testing.T) {
	run, rng := startPostgres(t), testenv.Rand()

	t.Run("jsonb", func(t *testing.T) {
		inputs := []string{
			`1e131071`, `1e131072`, `10e131070`, `10e131071`, `0.01e131073`, `0.01e131074`, `1e-16383`, `1e-16384`, `1.0e-16383`, `0e-16383`, `0e-16384`,
			`0e1073741823`, `0e1073741824`, `0.0e1073741823`, `-0e-3`, `1e99999999999`, `"\u0000"`, `{"\u0000":1}`, `"\ud800"`, `"\udc00\ud800"`, `"\uffff"`,
			`{"a":"\u0000","a":1}`, `{"a":1e131072,"a":1}`,
		}
		for range 5000 {
			inputs = append(inputs, testenv.JSON(rng, 4))
		}
		script := "create function try(t text) returns text as $$ begin return t::jsonb::text; exception when others then return 'refused'; end $$ language plpgsql;\n"
		for _, in := range inputs {
			script += "select try($$" + in + "$$);\n"
		}
		printed := run(script)
		for i, in := range inputs {
			got, err := apir.CanonicalJSON([]byte(in))
			if err != nil {
				got = []byte("refused")
			}
			if string(got) != printed[i] {
				t.Errorf("%s:\n got %.300s\nwant %.300s", in, got, printed[i])
			}
		}
	})

	t.Run("entries", func(t *testing.T) {
		var entries []string
		var script strings.Builder
		for i := range 3000 {
			at := fmt.Sprintf("%s%s23:59:%02d%s%s",
				testenv.Pick(rng, "2026-12-31", "2028-02-29", "1999-01-01"), testenv.Pick(rng, "T", " "), testenv.Pick(rng, 0, 9, 59),
				testenv.Pick(rng, "", ".0", ".120", ".000001", ".9999995", fmt.Sprintf(".%06d5", rng.IntN(1e6)), fmt.Sprintf(".%09d", rng.IntN(1e9))),
				testenv.Pick(rng, "Z", "+00", "+00:00", "-00:00", "+09:30", "-0800", "+14", "+05:45:30"))
			data, summary := testenv.JSON(rng, 3), testenv.Pick(rng, "null", `""`, `"a\n\"é\" \u001f/😀"`)
			const agent = "6F1C2E0A-0000-4000-8000-00000000000a"
			entries = append(entries, fmt.Sprintf(`{"agent_id":%q,"sequence_number":%d,"event_type":"action","timestamp":%q,"data_accessed":%s,"reasoning_summary":%s,"output_hash":"ab"}`,
				agent, i+1, at, data, summary))
			fmt.Fprintf(&script, `select jsonb_build_object('agent_id', '%s'::uuid, 'sequence_number', %d::bigint, 'event_type', 'action', 'input_hash', null,
				'output_hash', 'ab', 'reasoning_summary', $$%s$$::jsonb #>> '{}', 'data_accessed', $$%s$$::jsonb, 'timestamp', '%s'::timestamptz, 'prev_chain_hash', null)::text;`+"\n",
				agent, i+1, summary, data, at)
		}
		printed := run(script.String())
		for i, text := range entries {
			var e apir.Entry
			testexport.Must(0, e.UnmarshalJSON([]byte(text)))
			if got, err := e.Canonical(); string(got) != printed[i] {
				t.Errorf("%s:\n got %s, %v\nwant %s", text, got, err, printed[i])
			}
		}
	})
}
