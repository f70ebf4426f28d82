package decisionpassport

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apir/apir"
	"github.com/apir/apir/internal/canon"
)

const (
	recordsMember = "passport_records"
	recordsPlace  = "$." + recordsMember

	// keptPerCode is as many findings as a report shows.
	keptPerCode = 100
)

// findings collects findings in upstream's order, in bounded memory. That is
// not the order in which they are met: upstream sorts locations as text, so
// record 10 comes before record 2.
type findings struct {
	byCode [len(codes)][]ranked
	count  int
}

type ranked struct {
	rank uint64
	apir.Finding
}

// rank orders indexes as their digits sort: 1, 10, 11, 2. It is above 0, the
// rank of places outside the records.
func rank(index int64) uint64 {
	padded, digits := uint64(index), uint64(1)
	for n := index; n >= 10; n /= 10 {
		digits++
	}
	for range 15 - digits {
		padded *= 10
	}
	return padded<<4 | digits
}

// add adds a finding outside the records.
func (fs *findings) add(c code, place string, f apir.Finding) {
	f.Place = place
	fs.insert(c, 0, func() apir.Finding { return f })
}

// addRecord adds a finding at a record's member. It calls describe only if the
// finding is kept, so that a wholly tampered bundle is as quick as a sound one.
func (fs *findings) addRecord(c code, index int64, member int, describe func() apir.Finding) {
	fs.insert(c, rank(index), func() apir.Finding { return atRecord(describe(), index, member) })
}

func (fs *findings) insert(c code, rank uint64, describe func() apir.Finding) {
	fs.count++
	list := fs.byCode[c]
	i := len(list)
	for i > 0 && list[i-1].rank > rank {
		i--
	}
	if i < keptPerCode {
		fs.byCode[c] = slices.Insert(list[:min(len(list), keptPerCode-1)], i, ranked{rank, coded(c, describe())})
	}
}

// flush adds the findings to a report that has none. It returns their reason
// codes, which those that the report keeps may not all give.
func (fs *findings) flush(r *apir.Report) (reasons []string) {
	for _, list := range fs.byCode {
		for _, f := range list {
			r.Add(f.Finding)
			reasons = append(reasons, reasonCodes(&f.Finding)...)
		}
	}
	r.FindingCount = fs.count
	return reasons
}

func coded(c code, f apir.Finding) apir.Finding {
	f.Code = codes[c].name
	if f.Class == "" {
		f.Class = codes[c].class
	}
	f.Message = strings.ToValidUTF8(f.Message, "\uFFFD")
	return f
}

// wholeRecord stands for a member where the finding concerns them all.
const wholeRecord = -1

func atRecord(f apir.Finding, index int64, member int) apir.Finding {
	f.Place, f.Sequence = fmt.Sprintf("%s[%d]", recordsPlace, index), &index
	if member != wholeRecord {
		f.Place += "." + memberNames[member]
	}
	return f
}

// clip makes text from a record fit for a report: short, and without the lone
// surrogates that a JSON encoder would refuse.
func clip[T string | []byte](text T) string { return strings.ToValidUTF8(canon.Clip(text), "\uFFFD") }

// show describes a value for a report.
func show(v canon.Value) string {
	switch v.Kind() {
	case '"':
		return clip(v.Text())
	case 0, '{', '[':
		return canon.KindName(v.Kind())
	}
	return clip([]byte(v.JSON()))
}
