package canon

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/apir/apir/internal/testenv"
)

func TestStyles(t *testing.T) {
	ascii := Style{Compare: bytes.Compare, ASCII: true}
	spaced := Style{Compare: bytes.Compare, Spaced: true, LastWins: true, NoNUL: true}
	for _, c := range []struct {
		name     string
		style    Style
		in, want string
		omit     []string
	}{
		{name: "as written", in: ` { "b" : 1.50, "a":[ ], "b":{ } } `, want: `{"b":1.50,"a":[],"b":{}}`},
		{name: "needless escapes", in: `"\u0041\/\u00E9\ud83d\ude00"`, want: `"A/é😀"`},
		{name: "needed escapes", in: `"\u0022\u005c\u0008\u000c\u000a\u000d\u0009\u001F\u007f"`, want: `"\"\\\b\f\n\r\t\u001f` + "\x7f\""},
		{name: "doubles", style: Stringify, in: `[1.0,-0,-0.0,1e21,1e-7,9007199254740993,100000000000000000000]`, want: `[1,0,0,1e+21,1e-7,9007199254740992,100000000000000000000]`},
		{name: "UTF-16 order", style: JCS, in: `{"～":1,"😀":2,"a":3}`, want: `{"a":3,"😀":2,"～":1}`},
		{name: "ASCII", style: ascii, in: "{\"😀\":\"abcdefg\x7f\",\"～\":\"é\"}", want: `{"\uff5e":"\u00e9","\ud83d\ude00":"abcdefg\u007f"}`},
		{name: "last wins", style: spaced, in: `{"a":1,"b":[1,2],"\u0061":2}`, want: `{"a": 2, "b": [1, 2]}`},
		{name: "omit at the top only", style: JCS, in: `{"h":1,"a":{"h":2}}`, omit: []string{"h"}, want: `{"a":{"h":2}}`},
		{name: "repeated name", style: JCS, in: `[{"a":1,"\u0061":2}]`, want: `error: the member "a" is given twice`},
		{name: "repeated omitted name", style: JCS, in: `{"h":1,"h":2}`, omit: []string{"h"}, want: `error: the member "h" is given twice`},
		{name: "NUL", style: spaced, in: `["\u0000"]`, want: `error: a string holds \u0000, which cannot be stored`},
		{name: "infinity", style: JCS, in: `1e999`, want: `error: the number 1e999 is too large for a double`},
	} {
		v, err := Parse([]byte(c.in))
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		got, err := c.style.Append(nil, v, c.omit...)
		if err != nil {
			got = []byte("error: " + err.Error())
		}
		if string(got) != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for in, limit := range map[string]bool{
		"": false, "]": false, "{} {}": false, `{"a":`: false, "[1,]": false, `"\ud800"`: false, "\"\xff\"": false,
		strings.Repeat("[", MaxDepth+1) + strings.Repeat("]", MaxDepth+1): true,
		"[" + strings.Repeat("0,", maxNodes) + "0]":                       true,
	} {
		_, err := Parse([]byte(in))
		if e, ok := errors.AsType[*Error](err); !ok || e.Limit != limit {
			t.Errorf("%q: got %v, want an Error with Limit %v", Clip(in), err, limit)
		}
	}
	if _, err := Parse([]byte(strings.Repeat("[", MaxDepth) + strings.Repeat("]", MaxDepth))); err != nil {
		t.Errorf("at the depth limit: %v", err)
	}
}

func TestLoneSurrogates(t *testing.T) {
	tree := Tree{LoneSurrogates: true}
	v, err := tree.Parse([]byte(`["\uD800x\udc00\ud800\ud83d\ude00","\ud7ff"]`))
	if want := `["\ud800x\udc00\ud800😀","` + "\ud7ff\"]"; err != nil || string(v.JSON()) != want {
		t.Errorf("got %s, %v; want %s", v.JSON(), err, want)
	}
	if _, err := tree.Parse([]byte("\"\xed\xa0\x80\"")); err == nil {
		t.Error("a surrogate in raw bytes was accepted")
	}
}

func TestCompareUTF16(t *testing.T) {
	rng := testenv.Rand()
	edges := []uint16{'a', 0xe9, 0xd7ff, 0xd800, 0xd83d, 0xdbff, 0xdc00, 0xde00, 0xdfff, 0xe000, 0xffff}
	units := func() (list []uint16) {
		for range rng.IntN(5) {
			list = append(list, edges[rng.IntN(len(edges))])
		}
		return list
	}
	text := func(units []uint16) []byte {
		var escaped []byte
		for _, u := range units {
			escaped = appendUnit(escaped, rune(u))
		}
		return appendUnescaped(nil, escaped)
	}
	for range 200_000 {
		a, b := units(), units()
		if got, want := CompareUTF16(text(a), text(b)), slices.Compare(a, b); got != want {
			t.Fatalf("%x against %x: got %d, want %d", a, b, got, want)
		}
	}
}

func TestPrintable(t *testing.T) {
	in := "a\x1b[2J\n\u009b\u202eé \xff😀"
	if got, want := Printable(in), `a\x1b[2J\n\u009b\u202eé \xff😀`; got != want {
		t.Errorf("Printable: got %s, want %s", got, want)
	}
	if got, want := PrintableJSON([]byte("[\"\x7f\u009b\U000e0041é\"]")), `["\u007f\u009b\udb40\udc41é"]`; string(got) != want {
		t.Errorf("PrintableJSON: got %s, want %s", got, want)
	}
	if got, want := ShellLine([]string{"a/b", "", "it's $(x)"}), `a/b '' 'it'\''s $(x)'`; got != want {
		t.Errorf("ShellLine: got %s, want %s", got, want)
	}
}

// FuzzJCS holds the tree and the renderer to jsontext's own RFC 8785.
func FuzzJCS(f *testing.F) {
	rng := testenv.Rand()
	for range 50 {
		f.Add([]byte(testenv.JSON(rng, 3)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := Parse(data)
		var got []byte
		if err == nil {
			got, err = JCS.Append(nil, v)
		}
		want := jsontext.Value(bytes.Clone(data))
		wantErr := want.Canonicalize()
		if e, ok := errors.AsType[*Error](err); ok && (e.Limit || strings.Contains(e.Cause, "too large")) {
			return
		}
		if (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(got, want) {
			t.Fatalf("got %s, %v; want %s, %v", got, err, want, wantErr)
		}
	})
}
