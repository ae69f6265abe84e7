package input

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"time"
)

var (
	numberForm = regexp.MustCompile(`^(-?\d+(?:\.\d+)?(?:e\+?\d\d?)?)(s|ms|us|ns)?$`)
	unitLength = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond, "excel": 24 * time.Hour}
	// excelEpoch is day 0 of a spreadsheet, for dates from March 1900 on.
	excelEpoch = time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
)

// A number without a unit is read in the unit that puts it between these Unix times, which
// are in 1985 and 2286. At most one unit does.
const minUnixSeconds, maxUnixSeconds = 5e8, 1e10

// parseNumber reads a Unix time or a spreadsheet's serial day. The first number without a
// unit fixes the unit for the rest of the input.
func (p *timeParser) parseNumber(text string, line int) (_ time.Time, isNumber bool, _ error) {
	m := numberForm.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}, false, nil
	}
	size, _ := strconv.ParseFloat(m[1], 64)
	unit := m[2]
	if unit == "" && p.unitGiven {
		unit = p.unit
	} else if unit == "" {
		i := slices.IndexFunc(TimeUnits[:4], func(unit string) bool {
			seconds := size * unitLength[unit].Seconds()
			return minUnixSeconds <= seconds && seconds < maxUnixSeconds
		})
		if i < 0 || p.unit != "" && p.unit != TimeUnits[i] {
			return time.Time{}, true, errors.New("is a number whose unit is not plain; name it with --time-unit: s, ms, us or ns since 1970, or excel for a spreadsheet's days")
		}
		unit, p.unit = TimeUnits[i], TimeUnits[i]
	}
	if seconds := size * unitLength[unit].Seconds(); seconds < -1e12 || seconds > 1e12 {
		return time.Time{}, true, fmt.Errorf("is out of range in the unit %s; give another --time-unit", unit)
	}
	t := sinceUnixEpoch(m[1], unitLength[unit])
	if unit != "excel" {
		return t, true, nil
	}
	t, err := p.inZone(time.Unix(t.Unix()+excelEpoch.Unix(), int64(t.Nanosecond())).UTC().Round(time.Millisecond), nil, "", line)
	return t, true, err
}

// sinceUnixEpoch returns the time count units after 1970. It avoids floats, which would
// lose the last digits.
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
