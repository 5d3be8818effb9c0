package csvfile

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Time is the column to list for a row's time, which [Row.Seconds] reads. A file may also name it
// unix_milliseconds, time, timestamp, date or similar.
const Time = "unix_seconds"

// A TimeUnit is the unit of the numbers in a time column.
type TimeUnit int

// The time units.
const (
	// UnknownUnit means seconds or milliseconds, whichever gives a time from 2001 to 2099.
	UnknownUnit TimeUnit = iota
	Seconds
	Milliseconds
	// claimedMilliseconds is for a heading such as "Timestamp [ms]", which some data sets put above
	// seconds. The first number must not be a plausible time in seconds.
	claimedMilliseconds
)

// ErrTimeUnit means that the unit of a time cannot be determined.
var ErrTimeUnit = errors.New("could be in several units: name the column unix_seconds or unix_milliseconds, or write dates such as 2027-01-04 13:00:00")

var (
	errNoTime    = errors.New("expected Unix seconds, or a date such as 2027-01-04 13:00:00, with an offset such as +01:00 unless it is in UTC")
	errRounded   = errors.New("it has been rounded: format the column as a number with all its digits")
	errDateOrder = errors.New("could have the day or the month first: write the year first, as in 2027-01-04 13:00:00")

	// spreadsheetRounding matches a time that a spreadsheet saved from a narrow cell.
	spreadsheetRounding = regexp.MustCompile(`^[1-9]([.,]\d{1,8})?E\+?0?(9|12)$`)
	// printfRounding matches a time that %g rounded. A program that omits only zeros writes longer ones too.
	printfRounding = regexp.MustCompile(`^[1-9](\.\d{1,5})?e\+?0?(9|12)$`)
)

// findTimeColumn returns the most specific time column among names, or else [Time]. Unless that is
// named for Unix time, otherName is any other column that could hold the time or a part of it.
func findTimeColumn(names []string) (name string, unit TimeUnit, otherName string) {
	suffixes := [...]struct {
		text string
		unit TimeUnit
	}{
		{"_seconds", Seconds}, {"_milliseconds", Milliseconds}, {"_millis", Milliseconds}, {"_ms", Milliseconds},
		{"_s", Seconds}, {"_utc", UnknownUnit}, {"", UnknownUnit},
	}
	for _, stem := range [...]string{"unix", "epoch", "unix_time", "unix_timestamp", "timestamp", "datetime", "date_time", "time", "date", "hour"} {
		for _, suffix := range suffixes {
			switch candidate := stem + suffix.text; {
			case !slices.Contains(names, candidate):
			case name != "":
				return name, unit, candidate
			case strings.HasPrefix(stem, "unix") || stem == "epoch":
				return candidate, suffix.unit, ""
			case stem == "timestamp" && suffix.unit == Milliseconds:
				name, unit = candidate, claimedMilliseconds
			case stem != "hour":
				name, unit = candidate, suffix.unit
			}
		}
	}
	return cmp.Or(name, Time), unit, ""
}

// A timeParser remembers the format of earlier rows.
type timeParser struct {
	unit TimeUnit
	// lastText and lastSeconds cache the last time, which the next row often repeats.
	lastText    string
	lastSeconds float64
	// hasFullPrecision is set once a time with an exponent has had more than six digits.
	hasFullPrecision bool
	// layouts is in order of last use, and is nil until there is a date.
	layouts []dateLayout
}

type dateLayout struct {
	text string
	// isOrderAmbiguous is set if another layout differs only in the order of day and month.
	isOrderAmbiguous bool
}

func (l *layout) parseTime(text string) (float64, error) {
	parser := &l.times
	if text == parser.lastText && text != "" {
		return parser.lastSeconds, nil
	}
	seconds, err := 0.0, errNotNumber
	if !strings.Contains(text, ":") {
		seconds, err = l.parseNumber(text)
	}
	if err == nil {
		seconds, err = parser.convertToSeconds(text, seconds)
	} else if errors.Is(err, errNotNumber) {
		seconds, err = parser.parseDate(text)
	}
	if err == nil {
		parser.lastText, parser.lastSeconds = text, seconds
	}
	return seconds, err
}

// convertToSeconds applies the column's unit to number, which was parsed from text.
func (p *timeParser) convertToSeconds(text string, number float64) (float64, error) {
	// From 2001 to 2099 the magnitude determines the unit. A smaller number may be a spreadsheet's count of days.
	const minSeconds, maxSeconds = 1e9, 4102444800
	isPlausibleInSeconds := number >= minSeconds && number < maxSeconds
	hasExponent := strings.Contains(text, "e")
	p.hasFullPrecision = p.hasFullPrecision || hasExponent && !printfRounding.MatchString(text)
	switch {
	case math.IsNaN(number):
		return 0, errNoTime
	case hasExponent && !p.hasFullPrecision, strings.Contains(text, "E") && spreadsheetRounding.MatchString(text):
		return 0, errRounded
	case p.unit == Seconds || p.unit == UnknownUnit && isPlausibleInSeconds:
		return number, nil
	case p.unit == claimedMilliseconds && p.lastText == "" && isPlausibleInSeconds:
		return 0, ErrTimeUnit
	case p.unit != UnknownUnit || number >= 1000*minSeconds && number < 1000*maxSeconds:
		return number / 1000, nil
	}
	return 0, ErrTimeUnit
}

func (p *timeParser) parseDate(text string) (float64, error) {
	if p.layouts == nil {
		p.layouts = listDateLayouts()
	}
	// JavaScript adds the zone's name in parentheses after the offset.
	if date, _, found := strings.Cut(text, " ("); found && strings.Contains(date, " GMT") {
		text = date
	}
	parsed, err := time.Parse(p.layouts[0].text, text)
	if err != nil {
		text = strings.ToUpper(strings.Join(strings.Fields(text), " "))
		index := slices.IndexFunc(p.layouts, func(layout dateLayout) bool {
			parsed, err = time.Parse(layout.text, text)
			return err == nil
		})
		if index < 0 {
			return 0, errNoTime
		}
		found := p.layouts[index]
		copy(p.layouts[1:], p.layouts[:index])
		p.layouts[0] = found
	}
	if p.layouts[0].isOrderAmbiguous && parsed.Day() <= 12 && parsed.Day() != int(parsed.Month()) {
		return 0, errDateOrder
	}
	return float64(parsed.Unix()) + float64(parsed.Nanosecond())/1e9, nil
}

// listDateLayouts has no two-digit years, and no zone abbreviations except UTC's, since IST or CST is ambiguous.
func listDateLayouts() []dateLayout {
	layouts := []dateLayout{{text: time.RFC3339}, {text: "Mon Jan 2 2006 15:04:05 GMT-0700"}}
	for _, date := range [...]dateLayout{
		{"2006-1-2", false}, {"2006/1/2", false}, {"2.1.2006", false}, {"Jan 2, 2006", false}, {"January 2, 2006", false},
		{"2 Jan 2006", false}, {"2 January 2006", false}, {"2-Jan-2006", false}, {"Mon, 2 Jan 2006", false},
		{"1/2/2006", true}, {"2/1/2006", true}, {"1-2-2006", true}, {"2-1-2006", true},
	} {
		layouts = append(layouts, date)
		separators := []string{" ", ", ", " @ "}
		if strings.HasPrefix(date.text, "2006") {
			separators = []string{" ", "T"}
		}
		for _, separator := range separators {
			for _, clock := range [...]string{"15:04:05", "15:04", "3:04:05 PM", "3:04 PM"} {
				for _, zone := range [...]string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT", " -0700 MST"} {
					layouts = append(layouts, dateLayout{date.text + separator + clock + zone, date.isOrderAmbiguous})
				}
			}
		}
	}
	return layouts
}
