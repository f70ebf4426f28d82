//go:build js && wasm

// Engine is the part of the offline page that runs in its worker. It checks the
// one job that worker.js has set out, with package check, and ends.
package main

import (
	"bytes"
	"context"
	"errors"
	"runtime/debug"
	"strings"
	"syscall/js"
	"time"

	"github.com/apir/apir/check"
	"github.com/apir/apir/internal/canon"
)

func main() {
	debug.SetGCPercent(400) // the live heap is a few megabytes, and the collector has no core of its own
	host := js.Global().Get("host")
	html, markdown, err := run(host.Get("job"), progress(host))
	if err != nil {
		host.Call("refuse", canon.Printable(strings.ReplaceAll(err.Error(), "apir: ", "")))
		return
	}
	host.Call("finish", toJS(html), toJS(markdown))
}

// run returns the job's report. The error is a setting that cannot be used.
func run(job js.Value, progress func(done, total int64)) (html, markdown []byte, err error) {
	opts := check.Options{HashInput: true, Progress: progress}
	command := []string{"apir", "verify"}
	var labels []string // each flag, then what the page calls it
	for _, given := range elements(job.Get("settings")) {
		words, err := apply(&opts, given)
		if err != nil {
			return nil, nil, err
		}
		command = append(command, words...)
		labels = append(labels, "--"+given.Get("flag").String(), "the setting “"+given.Get("label").String()+"”")
	}
	var inputs []check.Input
	for _, item := range elements(job.Get("items")) {
		name := item.Get("name").String()
		inputs = append(inputs, check.FindFS(newTree(item), name)...)
		if strings.HasPrefix(name, "-") {
			name = "./" + name
		}
		command = append(command, name)
	}
	batch, _ := check.VerifyAll(context.Background(), inputs, opts) // the report gives every verdict
	batch.Command = command
	relabel := strings.NewReplacer(labels...)
	for i, r := range batch.Results {
		if r.Unchecked != nil {
			batch.Results[i].Unchecked = errors.New(relabel.Replace(r.Unchecked.Error()))
		}
	}
	var page, text bytes.Buffer
	err = errors.Join(batch.WriteHTML(&page), batch.WriteMarkdown(&text))
	return page.Bytes(), text.Bytes(), err
}

// progress returns a function that tells the page, at most 20 times a second.
func progress(host js.Value) func(done, total int64) {
	var next time.Time
	return func(done, total int64) {
		if now := time.Now(); total > 0 && now.After(next) {
			next = now.Add(50 * time.Millisecond)
			host.Call("progress", float64(done)/float64(total))
		}
	}
}

func elements(array js.Value) []js.Value {
	all := make([]js.Value, array.Length())
	for i := range all {
		all[i] = array.Index(i)
	}
	return all
}

func toJS(data []byte) js.Value {
	array := js.Global().Get("Uint8Array").New(len(data))
	js.CopyBytesToJS(array, data)
	return array
}
