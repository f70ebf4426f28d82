package apir_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"

	"github.com/apir/apir"
)

// The golden spool is of the first format, which every release must open. It
// holds two delivered events, their receipts, and two that are pending.
const (
	goldenSpool = "testdata/spool-v1"
	goldenAgent = "5cdfc59e-3e5a-46f5-820e-afdbd9363b81"
)

func TestGoldenSpoolOpens(t *testing.T) {
	inBubble(t, func(t *testing.T, b *bubble) {
		if err := os.CopyFS(b.dir, os.DirFS(goldenSpool)); err != nil {
			t.Fatal(err)
		}
		b.misbehave(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			var body bytes.Buffer
			_, _ = body.ReadFrom(r.Body)
			r.Body = io.NopCloser(strings.NewReader(strings.Replace(body.String(), goldenAgent, b.agent, 1)))
			rewriting(b.agent, goldenAgent)(w, r, next)
		})
		wantDelivered(t, b.open(apir.RecorderOptions{AgentID: goldenAgent}).Close)
		b.wantLog(stepNames(2, 4))
		if n := len(spoolReceipts(t, b.dir)); n != 4 {
			t.Errorf("%d receipts", n)
		}
	})
}

func TestReadReceipts(t *testing.T) {
	golden := string(spoolFile(t, goldenSpool, "receipts.jsonl"))
	want := spoolReceipts(t, goldenSpool)
	if last := (apir.Receipt{
		AgentID: goldenAgent, ID: "73124b0f-70bd-4f76-a860-df936060f475", Sequence: 3, Type: "action",
		ChainHash: apir.Hash("3").String(), At: time.Date(2027, 1, 2, 14, 30, 21, 597359000, time.UTC),
	}); len(want) != 2 || want[1] != last {
		t.Fatalf("got %+v", want)
	}

	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(golden)
	for name, text := range map[string]string{
		"byte order mark":   "\ufeff" + golden,
		"CRLF":              strings.ReplaceAll(golden, "\n", "\r\n\r\n"),
		"UTF-16":            utf16,
		"no last line feed": strings.TrimSpace(golden),
		"no format":         strings.ReplaceAll(golden, `"format":"apir-receipt/1",`, ""),
		"re-indented":       strings.NewReplacer("{", "{\n  ", ",", ",\n  ", "}", "\n}").Replace(golden),
	} {
		if got, err := apir.ReadReceipts(strings.NewReader(text)); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}

	for cause, text := range map[string]string{
		"no receipt":     "\n",
		"cut short":      golden[:len(golden)-9],
		"apir-receipt/2": strings.Replace(golden, "/1", "/2", 1),
		"agent_id":       strings.Replace(golden, goldenAgent, "bot", 1),
		"2: sequence":    strings.Replace(golden, `"sequence":3`, `"sequence":0`, 1),
		"2: chain_hash":  strings.Replace(golden, want[1].ChainHash, "00", 1),
		"given twice":    strings.Replace(golden, `"sequence":3`, `"sequence":3,"sequence":2`, 1),
	} {
		if got, err := apir.ReadReceipts(strings.NewReader(text)); got != nil || !errors.Is(err, apir.ErrMalformed) || !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%s: got %v, %v", cause, got, err)
		}
	}
}

func FuzzReadReceipts(f *testing.F) {
	f.Add(spoolFile(f, goldenSpool, "receipts.jsonl"))
	f.Fuzz(func(t *testing.T, data []byte) {
		receipts, err := apir.ReadReceipts(bytes.NewReader(data))
		if err != nil {
			if _, ok := errors.AsType[*apir.Error](err); !ok {
				t.Fatal(err)
			}
			return
		}
		var saved bytes.Buffer
		for _, receipt := range receipts {
			if err := json.MarshalWrite(&saved, receipt); err != nil {
				t.Fatal(err)
			}
			saved.WriteByte('\n')
		}
		if again, err := apir.ReadReceipts(&saved); !slices.Equal(again, receipts) {
			t.Fatalf("%v became %v (%v)", receipts, again, err)
		}
	})
}

// Whatever the endpoint answers, Send claims no more than it sent.
func FuzzSendAnswer(f *testing.F) {
	receipt := `{"sequence":2,"chain_hash":"` + apir.Hash("").String() + `","at":"2027-01-02T03:04:05Z"}`
	f.Add(uint8(1), `{"recorded":2,"events":[`+receipt+`,`+strings.Replace(receipt, ":2,", ":3,", 1)+`]}`, "")
	f.Add(uint8(7), `{"error":"x","recorded":1,"failed_at":1,"events":[`+receipt+`]}`, "")
	f.Add(uint8(229), `{"error":"x"}`, "12")
	f.Fuzz(func(t *testing.T, status uint8, body, retryAfter string) {
		client := clientFor(t, apir.ClientOptions{BaseURL: "http://localhost", APIKey: "key", HTTPClient: &http.Client{
			Transport: offlineTransport(func(*http.Request) (*http.Response, error) {
				return &http.Response{
					StatusCode: 200 + int(status), Header: http.Header{"Retry-After": {retryAfter}},
					Body: io.NopCloser(strings.NewReader(body)),
				}, nil
			}),
		}})
		receipts, err := client.Send(t.Context(), goldenAgent, stepEvents(0, 2)...)
		if e, ok := errors.AsType[*apir.SendError](err); ok {
			if e.Recorded > 1 || len(receipts) > e.Recorded || e.RetryAfter < 0 || e.RetryAfter > time.Hour {
				t.Fatalf("%d receipts with %#v", len(receipts), e)
			}
		} else if err != nil || len(receipts) != 2 || status > 1 {
			t.Fatalf("%d receipts with %v", len(receipts), err)
		}
	})
}
