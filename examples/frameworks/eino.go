package frameworks

import (
	"context"

	"github.com/cloudwego/eino/compose"

	"github.com/apir/apir"
)

// EinoMiddleware records every call of a tools node's invokable tools:
//
//	compose.ToolsNodeConfig{Tools: tools, ToolCallMiddlewares: []compose.ToolMiddleware{frameworks.EinoMiddleware(rec)}}
//
// The hashes are of the arguments as the model wrote them, and of the result as
// the model will read it. Streaming and multimodal tools do not pass through
// it. A single typed tool needs no middleware:
//
//	utils.InferTool("search", "Search the catalogue.", apir.WrapTool(rec, "search", search))
func EinoMiddleware(sink apir.Sink, opts ...apir.ToolOptions[string]) compose.ToolMiddleware {
	return compose.ToolMiddleware{Invokable: func(next compose.InvokableToolEndpoint) compose.InvokableToolEndpoint {
		return func(ctx context.Context, in *compose.ToolInput) (out *compose.ToolOutput, err error) {
			tool := func(ctx context.Context, _ string) (string, error) {
				if out, err = next(ctx, in); out == nil {
					return "", err
				}
				return out.Result, err
			}
			_, err = apir.WrapTool(sink, in.Name, tool, opts...)(ctx, in.Arguments)
			return out, err
		}
	}}
}
