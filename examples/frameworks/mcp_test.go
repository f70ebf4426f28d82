package frameworks

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/apir/apir"
)

// connectMCP serves the search tool over streamable HTTP, and counts its runs.
func connectMCP(t *testing.T, middleware mcp.Middleware) (*mcp.ClientSession, chan query) {
	runs := make(chan query, 10)
	server := mcp.NewServer(&mcp.Implementation{Name: "catalogue"}, nil)
	server.AddReceivingMiddleware(middleware)
	mcp.AddTool(server, &mcp.Tool{Name: "search"}, func(ctx context.Context, _ *mcp.CallToolRequest, q query) (*mcp.CallToolResult, hits, error) {
		runs <- q
		found, err := search(ctx, q)
		return nil, found, err
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(web.Close)
	client := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil)
	session := must(client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: web.URL}, nil))
	t.Cleanup(func() { session.Close() })
	return session, runs
}

func TestMCP(t *testing.T) {
	book := newLogBook(t)
	session, _ := connectMCP(t, MCPMiddleware(book))
	good, bad := query{secret}, query{"fail " + secret}

	must(session.ListTools(t.Context(), nil))
	found := must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "search", Arguments: good}))
	failed := must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "search", Arguments: bad}))
	if found.IsError || !failed.IsError {
		t.Errorf("the client got %+v and %+v", found, failed)
	}
	if _, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "no\x00such", Arguments: good}); err == nil {
		t.Error("an unknown tool gave no error")
	}

	got := calls[apir.ToolCall](t, book, 3)
	wantTool(t, got[0], "search", apir.OutcomeSuccess, hashOf(good), hashOf(MCPOutput{found.Content, found.StructuredContent}))
	wantTool(t, got[1], "search", apir.OutcomeError, hashOf(bad), hashOf(MCPOutput{failed.Content, failed.StructuredContent}))
	wantTool(t, got[2], `no\x00such`, apir.OutcomeError, hashOf(good), "")
}

func TestMCPGate(t *testing.T) {
	book := newLogBook(t)
	session, runs := connectMCP(t, MCPMiddleware(book, apir.ToolOptions[jsontext.Value]{
		Gate: func(context.Context, jsontext.Value) error { return errors.New("not today") },
	}))
	if _, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "search", Arguments: query{secret}}); err == nil || len(runs) > 0 {
		t.Errorf("the tool ran %d times, with error %v", len(runs), err)
	}
	wantTool(t, calls[apir.ToolCall](t, book, 1)[0], "search", apir.OutcomeDenied, hashOf(query{secret}), "")
}
