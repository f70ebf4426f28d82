package apirtest_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/apir/apir"
	"github.com/apir/apir/apirtest"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// start returns a server whose clock is stopped at noon, and its one agent.
func start(t testing.TB) (*apirtest.Server, string) {
	srv := apirtest.NewServer()
	t.Cleanup(srv.Close)
	srv.Clock.Set(noon)
	return srv, srv.NewAgent("Refund desk")
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// ask makes a request, with header given as names and values in turn.
func ask(t testing.TB, method, url, body string, header ...string) answer {
	t.Helper()
	req := must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	return answer{resp.StatusCode, resp.Header, string(must(io.ReadAll(resp.Body)))}
}

// post sends events, given as JSON, without the client's own checks.
func post(t testing.TB, srv *apirtest.Server, agent string, events ...string) answer {
	t.Helper()
	body := `{"agent_id":"` + agent + `","events":[` + strings.Join(events, ",") + `]}`
	return ask(t, http.MethodPost, srv.URL+"/api/v1/events", body, "Authorization", "Bearer "+srv.APIKey)
}

func export(srv *apirtest.Server, opts apirtest.ExportOptions) *bytes.Reader {
	var zip bytes.Buffer
	check(srv.Export(&zip, opts))
	return bytes.NewReader(zip.Bytes())
}

// audit exports and verifies. A report that is only Consistent is no error.
func audit(t testing.TB, srv *apirtest.Server, opts apirtest.ExportOptions) (*apir.Report, error) {
	zip := export(srv, opts)
	v, err := apir.VerifyExportZip(t.Context(), zip, zip.Size(), apir.ExportOptions{Roots: srv.Authority.Roots(), AllowConsistent: true})
	if err != nil {
		return nil, err
	}
	return v.Report(), nil
}
