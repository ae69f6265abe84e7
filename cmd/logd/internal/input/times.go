package input

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // --time-zone must work where the system has no zone files.
)

// times reads event times. It holds one input to one order of day and month, and
// to one unit for numbers.
type times struct {
	// zone is nil unless the user named one.
	zone *time.Location
	// orders are those of [DateOrders] that the dates so far allow, and witness says
	// what last narrowed them.
	orders  []string
	witness string
	unit    string
	// unitGiven says that the unit is the user's.
	unitGiven bool

	notify  func(string)
	saidUTC bool
}

var (
	errDateOrder = errors.New("say which with --date-order")
	errNoTime    = errors.New(`is not a date or a time; write it like "2026-01-05 10:00:00", "5 Jan 2026" or a Unix time`)
)

func newTimes(opts Options) (*times, error) {
	ts := &times{orders: DateOrders, unit: opts.TimeUnit, unitGiven: opts.TimeUnit != "", notify: opts.Notify}
	if opts.DateOrder != "" {
		ts.orders, ts.witness = []string{opts.DateOrder}, "--date-order says"
	}
	if opts.TimeZone != "" {
		var err error
		if ts.zone = fixedZone(opts.TimeZone); ts.zone == nil {
			ts.zone, err = time.LoadLocation(opts.TimeZone)
		}
		if err != nil {
			return nil, fmt.Errorf("--time-zone is %q; give a name like Europe/Berlin, UTC or Local, or an offset like +01:00", opts.TimeZone)
		}
	}
	return ts, nil
}

// parse returns an error that reads as a sentence about the text.
func (ts *times) parse(text string, line int) (time.Time, error) {
	t, err := ts.parseAny(strings.TrimSpace(text), line)
	if t = t.UTC(); err == nil && (t.IsZero() || t.Year() < 1 || t.Year() > 9999) {
		err = errors.New("is out of range: an event time lies after the start of the year 1, and before the year 10000")
	}
	return t, err
}

// parseAny tries the commonest spellings first, since they are several times faster.
func (ts *times) parseAny(text string, line int) (time.Time, error) {
	if len(text) >= len(time.DateTime) && text[4] == '-' {
		if text[10] == 'T' {
			if t, err := time.Parse(time.RFC3339, text); err == nil {
				return t, nil
			}
		} else if wall, err := time.Parse(time.DateTime, text); err == nil {
			return ts.place(wall, clock{}, line)
		}
	}
	return ts.parseLoosely(text, line)
}

var (
	compactForm = regexp.MustCompile(`^((?:19|20)\d\d)(\d\d)(\d\d)(?:t?(\d\d)(\d\d)(\d\d)([.,]\d+)?(z|[-+][\d:]+)?)?$`)
	clockForm   = regexp.MustCompile(`(?:^|[ t_:,])(\d\d?)(?::(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?: ?([ap])\.?m\b\.?)?| ?([ap])\.?m\b\.?)` +
		`(?: ?(?:gmt|utc)?([-+]\d\d?(?::?\d\d)?))?(?: ?([a-z]{1,5})\b| [-+]\d+)?(?: ?\(.*\)|\[.*\])?`)
)

func (ts *times) parseLoosely(text string, line int) (time.Time, error) {
	plain := strings.Join(strings.Fields(strings.ToLower(text)), " ")
	var m []string
	if ts.unit == "" {
		m = compactForm.FindStringSubmatch(plain)
	}
	if m != nil {
		if plain = m[1] + "-" + m[2] + "-" + m[3]; m[4] != "" {
			plain += " " + m[4] + ":" + m[5] + ":" + m[6] + m[7] + m[8]
		}
	} else if t, isNumber, err := ts.parseNumber(plain, line); isNumber {
		return t, err
	}

	var c clock
	if at := clockForm.FindStringSubmatchIndex(plain); at != nil {
		if at[16] >= 0 && (monthNamed(plain[at[16]:at[17]]) != 0 || isWeekday(plain[at[16]:at[17]])) {
			at[1], at[16] = at[16], -1 // It is the date that follows, and no zone.
		}
		var ok bool
		if c, ok = parseClock(plain, at); !ok {
			return time.Time{}, errNoTime
		}
		plain = plain[:at[0]] + " " + plain[at[1]:]
	}
	day, err := ts.parseDate(plain, line)
	if err != nil {
		return day, err
	}
	return ts.place(day.Add(c.sinceMidnight), c, line)
}

// clock is a time of day, with its offset or the abbreviation of its zone.
type clock struct {
	sinceMidnight time.Duration
	offset        *time.Location
	abbreviation  string
}

// parseClock reads a match of clockForm.
func parseClock(text string, at []int) (c clock, ok bool) {
	group := func(i int) string {
		if at[2*i] < 0 {
			return ""
		}
		return text[at[2*i]:at[2*i+1]]
	}
	hour, minute, second, nanos := number(group(1)), number(group(2)), number(group(3)), number((group(4) + "000000000")[:9])
	ok = hour < 24 && minute < 60 && second < 60
	if half := group(5) + group(6); half != "" {
		if ok, hour = ok && 1 <= hour && hour <= 12, hour%12; half == "p" {
			hour += 12
		}
	}
	c.sinceMidnight = time.Duration((hour*60+minute)*60+second)*time.Second + time.Duration(nanos)
	switch c.abbreviation = strings.ToUpper(group(8)); {
	case group(7) != "":
		c.offset = fixedZone(group(7))
		ok = ok && c.offset != nil
	case slices.Contains([]string{"Z", "UT", "UTC", "GMT"}, c.abbreviation):
		c.offset = time.UTC
	}
	return c, ok
}

// number reads digits, and takes none as 0.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

var offsetForm = regexp.MustCompile(`^([-+])(0?\d|1[0-4])(?::?([0-5]\d))?$`)

// fixedZone returns nil unless text is an offset.
func fixedZone(text string) *time.Location {
	m := offsetForm.FindStringSubmatch(text)
	if m == nil {
		return nil
	}
	return time.FixedZone(text, number(m[1]+"1")*(number(m[2])*60+number(m[3]))*60)
}

// parseDate returns the day's start in UTC.
func (ts *times) parseDate(text string, line int) (time.Time, error) {
	var numbers []string
	month := 0
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" ,./-:_", r) }) {
		digits := word[:len(word)-len(strings.TrimLeft(word, "0123456789"))]
		switch {
		case digits != "" && slices.Contains([]string{"", "st", "nd", "rd", "th"}, word[len(digits):]):
			numbers = append(numbers, digits)
		case month == 0 && monthNamed(word) != 0:
			month = monthNamed(word)
		case word != "at" && word != "of" && !isWeekday(word):
			return time.Time{}, errNoTime
		}
	}
	var day time.Time
	ok := false
	switch {
	case month != 0 && len(numbers) == 2:
		if len(numbers[0]) == 4 || len(numbers[1]) == 2 && slices.Equal(ts.orders, []string{"ymd"}) {
			slices.Reverse(numbers)
		}
		day, ok = date("dmy", numbers[0], strconv.Itoa(month), numbers[1])
	case month != 0 || len(numbers) != 3:
	case len(numbers[0]) == 4:
		day, ok = date("ymd", numbers...)
	default:
		return ts.parseOrdered(numbers, line)
	}
	if !ok {
		return day, errNoTime
	}
	return day, nil
}

var (
	months   = strings.Fields("january february march april may june july august september october november december")
	weekdays = strings.Fields("monday tuesday wednesday thursday friday saturday sunday")
)

// monthNamed returns 0 for any other word.
func monthNamed(word string) int { return 1 + indexOfName(months, word) }

func isWeekday(word string) bool { return indexOfName(weekdays, word) >= 0 }

func indexOfName(names []string, word string) int {
	return slices.IndexFunc(names, func(name string) bool { return len(word) >= 3 && strings.HasPrefix(name, word) })
}

// date reads three numbers in an order. Years of two digits run from 1969 to 2068.
func date(order string, numbers ...string) (_ time.Time, ok bool) {
	part := func(letter byte) string { return numbers[strings.IndexByte(order, letter)] }
	year, month, day := number(part('y')), time.Month(number(part('m'))), number(part('d'))
	if len(part('y')) == 2 {
		year = 1969 + (year+31)%100
	} else if len(part('y')) != 4 {
		return time.Time{}, false
	}
	t := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	return t, t.Year() == year && t.Month() == month && t.Day() == day
}

// parseOrdered reads a date like 03/04/2025.
func (ts *times) parseOrdered(numbers []string, line int) (day time.Time, _ error) {
	var orders, readings []string
	agree := true
	for _, order := range ts.orders {
		if t, ok := date(order, numbers...); ok {
			agree = agree && (orders == nil || t.Equal(day))
			day, orders = t, append(orders, order)
		}
	}
	switch {
	case orders == nil && ts.witness != "" && slices.ContainsFunc(DateOrders, func(order string) bool { _, ok := date(order, numbers...); return ok }):
		return day, fmt.Errorf("is not a date in the order %s, which %s; correct it, or give the --date-order of the rest", strings.Join(ts.orders, " or "), ts.witness)
	case orders == nil:
		return day, errNoTime
	case len(orders) < len(ts.orders):
		ts.narrow(orders, fmt.Sprintf("line %d shows", line))
	}
	if agree {
		return day, nil
	}
	for _, order := range orders {
		t, _ := date(order, numbers...)
		readings = append(readings, fmt.Sprintf("%s (%s)", t.Format("2 January 2006"), order))
	}
	return day, fmt.Errorf("may be %s; %w", strings.Join(readings, " or "), errDateOrder)
}

func (ts *times) narrow(orders []string, witness string) {
	if ts.orders, ts.witness = orders, witness; len(orders) == 1 {
		ts.notify(fmt.Sprintf("Dates are read in the order %s, which %s. --date-order names another.", orders[0], witness))
	}
}

// place turns what a wall clock showed, given as if in UTC, into an instant.
func (ts *times) place(wall time.Time, c clock, line int) (time.Time, error) {
	zone := ts.zone
	switch {
	case c.offset != nil:
		zone, c.abbreviation = c.offset, ""
	case zone == nil && c.abbreviation != "":
		return wall, fmt.Errorf("is in the zone %s, and such names stand for different offsets in different countries; name the place with --time-zone, like America/New_York", c.abbreviation)
	case zone == nil:
		if !ts.saidUTC {
			ts.notify(fmt.Sprintf("Times without a zone, as on line %d, are read as UTC. --time-zone names another.", line))
		}
		ts.saidUTC = true
		return wall, nil
	}
	// The offsets of the day before and the day after are all that can apply.
	var instants []time.Time
	for _, shift := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(shift).In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if name, actual := t.Zone(); actual == offset && (c.abbreviation == "" || c.abbreviation == name) && !slices.ContainsFunc(instants, t.Equal) {
			instants = append(instants, t)
		}
	}
	switch len(instants) {
	case 0:
		return wall, fmt.Errorf("is not a time that clocks showed in %s; correct it, or give another --time-zone", zone)
	case 2:
		return wall, fmt.Errorf("came twice in %s, at %s and at %s; write the offset after it, or give that as the --time-zone",
			zone, instants[0].Format("-07:00"), instants[1].Format("-07:00"))
	}
	return instants[0], nil
}

var (
	numberForm = regexp.MustCompile(`^(-?\d+(?:\.\d+)?(?:e\+?\d\d?)?)(s|ms|us|ns)?$`)
	unitLength = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond, "excel": 24 * time.Hour}
	// excelEpoch is day 0 of a spreadsheet, for dates from March 1900 on.
	excelEpoch = time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
)

// A number is taken for a Unix time in the unit that puts it between these years,
// 1985 and 2286. No two units do.
const minUnixSeconds, maxUnixSeconds = 5e8, 1e10

func (ts *times) parseNumber(text string, line int) (_ time.Time, isNumber bool, _ error) {
	m := numberForm.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}, false, nil
	}
	size, _ := strconv.ParseFloat(m[1], 64)
	unit := m[2]
	if unit == "" && ts.unitGiven {
		unit = ts.unit
	} else if unit == "" {
		i := slices.IndexFunc(TimeUnits[:4], func(unit string) bool {
			seconds := size * unitLength[unit].Seconds()
			return minUnixSeconds <= seconds && seconds < maxUnixSeconds
		})
		if i < 0 || ts.unit != "" && ts.unit != TimeUnits[i] {
			return time.Time{}, true, errors.New("is a number whose unit is not plain; name it with --time-unit: s, ms, us or ns since 1970, or excel for a spreadsheet's days")
		}
		unit, ts.unit = TimeUnits[i], TimeUnits[i]
	}
	if seconds := size * unitLength[unit].Seconds(); seconds < -1e12 || seconds > 1e12 {
		return time.Time{}, true, fmt.Errorf("is out of range in the unit %s; give another --time-unit", unit)
	}
	t := sinceUnixEpoch(m[1], unitLength[unit])
	if unit != "excel" {
		return t, true, nil
	}
	t, err := ts.place(time.Unix(t.Unix()+excelEpoch.Unix(), int64(t.Nanosecond())).UTC().Round(time.Millisecond), clock{}, line)
	return t, true, err
}

// sinceUnixEpoch multiplies exactly, where a float would lose the last digits.
func sinceUnixEpoch(count string, unit time.Duration) time.Time {
	if n, err := strconv.ParseInt(count, 10, 64); err == nil && unit <= time.Second {
		perSecond := int64(time.Second / unit)
		return time.Unix(n/perSecond, n%perSecond*int64(unit))
	}
	nanos, _ := new(big.Rat).SetString(count) // It matches numberForm.
	nanos.Mul(nanos, big.NewRat(int64(unit), 1))
	seconds, rest := new(big.Int).DivMod(new(big.Int).Div(nanos.Num(), nanos.Denom()), big.NewInt(1e9), new(big.Int))
	return time.Unix(seconds.Int64(), rest.Int64())
}
