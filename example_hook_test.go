package apir_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/apir/apir"
)

// printingSink stands in for a Recorder.
type printingSink struct{}

func (printingSink) Record(_ context.Context, e apir.Event) error {
	switch call := e.Data.(type) {
	case apir.ToolCall:
		fmt.Printf("%s: %s %s", e.Type, call.Tool, call.Outcome)
	case apir.HTTPCall:
		fmt.Printf("%s: %s %s %d", e.Type, call.Method, call.Path, call.Status)
	}
	fmt.Printf(", in %.8q, out %.8q\n", e.Input, e.Output)
	return nil
}

func ExampleWrapTool() {
	var rec printingSink
	search := func(_ context.Context, query string) ([]string, error) {
		return []string{"kettle", "teapot"}, nil
	}

	search = apir.WrapTool(rec, "search", search)

	fmt.Println(search(context.Background(), "things that hold tea"))
	// Output:
	// tool_call: search success, in "cd116b2e", out "3a43f456"
	// [kettle teapot] <nil>
}

func ExampleToolOptions() {
	var rec printingSink
	refund := func(_ context.Context, cents int) (string, error) { return "done", nil }

	refund = apir.WrapTool(rec, "refund", refund, apir.ToolOptions[int]{
		RecordFirst: true,
		Gate: func(_ context.Context, cents int) error {
			if cents > 5000 {
				return errors.New("ask a person")
			}
			return nil
		},
	})

	for _, cents := range []int{4900, 9900} {
		if _, err := refund(context.Background(), cents); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// input: refund started, in "0ec89b31", out ""
	// tool_call: refund success, in "0ec89b31", out "a4c3ed04"
	// decision: refund denied, in "21cedfef", out ""
	// ask a person
}

func ExampleToolBytes() {
	text, err := apir.ToolBytes(struct {
		Query string `json:"query"`
		Limit int    `json:"limit"`
	}{"tea & cake", 5})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n%s\n", text, apir.Hash(text))
	// Output:
	// {"limit":5,"query":"tea & cake"}
	// 93747f4c3ba68f0cb6aa1d66ec0fb51a2b056d6791d41c7113e8aceef0972fae
}

func ExampleWrapTransport() {
	var rec printingSink
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		prompt, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "you said %s", prompt)
	}))
	defer model.Close()

	client := &http.Client{Transport: apir.WrapTransport(rec, nil)}

	resp, err := client.Post(model.URL+"/v1/chat?key=secret", "text/plain", strings.NewReader("hello"))
	if err != nil {
		log.Fatal(err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	fmt.Println(string(answer), err)
	// Output:
	// action: POST /v1/chat 200, in "2cf24dba", out "3455f047"
	// you said hello <nil>
}
