package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// useColour follows the NO_COLOR convention.
func useColour(w io.Writer) bool {
	return isTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// keepInView repeats the verdict, which is the first line, below a result that
// may scroll it off a terminal.
func keepInView(result string, terminal bool) string {
	const short = 12 // lines that fit a small window, even when they wrap
	if !terminal || strings.Count(result, "\n") <= short {
		return result
	}
	verdict, _, _ := strings.Cut(result, "\n")
	return result + "\n" + verdict + "\n"
}

// progressBar returns a function that draws a bar on w, and one that erases it.
// The first is nil unless w is a terminal. A quick check draws nothing.
func progressBar(w io.Writer) (draw func(done, total int64), erase func()) {
	if !isTerminal(w) {
		return nil, func() {}
	}
	const width = 30
	next, drawn := time.Now().Add(200*time.Millisecond), false
	draw = func(done, total int64) {
		if now := time.Now(); total > 0 && now.After(next) {
			next, drawn = now.Add(100*time.Millisecond), true
			fmt.Fprintf(w, "\rChecking [%-*s] %3d%%", width, strings.Repeat("#", int(width*done/total)), 100*done/total)
		}
	}
	return draw, func() {
		if drawn {
			fmt.Fprintf(w, "\r%*s\r", width+len("Checking [] 100%"), "")
		}
	}
}
