package jsonform

import (
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	day = 24 * time.Hour
	// likelyMillis is where a number is too large to be meant as seconds. It is the year
	// 5138 in seconds, and 1973 in milliseconds.
	likelyMillis = 100_000_000_000
	// maxMillis is the end of the year 9999, the last that RFC 3339 can express.
	maxMillis = 253_402_300_799_999
)

// ParseTime reads RFC 3339, Unix seconds, or Unix milliseconds followed by "ms".
func ParseTime(text string) (time.Time, *Error) {
	number, millis := strings.CutSuffix(text, "ms")
	number, negative := strings.CutPrefix(number, "-")
	whole, fraction, dotted := strings.Cut(number, ".")
	if !isDigits(whole) || dotted && (millis || !isDigits(fraction)) {
		return parseRFC3339(text)
	}
	n, err := strconv.ParseInt(whole, 10, 64)
	switch {
	case negative:
		return time.Time{}, Errorf("%.40s is negative; a Unix time counts from 1970", text)
	case err != nil || n > maxMillis:
		return time.Time{}, Errorf("%.40s is beyond the year 9999; give Unix seconds, or milliseconds with the suffix ms", text)
	case millis:
		return time.UnixMilli(n).UTC(), nil
	case n >= likelyMillis:
		return time.Time{}, Errorf(`%s is read as seconds, but looks like milliseconds; if so, write "%sms"`, whole, whole)
	}
	nanos, _ := strconv.ParseInt((fraction + "000000000")[:9], 10, 64)
	return time.Unix(n, nanos).UTC(), nil
}

func parseRFC3339(text string) (time.Time, *Error) {
	// The plus sign of an offset arrives as a space when a URL leaves it unescaped.
	if i := len(text) - len("+01:00"); i > 0 && text[i] == ' ' {
		text = text[:i] + "+" + text[i+1:]
	}
	t, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	if err != nil {
		return time.Time{}, Errorf(`%.40q is not a time; write "2026-01-05T10:00:00Z", Unix seconds, or milliseconds with the suffix ms`, text)
	}
	if t = t.UTC(); t.Year() < 1 || t.Year() > 9999 {
		return time.Time{}, Errorf("the year must be from 1 to 9999")
	}
	return t, nil
}

func isDigits(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < '0' || r > '9' })
}

// AppendTime appends t as a JSON string, in RFC 3339 and UTC.
func AppendTime(dst []byte, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(dst, '"'), time.RFC3339Nano), '"')
}

// ParseDuration reads what [time.ParseDuration] does, after an optional number
// of days. It refuses a negative duration.
func ParseDuration(text string) (time.Duration, *Error) {
	if len(text) > 1 && text[0] == '-' && strings.Contains("0123456789.", text[1:2]) {
		return 0, Errorf("%.40q is negative", text)
	}
	days, rest, found := strings.Cut(text, "d")
	if !found {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	hours, err1 := time.ParseDuration(days + "h")
	d, err2 := time.ParseDuration(rest)
	if err1 != nil || err2 != nil || d < 0 || strings.ContainsAny(days, "hms") || hours > (math.MaxInt64-d)/24 {
		return 0, Errorf(`%.40q is not a duration; write one with its unit, like "500ms", "5s", "24h" or "7d", of up to 290 years`, text)
	}
	return hours*24 + d, nil
}

// FormatDuration formats d without the units that are zero.
func FormatDuration(d time.Duration) string {
	if d > day && d%day == 0 {
		return strconv.FormatInt(int64(d/day), 10) + "d"
	}
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = s[:len(s)-2]
	}
	if strings.HasSuffix(s, "h0m") {
		s = s[:len(s)-2]
	}
	return s
}

// ParseUint reads a whole number from 0 to limit.
func ParseUint(text string, limit uint64) (uint64, *Error) {
	n, err := strconv.ParseUint(text, 10, 64)
	switch {
	case err == nil && n <= limit:
		return n, nil
	case isDigits(text):
		return 0, Errorf("%.40s is too big; the most is %d", text, limit)
	case strings.HasPrefix(text, "-") && isDigits(text[1:]):
		return 0, Errorf("%.40s is negative", text)
	}
	return 0, Errorf("%.40q is not a whole number", text)
}
