package stream

import (
	"errors"
	"iter"
)

var errStopped = errors.New("stream: the loop has ended")

// Seq returns an iterator over what run emits, and then over run's error if it
// has one. Once the loop has ended, emit returns an error, which run should
// pass on.
func Seq[T any](run func(emit func(T) error) error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		stopped := false
		err := run(func(item T) error {
			if stopped = stopped || !yield(item, nil); stopped {
				return errStopped
			}
			return nil
		})
		if err != nil && !stopped {
			var none T
			yield(none, err)
		}
	}
}
