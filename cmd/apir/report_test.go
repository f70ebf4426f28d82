package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestReportFlag(t *testing.T) {
	testscript.Run(t, testscript.Params{Files: []string{"testdata/report.txtar"}})
}
