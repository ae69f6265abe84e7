package input

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // --time-zone must work where the system has no zone files.
)

// The layouts that a date or a time of day may have, once it has been normalized. A year
// of two digits is from 1969 to 2068.
var (
	// dateLayouts can be read in only one way.
	dateLayouts = []string{"2006 1 2", "2 Jan 2006", "Jan 2 2006", "2006 Jan 2", "2006 2 Jan", "Jan 2006 2", "2 2006 Jan"}
	// shortYearLayouts name the month. The year is last, unless the order is known to be ymd.
	shortYearLayouts    = []string{"2 Jan 06", "Jan 2 06"}
	shortYearLayoutsYMD = []string{"06 Jan 2", "06 2 Jan", "Jan 06 2"}
	// orderLayouts are ambiguous: 03/04/05 fits all three orders.
	orderLayouts = map[string][]string{
		"dmy": {"2 1 2006", "2 1 06"},
		"mdy": {"1 2 2006", "1 2 06"},
		"ymd": {"06 1 2"},
	}
	// clockLayouts also accept a fraction after the seconds.
	clockLayouts = []string{"15:04:05", "15:04", "3:04:05pm", "3:04pm", "3pm"}
)

// parseLayouts reads text, as UTC, by the first layout that fits it.
func parseLayouts(layouts []string, text string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, text, time.UTC); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// timeParser reads the event times of one input. It requires all of them to have the same
// order of day and month, and the same unit if they are numbers.
type timeParser struct {
	// zone is nil unless the user named one.
	zone *time.Location
	// orders are the [DateOrders] that fit every date so far. orderReason says what last
	// narrowed them, like "line 3 shows".
	orders      []string
	orderReason string
	// unit is one of [TimeUnits], or "" until it is known. unitGiven is true if the user named it.
	unit      string
	unitGiven bool

	notify      func(string)
	notifiedUTC bool
}

var (
	errDateOrder = errors.New("say which with --date-order")
	errNoTime    = errors.New(`is not a date or a time; write it like "2026-01-05 10:00:00", "5 Jan 2026" or a Unix time`)
)

func newTimeParser(opts Options) (*timeParser, error) {
	p := &timeParser{orders: DateOrders, unit: opts.TimeUnit, unitGiven: opts.TimeUnit != "", notify: opts.Notify}
	if opts.DateOrder != "" {
		p.orders, p.orderReason = []string{opts.DateOrder}, "--date-order says"
	}
	if opts.TimeZone != "" {
		var err error
		if p.zone = fixedZone(opts.TimeZone); p.zone == nil {
			p.zone, err = time.LoadLocation(opts.TimeZone)
		}
		if err != nil {
			return nil, fmt.Errorf("--time-zone is %q; give a name like Europe/Berlin, UTC or Local, or an offset like +01:00", opts.TimeZone)
		}
	}
	return p, nil
}

// parse returns the time in UTC. An error's message reads as a sentence when it follows the text.
func (p *timeParser) parse(text string, line int) (time.Time, error) {
	t, err := p.parseAny(strings.TrimSpace(text), line)
	if t = t.UTC(); err == nil && (t.IsZero() || t.Year() < 1 || t.Year() > 9999) {
		err = errors.New("is out of range: an event time lies after the start of the year 1, and before the year 10000")
	}
	return t, err
}

var (
	// compactForm matches ISO 8601 without separators, like 20250314T213000Z.
	compactForm = regexp.MustCompile(`^((?:19|20)\d\d)(\d\d)(\d\d)(?:t?(\d\d)(\d\d)(\d\d)([.,]\d+)?(z|[-+][\d:]+)?)?$`)
	// clockForm finds the time of day, which may be before, within or after the date. Its
	// groups are the time, the offset and the zone's abbreviation. It also consumes a
	// trailing zone name, like "(Central European Time)" or "[Europe/Paris]".
	clockForm = regexp.MustCompile(`(?:^|[ t_:,])(\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\b\.?)?| ?[ap]\.?m\b\.?))` +
		`(?: ?(?:gmt|utc)?([-+]\d\d?(?::?\d\d)?))?(?: ?([a-z]{1,5})\b| [-+]\d+)?(?: ?\(.*\)|\[.*\])?`)
	tidyClock  = strings.NewReplacer(" ", "", ".m.", "m", ".m", "m", "m.", "m")
	offsetForm = regexp.MustCompile(`^([-+])(0?\d|1[0-4])(?::?([0-5]\d))?$`)
)

func (p *timeParser) parseAny(text string, line int) (time.Time, error) {
	// The two commonest spellings need no normalizing, which makes them several times faster.
	if len(text) >= len(time.DateTime) && text[4] == '-' {
		if text[10] == 'T' {
			if t, err := time.Parse(time.RFC3339, text); err == nil {
				return t, nil
			}
		} else if wall, err := time.Parse(time.DateTime, text); err == nil {
			return p.inZone(wall, nil, "", line)
		}
	}
	text = strings.Join(strings.Fields(strings.ToLower(text)), " ")
	if p.unit == "" && compactForm.MatchString(text) {
		text = strings.TrimSuffix(compactForm.ReplaceAllString(text, "$1-$2-$3 $4:$5:$6$7$8"), " ::")
	} else if t, isNumber, err := p.parseNumber(text, line); isNumber {
		return t, err
	}

	date, clock, offset, abbreviation := text, "0:00", "", ""
	if m := clockForm.FindStringSubmatch(text); m != nil {
		clock, offset, abbreviation = tidyClock.Replace(m[1]), m[2], m[3]
		var dateWord string
		if abbreviates(abbreviation, months) || abbreviates(abbreviation, weekdays) {
			dateWord, abbreviation = abbreviation, ""
		}
		date = strings.Replace(text, m[0], " "+dateWord+" ", 1)
	}
	zone := fixedZone(offset)
	timeOfDay, ok := parseLayouts(clockLayouts, clock)
	if !ok || offset != "" && zone == nil {
		return time.Time{}, errNoTime
	}
	if zone == nil && slices.Contains([]string{"z", "ut", "utc", "gmt"}, abbreviation) {
		zone = time.UTC
	}
	day, err := p.parseDate(normalizeDate(date), line)
	if err != nil {
		return day, err
	}
	wall := day.Add(timeOfDay.Sub(timeOfDay.Truncate(24 * time.Hour)))
	return p.inZone(wall, zone, strings.ToUpper(abbreviation), line)
}

// fixedZone returns the zone for an offset like +2, -0330 or +05:30, or nil for other text.
func fixedZone(text string) *time.Location {
	m := offsetForm.FindStringSubmatch(text)
	if m == nil {
		return nil
	}
	hours, _ := strconv.Atoi(m[1] + m[2])
	minutes, _ := strconv.Atoi(m[1] + "0" + m[3])
	return time.FixedZone(text, (hours*60+minutes)*60)
}

var (
	months   = strings.Fields("january february march april may june july august september october november december")
	weekdays = strings.Fields("monday tuesday wednesday thursday friday saturday sunday")
	ordinal  = regexp.MustCompile(`^\d+(st|nd|rd|th)$`)
)

// abbreviates reports whether word is the first three or more letters of one of the names.
func abbreviates(word string, names []string) bool {
	return len(word) >= 3 && slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, word) })
}

// normalizeDate reduces a date in lower case to the form of the layouts: "friday, 14th of
// march 2025" becomes "14 mar 2025", and "14.03.2025" becomes "14 03 2025".
func normalizeDate(text string) string {
	var words []string
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" ,./-:_", r) }) {
		switch {
		case word == "at", word == "of", abbreviates(word, weekdays):
		case abbreviates(word, months):
			words = append(words, word[:3])
		case ordinal.MatchString(word):
			words = append(words, word[:len(word)-2])
		default:
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

// parseDate returns the start of a normalized date, in UTC. It fails if the orders that
// are still possible give different days.
func (p *timeParser) parseDate(text string, line int) (day time.Time, _ error) {
	if strings.Contains(text, "+") { // The time package would read "+1" as a year.
		return day, errNoTime
	}
	shortYear := shortYearLayouts
	if slices.Equal(p.orders, []string{"ymd"}) {
		shortYear = slices.Concat(shortYearLayoutsYMD, shortYear)
	}
	if day, ok := parseLayouts(slices.Concat(dateLayouts, shortYear), text); ok {
		return day, nil
	}
	var orders, readings []string
	agree, fitsRejectedOrder := true, false
	for _, order := range DateOrders {
		switch t, ok := parseLayouts(orderLayouts[order], text); {
		case ok && slices.Contains(p.orders, order):
			agree = agree && (orders == nil || t.Equal(day))
			day, orders = t, append(orders, order)
			readings = append(readings, t.Format("2 January 2006")+" ("+order+")")
		case ok:
			fitsRejectedOrder = true
		}
	}
	switch {
	case orders == nil && fitsRejectedOrder:
		return day, fmt.Errorf("is not a date in the order %s, which %s; correct it, or give the --date-order of the rest", strings.Join(p.orders, " or "), p.orderReason)
	case orders == nil:
		return day, errNoTime
	case len(orders) < len(p.orders):
		p.narrowOrders(orders, fmt.Sprintf("line %d shows", line))
	}
	if !agree {
		return day, fmt.Errorf("may be %s; %w", strings.Join(readings, " or "), errDateOrder)
	}
	return day, nil
}

func (p *timeParser) narrowOrders(orders []string, reason string) {
	if p.orders, p.orderReason = orders, reason; len(orders) == 1 {
		p.notify(fmt.Sprintf("Dates are read in the order %s, which %s. --date-order names another.", orders[0], reason))
	}
}

// inZone turns a wall-clock time, given as if in UTC, into an instant. fixed and
// abbreviation are the offset and the zone name that were written with it, if any.
// Unlike time.ParseInLocation, it refuses a time that daylight saving skips or repeats.
func (p *timeParser) inZone(wall time.Time, fixed *time.Location, abbreviation string, line int) (time.Time, error) {
	zone := p.zone
	switch {
	case fixed != nil:
		zone, abbreviation = fixed, ""
	case zone == nil && abbreviation != "":
		return wall, fmt.Errorf("is in the zone %s, and such names stand for different offsets in different countries; name the place with --time-zone, like America/New_York", abbreviation)
	case zone == nil:
		if !p.notifiedUTC {
			p.notify(fmt.Sprintf("Times without a zone, as on line %d, are read as UTC. --time-zone names another.", line))
		}
		p.notifiedUTC = true
		return wall, nil
	}
	// Only the offsets of the day before and the day after can apply.
	var instants []time.Time
	for _, shift := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(shift).In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if name, actual := t.Zone(); actual == offset && (abbreviation == "" || abbreviation == name) && !slices.ContainsFunc(instants, t.Equal) {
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
