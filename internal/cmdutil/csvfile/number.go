package csvfile

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	errNotNumber       = errors.New("not a plain number")
	errAmbiguousGroup  = errors.New("could be a decimal or thousands: write it without digit groups")
	errWrongAssumption = errors.New("shows that an earlier number such as 1.100 could be thousands: write them without digit groups")
)

// notation is what a file's numbers have shown so far of its points and commas.
type notation struct {
	groups, decimals marks
	// hasAssumedDecimal is set once a number such as 1.100 was read as a decimal without evidence.
	hasAssumedDecimal bool
}

type marks uint8

const (
	point marks = 1 << iota
	comma
)

func classifyMark(c rune) marks {
	switch c {
	case '.':
		return point
	case ',':
		return comma
	}
	return 0
}

func (n *notation) pointMayGroup() bool { return n.groups&point != 0 || n.decimals&comma != 0 }

// parseNumber returns NaN for a missing value.
func (l *layout) parseNumber(text string) (float64, error) {
	// Nearly every field ends here. Up to 15 digits are exact.
	whole, rest := cutLeadingDigits(text)
	if rest == "" && text != "" && len(text) <= 15 {
		return float64(whole), nil
	}
	digitCount := len(text) - len(rest)
	if digitCount == 0 && slices.Contains([]string{"", "-", "na", "n/a", "#n/a", "null", "undefined"}, strings.ToLower(text)) {
		return math.NaN(), nil
	}
	if digitCount >= 1 && digitCount <= 3 && text[0] != '0' {
		if len(rest) == len(",000") && classifyMark(rune(rest[0])) != 0 && isDigits(rest[1:]) {
			return l.parseSingleGroup(text[:digitCount], classifyMark(rune(rest[0])), rest[1:])
		}
		if digits, mark, fraction := cutGroups(rest); digits != "" {
			l.notation.groups |= mark
			text = text[:digitCount] + digits + fraction
		}
	}
	n, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0, errNotNumber
	}
	if i := strings.IndexAny(text, ".,"); i >= 0 {
		l.notation.decimals |= classifyMark(rune(text[i]))
	}
	if l.notation.hasAssumedDecimal && l.notation.pointMayGroup() {
		return 0, errWrongAssumption
	}
	return n, nil
}

// parseSingleGroup reads a number such as 1,100 as the numbers before it suggest.
func (l *layout) parseSingleGroup(before string, mark marks, after string) (float64, error) {
	switch seen := &l.notation; {
	case seen.groups == mark && seen.decimals&mark == 0:
		return strconv.ParseFloat(before+after, 64)
	case seen.groups&mark == 0 && (seen.groups != 0 || seen.decimals == mark):
	// Only locales with a decimal comma separate fields by semicolons.
	case mark == point && l.separator != ';' && !seen.pointMayGroup():
		seen.hasAssumedDecimal = true
	default:
		return 0, errAmbiguousGroup
	}
	return strconv.ParseFloat(before+"."+after, 64)
}

// cutLeadingDigits returns the value of the digits that text starts with, which may wrap around, and the rest.
func cutLeadingDigits(text string) (n int64, rest string) {
	i := 0
	for ; i < len(text) && text[i]-'0' <= 9; i++ {
		n = 10*n + int64(text[i]-'0')
	}
	return n, text[i:]
}

func isDigits(text string) bool {
	_, rest := cutLeadingDigits(text)
	return rest == ""
}

// cutGroups returns the digits of groups of three that follow marks of one kind, and any decimals
// after another kind. It returns no digits if text has anything else.
func cutGroups(text string) (digits string, mark marks, fraction string) {
	first, _ := utf8.DecodeRuneInString(text)
	isSpaceMark := func(c rune) bool { return c == '\'' || c == '’' || unicode.Is(unicode.Zs, c) }
	var buffer [24]byte
	groups := buffer[:0]
	for text != "" {
		c, size := utf8.DecodeRuneInString(text)
		_, rest := cutLeadingDigits(text[size:])
		switch isSameMark := c == first && classifyMark(c) != 0 || isSpaceMark(c) && isSpaceMark(first); {
		case isSameMark && len(text)-len(rest) == size+3:
			groups, text = append(groups, text[size:size+3]...), rest
		case !isSameMark && classifyMark(c) != 0 && rest == "":
			return string(groups), classifyMark(first), text
		default:
			return "", 0, ""
		}
	}
	return string(groups), classifyMark(first), ""
}
