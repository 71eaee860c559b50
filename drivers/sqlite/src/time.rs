//! Times as mattn/go-sqlite3 stores them.

use std::fmt::Write;

use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use sql_core::{Error, Result, Time};

/// Appends `2006-01-02 15:04:05.999999999-07:00`.
pub(crate) fn write(time: Time, out: &mut String) -> Result<()> {
    // The format has no seconds in its offset, and cutting them would name another instant.
    let time = match time.offset().seconds() % 60 {
        0 => time,
        _ => time.to_offset(Offset::UTC)?,
    };
    let (date, clock) = (time.civil().date(), time.civil().time());
    let sign = if time.offset().is_negative() {
        '-'
    } else {
        '+'
    };
    let minutes = time.offset().seconds().unsigned_abs() / 60;
    let (hours, minutes) = (minutes / 60, minutes % 60);
    write!(out, "{date} {clock}{sign}{hours:02}:{minutes:02}").map_err(Error::other)
}

/// Reads a date, with or without a time of day and an offset. What has no offset is in UTC.
pub(crate) fn from_text(text: &[u8]) -> Option<Time> {
    from_iso(text.strip_suffix(b"Z").unwrap_or(text)).or_else(|| {
        // modernc.org/sqlite stores Go's `Time.String()`: date, time, offset and zone name.
        let mut parts = text.split(|&byte| byte == b' ');
        let (date, clock, offset) = (parts.next()?, parts.next()?, parts.next()?);
        let signed = matches!(offset, [b'+' | b'-', ..]);
        signed.then(|| from_iso(&[date, b" ", clock, offset].concat()))?
    })
}

fn from_iso(text: &[u8]) -> Option<Time> {
    let pieces = Pieces::parse(text).ok()?;
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
    Some(Time::new(civil, offset))
}

/// Reads Unix seconds, or milliseconds if the number has 13 digits or more.
pub(crate) fn from_integer(number: i64) -> Option<Time> {
    let elapsed = if number.unsigned_abs() > 1_000_000_000_000 {
        SignedDuration::from_millis(number)
    } else {
        SignedDuration::from_secs(number)
    };
    Time::from_unix(elapsed).ok()
}

/// The same instant at the offset of `zone`, unless that would pass the year 9999.
pub(crate) fn in_zone(time: Time, zone: &TimeZone) -> Time {
    let offset = zone.to_offset(time.to_timestamp().unwrap_or(Timestamp::MAX));
    time.to_offset(offset).unwrap_or(time)
}
