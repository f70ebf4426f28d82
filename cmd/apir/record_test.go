package main

import (
	"os"
	"strconv"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/apir/apir/apirtest"
)

func TestRecord(t *testing.T) {
	s := apirtest.NewServer()
	t.Cleanup(s.Close)
	agent := s.NewAgent("shell")
	testscript.Run(t, testscript.Params{
		Files: []string{"testdata/record.txtar"},
		Setup: func(env *testscript.Env) error {
			env.Setenv("URL", s.URL)
			env.Setenv("APIR_API_KEY", s.APIKey)
			env.Setenv("APIR_AGENT_ID", agent)
			return os.WriteFile(env.WorkDir+"/root.pem", s.Authority.RootPEM(), 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"outage":  func(*testscript.TestScript, bool, []string) { s.Always("/", apirtest.Outage()) },
			"restore": func(*testscript.TestScript, bool, []string) { s.Always("/", nil) },
			"entries": func(ts *testscript.TestScript, _ bool, _ []string) {
				ts.Check(json.MarshalWrite(ts.Stdout(), s.Entries(agent)))
			},
			// "export N" cuts the log book to N entries, stamps it and exports it.
			"export": func(ts *testscript.TestScript, _ bool, args []string) {
				n, err := strconv.Atoi(args[0])
				ts.Check(err)
				ts.Check(s.Tamper(agent, s.Entries(agent)[:n]))
				ts.Check(s.Stamp())
				f, err := os.Create(ts.MkAbs("export.zip"))
				ts.Check(err)
				ts.Check(s.Export(f, apirtest.ExportOptions{}))
				ts.Check(f.Close())
			},
			"status": status,
		},
	})
}
