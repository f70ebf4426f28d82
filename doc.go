// Package apir writes and verifies the APIR agent record.
package apir
