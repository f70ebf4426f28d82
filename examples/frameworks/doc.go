// Package frameworks shows apir's hooks in the MCP Go SDK, Eino and openai-go.
// Copy the file that you need: this module is not published, so that no
// framework enters the module graph of apir's users. Its tests run each
// framework against loopback.
package frameworks
