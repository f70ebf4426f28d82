package stream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"

	"github.com/apir/apir/internal/canon"
)

// collect returns a job that appends each record's text to got.
func collect(got *[]string) *Job[string] {
	return &Job[string]{
		Work: func(rec Record, text *string, scratch []byte) []byte {
			*text = string(rec.JSON())
			return scratch
		},
		Emit: func(rec Record, text *string) error {
			if rec.Index != int64(len(*got)) {
				return fmt.Errorf("record %d came at %d", rec.Index, len(*got))
			}
			*got = append(*got, *text)
			return nil
		},
	}
}

var layouts = map[string]struct {
	open, separator, close string
	run                    func(context.Context, *Job[string], io.Reader) error
}{
	"lines": {"\n", "\r\n \n", "", func(ctx context.Context, j *Job[string], r io.Reader) error { return j.Lines(ctx, r) }},
	"array": {" [", ",\n", "] ", func(ctx context.Context, j *Job[string], r io.Reader) error { return j.Values(ctx, r) }},
	"run":   {"", " ", "\n", func(ctx context.Context, j *Job[string], r io.Reader) error { return j.Values(ctx, r) }},
	"member": {`{"a":1,"list":[`, ",", `],"z":[2]}`, func(ctx context.Context, j *Job[string], r io.Reader) error {
		v, err := j.Member(ctx, r, "list")
		if want := `{"a":1,"list":[],"z":[2]}`; err == nil && string(v.JSON()) != want {
			return fmt.Errorf("the envelope is %s, want %s", v.JSON(), want)
		}
		return err
	}},
}

func records(n int) []string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf(`{"n":%d,"s":"é"}`, i)
		if i%5000 == 4999 {
			list[i] = `{"huge":"` + strings.Repeat("x", 9*batchSize) + `"}`
		}
	}
	return list
}

func TestOrder(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for name, l := range layouts {
		for _, n := range []int{0, 1, 16_000} {
			for _, cores := range []int{1, 4} {
				runtime.GOMAXPROCS(cores)
				var got []string
				want := records(n)
				err := l.run(t.Context(), collect(&got), strings.NewReader(l.open+strings.Join(want, l.separator)+l.close))
				if err != nil || strings.Join(got, "") != strings.Join(want, "") {
					t.Errorf("%s, %d records, %d cores: got %d records, %v", name, n, cores, len(got), err)
				}
			}
		}
	}
}

func TestSavedByOtherPrograms(t *testing.T) {
	for name, l := range layouts {
		text := l.open + strings.Join(records(3), l.separator) + l.close
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
		for _, saved := range []string{"\ufeff" + text, little, big} {
			var got []string
			err := l.run(t.Context(), collect(&got), iotest.OneByteReader(strings.NewReader(saved)))
			if err != nil || strings.Join(got, "") != strings.Join(records(3), "") {
				t.Errorf("%s, starting %q: got %q, %v", name, saved[:3], got, err)
			}
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestFaults(t *testing.T) {
	broken := errors.New("the disk failed")
	for name, l := range layouts {
		good := l.open + strings.Join(records(4000), l.separator) + l.separator
		for fault, c := range map[string]struct {
			rest  io.Reader
			limit bool
			want  error
		}{
			"syntax":        {rest: strings.NewReader("{oops}")},
			"cut short":     {rest: strings.NewReader(`{"n":`)},
			"endless token": {rest: io.MultiReader(strings.NewReader(`"`), endless('x')), limit: true},
			"endless space": {rest: endless(' '), limit: true},
			"read error":    {rest: iotest.ErrReader(broken), want: broken},
		} {
			var got []string
			err := l.run(t.Context(), collect(&got), io.MultiReader(strings.NewReader(good), c.rest))
			e, content := errors.AsType[*canon.Error](err)
			if len(got) != 4000 || c.want != nil && (content || !errors.Is(err, c.want)) || c.want == nil && (!content || e.Limit != c.limit) {
				t.Errorf("%s, %s: %d records, then %v", name, fault, len(got), err)
			}
		}
	}
}

func TestNothingFollowsUnread(t *testing.T) {
	for _, in := range []string{"{} ] {}", "{} } {}", "[{}] {}", "[{}]]", "{},{}", "]"} {
		if _, ok := errors.AsType[*canon.Error](collect(new([]string)).Values(t.Context(), strings.NewReader(in))); !ok {
			t.Errorf("%s was accepted", in)
		}
	}
}

func TestEndlessBlankLines(t *testing.T) {
	err := collect(new([]string)).Lines(t.Context(), endless('\n'))
	if e, ok := errors.AsType[*canon.Error](err); !ok || !e.Limit {
		t.Errorf("got %v, want a limit", err)
	}
}

func TestMemberRefuses(t *testing.T) {
	for _, in := range []string{`{"list":[],"list":[]}`, `{"list":1,"list":[]}`, `{"a":1,"a":1,"list":[]}`, `{"list":[]} 1`, `{"list":[]`, `[] []`, ``} {
		_, err := collect(new([]string)).Member(t.Context(), strings.NewReader(in), "list")
		if _, ok := errors.AsType[*canon.Error](err); !ok {
			t.Errorf("%s: got %v", in, err)
		}
	}
}

func TestStopping(t *testing.T) {
	text := strings.Join(records(20_000), "\n")
	stop := errors.New("stop")
	job := Job[string]{Emit: func(rec Record, _ *string) error {
		if rec.Index == 6000 {
			return stop
		}
		return nil
	}}
	if err := job.Lines(t.Context(), strings.NewReader(text)); !errors.Is(err, stop) {
		t.Errorf("got %v, want Emit's error", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	job.Emit = func(Record, *string) error { cancel(); return nil }
	if err := job.Values(ctx, strings.NewReader(text)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want cancellation", err)
	}
}

func TestAhead(t *testing.T) {
	data := bytes.Repeat([]byte("0123456789"), BlockSize)
	r := Ahead(iotest.HalfReader(bytes.NewReader(data)), nil)
	if err := iotest.TestReader(r, data); err != nil {
		t.Error(err)
	}
	r.Close()

	refused, blocks := errors.New("refused"), 0
	r = Ahead(bytes.NewReader(data), func([]byte) error {
		if blocks++; blocks == 3 {
			return refused
		}
		return nil
	})
	defer r.Close()
	if got, err := io.ReadAll(r); len(got) != 2*BlockSize || !errors.Is(err, refused) {
		t.Errorf("got %d bytes and %v, want two blocks and the refusal", len(got), err)
	}
}

// FuzzMember holds streaming to parsing the whole document.
func FuzzMember(f *testing.F) {
	f.Add([]byte(`{"a":{"list":[1]},"list":[{"b":"\n"},2,[]],"z":null}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var got, want []string
		_, err := collect(&got).Member(t.Context(), bytes.NewReader(data), "list")
		whole, wholeErr := Document(bytes.NewReader(data), MaxRecord)
		for v := range whole.Get("list").Elements() {
			want = append(want, string(v.JSON()))
		}
		if err == nil && (wholeErr != nil || fmt.Sprint(got) != fmt.Sprint(want)) || err != nil && wholeErr == nil && whole.Unique() == nil {
			t.Fatalf("streamed %q, %v; whole %q, %v", got, err, want, wholeErr)
		}
	})
}

// FuzzValues checks that success means that all of the input was delivered.
func FuzzValues(f *testing.F) {
	f.Add([]byte("{\"a\":[1]}\n{\"b\":\"]\"} 2"))
	f.Add([]byte(`[{"a":[1]},2]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var got []string
		if collect(&got).Values(t.Context(), bytes.NewReader(data)) != nil {
			return
		}
		var values []jsontext.Value
		dec := jsontext.NewDecoder(Text(bytes.NewReader(data)), jsontext.AllowDuplicateNames(true))
		for v, err := dec.ReadValue(); !errors.Is(err, io.EOF); v, err = dec.ReadValue() {
			if err != nil {
				t.Fatalf("invalid JSON was accepted: %v", err)
			}
			values = append(values, v.Clone())
		}
		if len(values) == 1 && values[0].Kind() == '[' {
			_ = json.Unmarshal(values[0].Clone(), &values, jsontext.AllowDuplicateNames(true))
		}
		if len(got) != len(values) {
			t.Fatalf("%d of %d values were delivered", len(got), len(values))
		}
	})
}
