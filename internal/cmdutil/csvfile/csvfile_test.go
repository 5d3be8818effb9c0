package csvfile

import (
	"errors"
	"io"
	"math"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// readField reads a file of one column and one row.
func readField(column, heading, text string, value func(*Row, int) (float64, error)) (n float64, err error) {
	err = Read(strings.NewReader(heading+"\tnote\n"+text+"\tx"), []string{"note", column}, func(row *Row) (err error) {
		n, err = value(row, 1)
		return err
	})
	return n, err
}

func TestSeconds_ParsesFormats(t *testing.T) {
	const expected = 1799845200 // 2027-01-13 13:00:00 UTC
	for heading, texts := range map[string][]string{
		"Unix Seconds":      {"1799845200", "1.7998452e+09", "1.799845200E+09", "1,799,845,200", "2027-01-13 13:00:00"},
		"unix_milliseconds": {"1799845200000", "2027-01-13T13:00:00Z"},
		"Timestamp (ms)":    {"1799845200000"},
		"@timestamp":        {"Jan 13, 2027 @ 13:00:00.000"},
		"date\tEpoch":       {"x\t1799845200", "x\t1799845200000"},
		"Time": {
			"2027-01-13 13:00", "2027-01-13t13:00:00z", "2027-01-13T14:00:00.000+01:00", "2027-01-13 08:00:00-0500", "2027-01-13 13:00:00+00",
			"2027-01-13 13:00:00 UTC", "2027-01-13 14:00:00 +0100 CET", "2027/1/13 13:00", "13.01.2027 13:00", "1/13/2027 13:00", "13/01/2027 13:00:00",
			"1/13/2027, 1:00:00\u202fpm", "13-Jan-2027 13:00", "January 13, 2027 1:00 PM", "Wed, 13 Jan 2027 13:00:00 GMT",
			"Wed Jan 13 2027 08:00:00 GMT-0500 (Eastern Standard Time)", "2027-01-13 13:00:00 +0000 UTC",
		},
	} {
		for _, text := range texts {
			seconds, err := readField(Time, heading, text, (*Row).Seconds)
			if assert.NoError(t, err) {
				assert.EqualValues(t, expected, seconds, text)
			}
		}
	}
	for text, expected := range map[string]error{
		"1/4/2027 13:00": errDateOrder, "04-01-2027": errDateOrder, "46400.54": ErrTimeUnit, "20270113": ErrTimeUnit, "1.79985E+12": errRounded,
		"1.7998E9": errRounded, "1.79985e+09": errRounded,
		"": errNoTime, "NaN": errNoTime, "13:00": errNoTime, "1/13/27": errNoTime, "2027-02-30": errNoTime, "2027-01-13 13:00:00 IST": errNoTime,
	} {
		_, err := readField(Time, "Time", text, (*Row).Seconds)
		assert.ErrorIs(t, err, expected, text)
		assert.ErrorContains(t, err, `line 2: Time is "`+text+`": `)
	}
}

func TestNumber_ParsesLocales(t *testing.T) {
	for text, expected := range map[string]float64{
		"007": 7, "-5": -5, "+5": 5, "1.024": 1.024, "0,125": 0.125, "1024,125": 1024.125, "1e3": 1000, "100000000000000000000": 1e20,
		"1,234.567": 1234.567, "1.100,50": 1100.5, "1 100,5": 1100.5, "1,234,567": 1234567, "1.234.567": 1234567, "1\u00a0234": 1234, "1'234’567": 1234567,
	} {
		n, err := readField("n", "N", text, (*Row).Number)
		require.NoError(t, err)
		assert.Equal(t, expected, n, text)
	}
	for _, text := range []string{"", "-", "#N/A", "null", "undefined", "NaN"} {
		n, err := readField("n", "N", text, (*Row).Number)
		require.NoError(t, err)
		assert.True(t, math.IsNaN(n), text)
	}
	for text, expected := range map[string]error{"1,024": errAmbiguousGroup, "1,234,56": errNotNumber, "1.234,5,6": errNotNumber, "1 23": errNotNumber, "0,123,456": errNotNumber, "5m": errNotNumber} {
		_, err := readField("n", "N", text, (*Row).Number)
		assert.ErrorIs(t, err, expected, text)
	}
}

func readColumn(heading, text string, value func(*Row, int) (float64, error)) (values []float64, err error) {
	err = Read(strings.NewReader("note\t"+heading+"\nx\t"+strings.ReplaceAll(text, " ", "\nx\t")), []string{"note", heading}, func(row *Row) error {
		n, err := value(row, 1)
		values = append(values, n)
		return err
	})
	return values, err
}

func TestNumber_UsesEarlierNotation(t *testing.T) {
	for text, expected := range map[string]float64{
		"1.073.741 1.100": 1100, "1,073,741 1,100": 1100, "1.073.741 1,100": 1.1, "1,073,741 1.100": 1.1, "0,5 1,100": 1.1, "0.5 1.100": 1.1,
	} {
		values, err := readColumn("n", text, (*Row).Number)
		require.NoError(t, err, text)
		assert.Equal(t, expected, values[1], text)
	}
	for text, expected := range map[string]error{
		"1.100 1.073.741": errWrongAssumption, "1.100 0,5": errWrongAssumption, "0,5 1.100": errAmbiguousGroup, "0.5 1,100": errAmbiguousGroup, "0.5 1.073.741 1.100": errAmbiguousGroup,
	} {
		_, err := readColumn("n", text, (*Row).Number)
		assert.ErrorIs(t, err, expected, text)
	}
}

func TestSeconds_AcceptsRoundTimeAmongExactTimes(t *testing.T) {
	values, err := readColumn(Time, "1.79999994e+09 1.8e+09", (*Row).Seconds)
	require.NoError(t, err)
	assert.Equal(t, []float64{1799999940, 1800000000}, values)
}

func TestRead_RejectsTwoTimeColumns(t *testing.T) {
	for heading, expected := range map[string]string{
		"Time (ms)\ttimestamp": `"timestamp" and "Time (ms)"`, "Date (UTC)\tTime": `"Time" and "Date (UTC)"`, "date\thour": `"date" and "hour"`,
	} {
		_, err := readField(Time, heading, "1799845200\t1799845200", (*Row).Seconds)
		assert.ErrorContains(t, err, "line 1: both "+expected+" could hold the time")
	}
}

func TestRead_SkipsRepeatedHeaderWithBOM(t *testing.T) {
	sum := 0.0
	require.NoError(t, Read(strings.NewReader("a,b\n1,2\n\ufeffa,b\n3,4\n"), []string{"a", "b"}, func(row *Row) error {
		n, err := row.Number(1)
		sum += n
		return err
	}))
	assert.Equal(t, 6.0, sum)
}

func TestRead_WrapsReadError(t *testing.T) {
	broken := errors.New("broken")
	text := io.MultiReader(strings.NewReader("a,b\n"+strings.Repeat("1,2\n", 50_000)+"1"), iotest.ErrReader(broken))
	assert.ErrorIs(t, Read(text, []string{"a", "b"}, func(*Row) error { return nil }), broken)
}

func TestSeconds_RejectsSecondsUnderMillisecondHeading(t *testing.T) {
	_, err := readField(Time, "Timestamp [ms]", "1372629804", (*Row).Seconds)
	assert.ErrorIs(t, err, ErrTimeUnit)
}

func TestRead_LimitsHeaderLength(t *testing.T) {
	_, err := readField("n", strings.Repeat("x", 900<<10)+"\tn", "x\t1", (*Row).Number)
	require.NoError(t, err)
	_, err = readField("n", strings.Repeat("x", 2<<20)+"\tn", "x\t1", (*Row).Number)
	assert.EqualError(t, err, "line 1 is larger than the limit of 1 MiB")
}
