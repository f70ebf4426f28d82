package frameworks

import (
	"errors"
	"testing"

	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/components/tool/utils"
	"github.com/cloudwego/eino/compose"
	"github.com/cloudwego/eino/schema"

	"github.com/apir/apir"
)

// askEino runs one tool call, as a model would ask for it, through a chain.
func askEino(t *testing.T, config compose.ToolsNodeConfig, arguments string) (string, error) {
	node := must(compose.NewToolNode(t.Context(), &config))
	chain := must(compose.NewChain[*schema.Message, []*schema.Message]().AppendToolsNode(node).Compile(t.Context()))
	answers, err := chain.Invoke(t.Context(), schema.AssistantMessage("", []schema.ToolCall{
		{ID: "1", Function: schema.FunctionCall{Name: "search", Arguments: arguments}},
	}))
	if err != nil {
		return "", err
	}
	return answers[0].Content, nil
}

func TestEinoTypedTool(t *testing.T) {
	book := newLogBook(t)
	wrapped := must(utils.InferTool("search", "Search the catalogue.", apir.WrapTool(book, "search", search)))
	must(askEino(t, compose.ToolsNodeConfig{Tools: []tool.BaseTool{wrapped}}, `{"text": "`+secret+`"}`))
	wantTool(t, calls[apir.ToolCall](t, book, 1)[0], "search", apir.OutcomeSuccess,
		hashOf(query{secret}), hashOf(hits{[]string{"<about> " + secret}}))
}

func TestEinoMiddleware(t *testing.T) {
	book := newLogBook(t)
	config := compose.ToolsNodeConfig{
		Tools:               []tool.BaseTool{must(utils.InferTool("search", "Search the catalogue.", search))},
		ToolCallMiddlewares: []compose.ToolMiddleware{EinoMiddleware(book)},
	}
	good, bad := `{"text": "`+secret+`"}`, `{"text": "fail `+secret+`"}`
	answer := must(askEino(t, config, good))
	if _, err := askEino(t, config, bad); !errors.Is(err, searchError("no index for fail "+secret)) {
		t.Errorf("got %v, want the tool's own error", err)
	}

	got := calls[apir.ToolCall](t, book, 2)
	wantTool(t, got[0], "search", apir.OutcomeSuccess, hashOf(good), hashOf(answer))
	wantTool(t, got[1], "search", apir.OutcomeError, hashOf(bad), "")
}
