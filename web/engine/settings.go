//go:build js && wasm

package main

import (
	"fmt"
	"syscall/js"

	"github.com/apir/apir/check"
	"github.com/apir/apir/internal/setting"
)

// apply sets the option that one Setting of page.js gives, and returns the
// words that give it to the command.
func apply(o *check.Options, given js.Value) ([]string, error) {
	s, value := setting.Named(given.Get("flag").String()), given.Get("value").String()
	var err error
	if s.FromFile == nil {
		err = s.FromText(o, value)
	} else if err = s.FromFile(o, value, newBlob(given.Get("file")).reader()); err != nil {
		err = fmt.Errorf("%s: %w", value, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", given.Get("label").String(), err)
	}
	return setting.Words(s.Flag, value), nil
}
