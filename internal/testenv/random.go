package testenv

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// Rand returns a generator with a fixed seed.
func Rand() *rand.Rand { return rand.New(rand.NewPCG(3161, 8785)) }

// Pick returns one of the choices.
func Pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// JSON returns awkwardly spelt JSON text, nested at most depth deep: repeated
// names, needless escapes, exponents and stray whitespace.
func JSON(rng *rand.Rand, depth int) string {
	kind := rng.IntN(6)
	if depth == 0 {
		kind = rng.IntN(4)
	}
	switch kind {
	case 0:
		return Pick(rng, "null", "true", "false")
	case 1:
		return jsonString(rng)
	case 2, 3:
		return jsonNumber(rng)
	}
	items := make([]string, rng.IntN(6))
	for i := range items {
		if items[i] = JSON(rng, depth-1); kind == 5 {
			items[i] = jsonString(rng) + Pick(rng, ":", " : ") + items[i]
		}
	}
	body := strings.Join(items, Pick(rng, ",", ", ", "\t,"))
	if kind == 5 {
		return "{" + body + "}"
	}
	return "[ " + body + "]"
}

func jsonString(rng *rand.Rand) string {
	var b strings.Builder
	for range rng.IntN(4) {
		b.WriteString(Pick(rng, "a", "B", "10", "9", " ", "é", `\u00e9`, "注", "～", "😀", `\ud83d\ude00`, "\u2028", "\x7f", "\ud7ff",
			"/", `\/`, "<", `\"`, `\\`, `\b`, `\f`, `\n`, `\r`, `\t`, `\u0001`, `\u001F`, `\u0061`))
	}
	return `"` + b.String() + `"`
}

func jsonNumber(rng *rand.Rand) string {
	digits := func() string {
		return Pick(rng, "0", "00", "5", "50", "007", fmt.Sprint(rng.Uint32()), fmt.Sprint(rng.Uint64(), "0"))
	}
	text := Pick(rng, "", "-") + Pick(rng, "0", "1", "100", fmt.Sprint(rng.Uint64()))
	if rng.IntN(2) == 0 {
		text += "." + digits()
	}
	if rng.IntN(2) == 0 {
		text += Pick(rng, "e", "E") + Pick(rng, "", "+", "-") + Pick(rng, "", "0") + fmt.Sprint(rng.IntN(30))
	}
	return text
}
