package frameworks

import (
	"net/http"

	"github.com/openai/openai-go/v3/option"

	"github.com/apir/apir"
)

// OpenAIOption records every request of an openai-go client, streamed or not:
//
//	client := openai.NewClient(frameworks.OpenAIOption(rec))
//
// Any other SDK that takes an [http.Client] works the same way.
func OpenAIOption(sink apir.Sink) option.RequestOption {
	return option.WithHTTPClient(&http.Client{Transport: apir.WrapTransport(sink, nil)})
}
