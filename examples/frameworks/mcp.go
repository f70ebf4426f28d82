package frameworks

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/apir/apir"
)

// errIsError stands for a result with IsError set, which is how MCP reports
// that a tool failed.
var errIsError = errors.New("the tool's result is an error")

// MCPMiddleware records every tool call that a server receives:
//
//	server.AddReceivingMiddleware(frameworks.MCPMiddleware(rec))
//
// The hashes are of the call's arguments and of an [MCPOutput].
func MCPMiddleware(sink apir.Sink, opts ...apir.ToolOptions[jsontext.Value]) mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (result mcp.Result, err error) {
			call, ok := req.(*mcp.CallToolRequest)
			if !ok || call.Params == nil {
				return next(ctx, method, req)
			}
			tool := func(ctx context.Context, _ jsontext.Value) (*MCPOutput, error) {
				result, err = next(ctx, method, req)
				r, _ := result.(*mcp.CallToolResult)
				if err != nil || r == nil {
					return nil, err
				}
				out := &MCPOutput{r.Content, r.StructuredContent}
				if r.IsError {
					return out, errIsError
				}
				return out, nil
			}
			_, err = apir.WrapTool(sink, call.Params.Name, tool, opts...)(ctx, jsontext.Value(call.Params.Arguments))
			if errors.Is(err, errIsError) {
				return result, nil
			}
			return result, err
		}
	}
}

// An MCPOutput is the part of a result that is hashed. It leaves out what the
// protocol adds on the way, so a client can rebuild it from what it received.
type MCPOutput struct {
	Content    []mcp.Content `json:"content,omitempty"`
	Structured any           `json:"structuredContent,omitempty"`
}
