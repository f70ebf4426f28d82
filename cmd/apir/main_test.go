package main

import (
	"archive/zip"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/apir/apir/internal/testenv"
	"github.com/apir/apir/internal/testexport"
)

const vectors = "../../testdata/vectors"

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"apir": main})
}

// status is the script command "status N ARGS": run apir, and demand that exit
// status.
func status(ts *testscript.TestScript, _ bool, args []string) {
	if err := ts.Exec("apir", args[1:]...); err == nil || err.Error() != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
}

// TestScripts runs each script in a folder that holds the vectors.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:   "testdata/script",
		Setup: func(env *testscript.Env) error { return os.CopyFS(env.WorkDir, os.DirFS(vectors)) },
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": status,
			"unzip": func(ts *testscript.TestScript, _ bool, args []string) {
				z, err := zip.OpenReader(ts.MkAbs(args[0]))
				ts.Check(err)
				defer z.Close()
				ts.Check(os.CopyFS(ts.MkAbs(args[1]), z))
			},
		},
	})
}

// verifyRows runs "apir verify" for each row of a folder's expected.tsv, and
// passes the row's detail and the output to check.
func verifyRows(t *testing.T, dir string, check func(t *testing.T, detail, output string)) {
	rows := strings.Split(strings.TrimRight(string(testexport.Must(os.ReadFile(filepath.Join(dir, "expected.tsv")))), "\n"), "\n")
	for _, row := range rows[1:] {
		cells := strings.Split(row, "\t")
		t.Run(filepath.Base(dir)+"/"+cells[0], func(t *testing.T) {
			t.Parallel()
			cmd := exec.Command("apir", strings.Fields("verify --json "+cells[1]+" "+cells[0])...)
			cmd.Dir, cmd.Env = dir, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
			out, err := cmd.CombinedOutput()
			if want := map[string]int{"pass": 0, "fail": 1, "consistent": 3}[cells[2]]; cmd.ProcessState.ExitCode() != want {
				t.Fatalf("%s: got %v, want exit status %d:\n%s", cells[1], err, want, out)
			}
			check(t, cells[3], string(out))
		})
	}
}

func TestVectors(t *testing.T) {
	verifyRows(t, vectors, func(t *testing.T, detail, output string) {
		if !strings.Contains(output, fmt.Sprintf(`"code": %q`, detail)) && !strings.Contains(output, fmt.Sprintf(`"format": %q`, detail)) {
			t.Errorf("%s is not in:\n%s", detail, output)
		}
	})
}

func TestConformance(t *testing.T) {
	tables := testexport.Must(filepath.Glob(testenv.Conformance(t, "*", "expected.tsv")))
	if len(tables) == 0 {
		t.Fatal("the folder holds no expected.tsv")
	}
	for _, table := range tables {
		verifyRows(t, filepath.Dir(table), func(t *testing.T, detail, output string) {
			if date, ok := strings.CutPrefix(detail, "dated by FreeTSA "); ok && !strings.Contains(output, date) {
				t.Errorf("the date %s is not in:\n%s", date, output)
			}
		})
	}
}
