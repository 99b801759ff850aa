//! Date-times in payloads and filters.

use chrono::{FixedOffset, NaiveDate, NaiveTime};

/// Microseconds since 1970. It takes RFC 3339, also with a space for the `T`, and without the
/// seconds, the time or the offset. No offset means UTC.
pub(super) fn parse_micros(text: &str) -> Option<i64> {
    let text = text.trim_start();
    // Every string of a column comes through here, and few are dates.
    if text.as_bytes().get(4) != Some(&b'-') {
        return None;
    }
    let (date, rest) = NaiveDate::parse_and_remainder(text, "%Y-%m-%d").ok()?;
    let (time, zone) = match rest {
        "" => (NaiveTime::MIN, ""),
        _ => {
            let clock = rest.strip_prefix(['T', 't', ' '])?;
            let read = |format| NaiveTime::parse_and_remainder(clock, format).ok();
            read("%H:%M:%S%.f").or_else(|| read("%H:%M"))?
        }
    };
    let utc_micros = date.and_time(time).and_utc().timestamp_micros();
    Some(utc_micros - 1_000_000 * i64::from(offset_seconds(zone.trim_start())?))
}

fn offset_seconds(zone: &str) -> Option<i32> {
    let offset = match zone {
        "" | "Z" | "z" | "UTC" => return Some(0),
        hours if hours.len() == "+01".len() => format!("{hours}00").parse(),
        // The parser would ignore what follows an offset.
        _ if zone.replacen(':', "", 1).len() == "+0100".len() => zone.parse(),
        _ => return None,
    };
    offset.ok().as_ref().map(FixedOffset::local_minus_utc)
}

#[cfg(test)]
mod tests {
    use super::parse_micros;

    #[test]
    fn every_spelling_of_an_instant_is_read_and_nothing_else() {
        for text in [
            "1970-01-02",
            "1970-01-02T00:00",
            "1970-01-02 00:00:00",
            "1970-01-02t00:00:00.000000900z",
            "1970-01-02T05:30:00+05:30",
            "1970-01-01 23:00:00 -0100",
            "1970-01-02T01:00+01",
            "1970-01-02 00:00:00 UTC",
        ] {
            assert_eq!(parse_micros(text), Some(86_400_000_000), "{text}");
        }
        assert_eq!(parse_micros("1969-12-31T23:59:59.999999Z"), Some(-1));
        for text in [
            "",
            "1970",
            "1970-02-30",
            "1970-01-02T",
            "1970-01-02T24:00",
            "1970-01-02 or so",
            "1970-01-02T00:00:00+01:00 or so",
            "1970-01-02T00:00:00+01000",
            "1970-01-02T00:00:00+é",
        ] {
            assert_eq!(parse_micros(text), None, "{text}");
        }
    }
}
