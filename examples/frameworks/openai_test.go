package frameworks

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/apir/apir"
)

var question = openai.ChatCompletionNewParams{
	Model:    "test-model",
	Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(secret)},
}

// newOpenAI returns a client of a stand-in model, and the bodies that it gets.
func newOpenAI(t *testing.T, sink apir.Sink, model http.HandlerFunc) (openai.Client, chan []byte) {
	bodies := make(chan []byte, 10)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		bodies <- must(io.ReadAll(r.Body))
		model(w, r)
	}))
	t.Cleanup(web.Close)
	return openai.NewClient(OpenAIOption(sink), option.WithBaseURL(web.URL+"/v1"),
		option.WithAPIKey(secret), option.WithQuery("key", secret)), bodies
}

func TestOpenAIWithARetry(t *testing.T) {
	const answer = `{"choices":[{"message":{"role":"assistant","content":"` + secret + `"}}]}`
	book := newLogBook(t)
	client, bodies := newOpenAI(t, book, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Header.Get("X-Stainless-Retry-Count") == "0" {
			w.Header().Set("Retry-After-Ms", "1")
			http.Error(w, secret, http.StatusTooManyRequests)
			return
		}
		must(io.WriteString(w, answer))
	})
	if got := must(client.Chat.Completions.New(t.Context(), question)).Choices[0].Message.Content; got != secret {
		t.Errorf("the model said %q", got)
	}

	got := calls[apir.HTTPCall](t, book, 2)
	if c := got[0]; c.Data.Status != http.StatusTooManyRequests || c.Data.Outcome != apir.OutcomeError || c.Input != hashOf(<-bodies) {
		t.Errorf("the first try is recorded as %+v", c)
	}
	if c := got[1]; c.Data.Path != "/v1/chat/completions" || c.Data.Outcome != apir.OutcomeSuccess ||
		c.Input != hashOf(<-bodies) || c.Output != hashOf(answer) || c.Data.ResponsePartial {
		t.Errorf("the second try is recorded as %+v", c)
	}
}

// The model sends each line only once the client has the one before, and keeps
// the response open after the last.
func TestOpenAIStreaming(t *testing.T) {
	const chunk, done = `data: {"choices":[{"delta":{"content":"` + secret + `"}}]}` + "\n\n", "data: [DONE]\n\n"
	book, seen := newLogBook(t), make(chan struct{}, 2)
	client, bodies := newOpenAI(t, book, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, line := range []string{chunk, chunk, done} {
			must(io.WriteString(w, line))
			w.(http.Flusher).Flush()
			select {
			case <-seen:
			case <-r.Context().Done():
			}
		}
	})
	stream, text := client.Chat.Completions.NewStreaming(t.Context(), question), ""
	for stream.Next() {
		text += stream.Current().Choices[0].Delta.Content
		seen <- struct{}{}
	}
	if text != secret+secret || stream.Err() != nil {
		t.Fatalf("streamed %q, %v", text, stream.Err())
	}

	// The SDK closes the body at [DONE], without waiting for its end.
	c := calls[apir.HTTPCall](t, book, 1)[0]
	if c.Data.Outcome != apir.OutcomeSuccess || !c.Data.ResponsePartial || c.Input != hashOf(<-bodies) || c.Output != hashOf(chunk+chunk+done) {
		t.Errorf("recorded %+v", c)
	}
}
