package korg

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/apir/apir/internal/canon"
	"github.com/apir/apir/internal/stream"
)

// A summary is what a certificate says of its events.
type summary struct {
	Agents   []string         `json:"agents"`
	ByTool   map[string]int64 `json:"by_tool"`
	Files    []string         `json:"files"`
	SeqFirst int64            `json:"seq_first"`
	SeqLast  int64            `json:"seq_last"`
}

// A tally derives a summary, one event at a time.
type tally struct {
	agents, tools, files counts
	size                 int
}

// counts holds pointers so that counting a known name allocates nothing.
type counts map[string]*int64

// nameWeight is counted for each distinct name, besides its length.
const nameWeight = 32

func newTally() *tally { return &tally{agents: counts{}, tools: counts{}, files: counts{}} }

func (t *tally) add(event canon.Value) {
	call, _ := view(event)
	for name, v := range call.Members() {
		switch string(name) {
		case "source_agent":
			t.count(t.agents, v)
		case "tool_name":
			t.count(t.tools, v)
		case "args":
			t.count(t.files, v.Get("file_path"))
			t.count(t.files, v.Get("path"))
		}
	}
}

func (t *tally) count(in counts, name canon.Value) {
	if name.Kind() != '"' || t.size > stream.MaxEnvelope {
		return
	}
	if n := in[string(name.Text())]; n != nil {
		*n++
		return
	}
	t.size += len(name.Text()) + nameWeight
	in[string(name.Text())] = new(int64(1))
}

func (t *tally) summary(ids *idSet) (summary, error) {
	if t.size > stream.MaxEnvelope {
		return summary{}, canon.Limitf("the events name more agents, tools and files than fit in a summary of %d bytes", stream.MaxEnvelope)
	}
	s := summary{
		Agents: slices.Sorted(maps.Keys(t.agents)), Files: slices.Sorted(maps.Keys(t.files)),
		ByTool: make(map[string]int64, len(t.tools)), SeqFirst: ids.least, SeqLast: ids.most,
	}
	for tool, n := range t.tools {
		s.ByTool[tool] = *n
	}
	return s, nil
}

// toValue marshals v, to be rendered.
func toValue(v any) (canon.Value, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return canon.Value{}, err
	}
	return canon.Parse(data)
}
