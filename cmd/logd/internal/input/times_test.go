package input

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

// readTimes returns the event times of a table with these cells, or what stopped it.
func readTimes(t *testing.T, opts Options, again bool, cells ...string) (times, notes string) {
	t.Helper()
	text := "at\n"
	for _, cell := range cells {
		text += `"` + cell + "\"\n"
	}
	if opts.EventTime = "at"; again {
		opts.Again = func() io.Reader { return strings.NewReader(text) }
	}
	got := read(t, text, opts)
	var all []string
	for _, record := range got.records {
		all = append(all, strings.Fields(record)[0])
	}
	if got.err != nil {
		all = append(all, got.err.Error())
	}
	return strings.Join(all, " "), got.notes
}

func TestOrdinarySpellingsOfATime(t *testing.T) {
	for want, spellings := range map[string][]string{
		"2025-03-14T00:00:00Z": {
			"2025-03-14", "2025/3/14", "2025.03.14", "20250314", "14/03/2025", "3/14/2025", "3/14/25", "14.03.2025", "14. 3. 2025", "14-03-2025", "14 Mar 2025",
			"14-Mar-25", "14. March 2025", "March 14th, 2025", "Friday, March 14, 2025", "14th of March 2025", "2025-Mar-14", "Mar 2025 14", "14 2025 Mar", "3/14/2025 12:00 AM", " 2025-03-14 00:00 ",
		},
		"2025-03-14T21:30:00Z": {
			"2025-03-14T21:30:00Z", "2025-03-14t21:30z", "2025-03-14 21:30:00", "2025-03-14T21:30", "2025-03-14 22:30:00+01", "2025-03-14T22:30:00+0100",
			"2025-03-15 03:00:00 +05:30", "2025-03-14 18:00-03:30", "2025-03-14 21:30:00 UTC", "2025-03-14 22:30:00 +0100 CET", "2025-03-14 18:30:00 -0300 -03",
			"20250314T213000Z", "20250314213000", "3/14/2025 9:30 PM", "3/14/2025, 9:30:00\u202fpm", "March 14, 2025 at 9:30 p.m.", "14.03.2025 21:30",
			"Fri, 14 Mar 2025 21:30:00 GMT", "Fri, 14 Mar 2025 17:30:00 -0400", "Fri Mar 14 21:30:00 2025", "Fri Mar 14 21:30:00 UTC 2025", "14/Mar/2025:22:30:00 +0100",
			"Fri Mar 14 2025 22:30:00 GMT+0100 (Central European Standard Time)", "2025-03-14T22:30+01:00[Europe/Paris]", "2025-03-14 23:30 UTC+2", "21:30 14 Mar 2025",
			"1741987800", "1741987800000", "1741987800000000", "1741987800000000000", "1741987800000ms", "1741987800.0", "1.7419878e9",
		},
		"2025-03-14T21:30:00.123Z":       {"2025-03-14 21:30:00.123", "2025-03-14 21:30:00,123", "1741987800.123", "1741987800123"},
		"2025-03-14T21:30:00.123456789Z": {"2025-03-14 21:30:00.1234567891", "1741987800.123456789", "1741987800123456789"},
		"2025-08-03T12:00:00Z":           {"3 August 2025 12pm", "12:00 Aug 3 2025", "2025 August 3 12:00"},
		"2025-08-02T00:00:00Z":           {"2025 2 August", "2 Aug 2025 Sat"},
		"1999-03-03T00:00:00Z":           {"03/03/1999", "3 Mar 99"},
	} {
		for _, spelling := range spellings {
			if got, _ := readTimes(t, Options{}, false, spelling); got != want {
				t.Errorf("%q: got %s", spelling, got)
			}
		}
	}
	for _, spelling := range []string{
		"yesterday", "2025-02-30", "2025-03", "14 March", "9:30", "2025-03-14 25:00", "2025-03-14 13:00 pm", "2025-03-14 9:30 +25:00", "31/31/2025", "1 Mar Apr 2025",
		"2025-03-14 2025-03-15", "0001-01-01T00:00:00Z", "9999-12-31T23:00:00-02:00", "#REF!", "1e99s", "2025-03-14 +01:00",
	} {
		if got, _ := readTimes(t, Options{}, false, spelling); !strings.HasPrefix(got, fmt.Sprintf("line 2: --event-time: %q is ", spelling)) {
			t.Errorf("%q: got %s", spelling, got)
		}
	}
}

func TestATimeIsNotGuessed(t *testing.T) {
	berlin := Options{TimeZone: "Europe/Berlin"}
	for _, c := range []struct {
		cells      string
		opts       Options
		again      bool
		want, note string
	}{
		{cells: "03/04/2025", again: true, want: "may be 3 April 2025 (dmy) or 4 March 2025 (mdy); say which with --date-order"},
		{cells: "14/03/25", want: "may be 14 March 2025 (dmy) or 25 March 2014 (ymd)"},
		{cells: "03/04/2025", opts: Options{DateOrder: "mdy"}, want: "2025-03-04T"},
		{cells: "03/04/05", opts: Options{DateOrder: "ymd"}, want: "2003-04-05T"},
		{cells: "14/03/2025|03/04/2025", want: "2025-04-03T", note: "the order dmy, which line 2 shows"},
		{cells: "14/03/2025|03/04/2025", opts: Options{Skip: 1}, want: "2025-04-03T"},
		{cells: "03/04/2025|03/14/2025", want: "line 2: "},
		{cells: "03/04/2025|soon|03/14/2025", again: true, want: "2025-03-04T00:00:00Z line 3: ", note: "the order mdy, which line 4 shows"},
		{cells: "14/03/2025|03/14/2025", want: `line 3: --event-time: "03/14/2025" is not a date in the order dmy, which line 2 shows`},
		{cells: "14/03/2025", opts: Options{DateOrder: "mdy"}, want: "in the order mdy, which --date-order says"},

		{cells: "2025-03-14 09:30", want: "T09:30:00Z", note: "as on line 2, are read as UTC. --time-zone"},
		{cells: "2025-03-14 09:30|2025-07-14|2025-07-14 09:30Z", opts: berlin, want: "2025-03-14T08:30:00Z 2025-07-13T22:00:00Z 2025-07-14T09:30:00Z"},
		{cells: "2025-03-14 09:30", opts: Options{TimeZone: "-03:30"}, want: "T13:00:00Z"},
		{cells: "2025-10-26 02:30", opts: berlin, want: "came twice in Europe/Berlin, at +02:00 and at +01:00"},
		{cells: "2025-10-26 02:30 CEST|2025-10-26 02:30 CET", opts: berlin, want: "T00:30:00Z 2025-10-26T01:30:00Z"},
		{cells: "2025-03-30 02:30", opts: berlin, want: "not a time that clocks showed"},
		{cells: "2025-03-14 09:30 IST", want: "name the place with --time-zone"},
		{cells: "2025-03-14 09:30 IST", opts: Options{TimeZone: "Asia/Kolkata"}, want: "T04:00:00Z"},
		{cells: "2025-03-14 09:30 IST", opts: berlin, want: "not a time that clocks showed"},

		{cells: "45730", want: "name it with --time-unit"},
		{cells: "45730|45730.395833333336", opts: Options{TimeUnit: "excel", TimeZone: "+01:00"}, want: "2025-03-13T23:00:00Z 2025-03-14T08:30:00Z"},
		{cells: "0|-1.5|20250314", opts: Options{TimeUnit: "s"}, want: "1970-01-01T00:00:00Z 1969-12-31T23:59:58.5Z 1970-08-23T09:05:14Z"},
		{cells: "1741987800000|1741987800", want: "line 3: "},
		{cells: "1741987800000", opts: Options{TimeUnit: "s"}, want: "out of range"},
	} {
		if got, notes := readTimes(t, c.opts, c.again, strings.Split(c.cells, "|")...); !strings.Contains(got, c.want) || !strings.Contains(notes, c.note) {
			t.Errorf("%s: got %s\n%s", c.cells, got, notes)
		}
	}
}
