package decisionpassport

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/canon"
)

const redacted = "[REDACTED]"

// A Redaction says which members of a tool's output to hide in a [Receipt]. At
// any depth, their values become "[REDACTED]". Names match whatever their case,
// underscores and hyphens, so that apikey also hides api_key. A secret inside a
// string, or under another name, stays.
//
// The zero value hides password, secret, token, apikey, authorization, cookie,
// privatekey, accesstoken and refreshtoken.
type Redaction struct {
	// Names are hidden too.
	Names []string
	// OnlyNames switches the built-in list off.
	OnlyNames bool
}

var secretNames = []string{
	"password", "secret", "token", "apikey", "authorization", "cookie", "privatekey", "accesstoken", "refreshtoken",
}

var separators = strings.NewReplacer("_", "", "-", "")

func foldName(name string) string { return separators.Replace(strings.ToLower(name)) }

// apply returns the JSON of v with its secrets hidden.
func (r *Redaction) apply(v canon.Value) jsontext.Value {
	var hidden []string
	if !r.OnlyNames {
		hidden = slices.Clone(secretNames)
	}
	for _, name := range r.Names {
		hidden = append(hidden, foldName(name))
	}
	return appendRedacted(nil, v, hidden)
}

func appendRedacted(dst []byte, v canon.Value, hidden []string) []byte {
	comma := ""
	switch v.Kind() {
	case '{':
		dst = append(dst, '{')
		for name, member := range v.Members() {
			dst = append(append(append(dst, comma...), quote(string(name))...), ':')
			if comma = ","; slices.Contains(hidden, foldName(string(name))) {
				dst = append(dst, quote(redacted)...)
			} else {
				dst = appendRedacted(dst, member, hidden)
			}
		}
		return append(dst, '}')
	case '[':
		dst = append(dst, '[')
		for element := range v.Elements() {
			dst, comma = appendRedacted(append(dst, comma...), element, hidden), ","
		}
		return append(dst, ']')
	}
	return append(dst, v.JSON()...)
}
