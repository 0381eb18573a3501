//! The times in a trace: numbers with a unit, Unix times, dates, or times of day.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use crate::data::cells::Sheet;
use crate::data::{Flaw, Remarks};

/// The years 2001 to 2096, in seconds. No two units overlap in them.
const UNIX_SECONDS: std::ops::Range<f64> = 1e9..4e9;
const UNIX_UNITS: [(&str, f64); 4] = [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)];
const DAY_FORMATS: [&str; 8] = [
    "%d %b %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%Y/%m/%d",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
];
const TIME_FORMATS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p"];
const SECONDS_A_DAY: f64 = 86_400.0;

/// One way of writing a moment.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Iso8601,
    TimeOfDay,
    /// One of [`DAY_FORMATS`], and then a time of day.
    Local(&'static str),
}

impl Format {
    fn all() -> impl Iterator<Item = Self> {
        let local = DAY_FORMATS.map(Self::Local);
        [Self::Iso8601, Self::TimeOfDay].into_iter().chain(local)
    }

    /// Only differences are used, so a moment without a zone may as well be in UTC.
    fn read(self, cell: &str) -> Option<Timestamp> {
        let cell = cell.trim_end_matches(" UTC");
        let time_of_day = |text: &str| {
            TIME_FORMATS
                .iter()
                .find_map(|format| Time::strptime(format, text).ok())
        };

        let moment = match self {
            Self::Iso8601 => match cell.parse::<Timestamp>() {
                Ok(with_zone) => return Some(with_zone),
                Err(_) => cell.parse::<DateTime>().ok()?,
            },
            Self::TimeOfDay => Date::ZERO.to_datetime(time_of_day(cell)?),
            Self::Local(format) => {
                let (day, _) = cell[..cell.find(':')?].rsplit_once(' ')?;
                let time = &cell[day.len() + 1..];
                let day = Date::strptime(format, day.trim_end_matches(',')).ok()?;
                day.to_datetime(time_of_day(time)?)
            }
        };
        Offset::UTC.to_timestamp(moment).ok()
    }
}

/// Whether a cell is a date or a time of day.
pub fn is_moment(cell: &str) -> bool {
    cell.contains([':', '-']) && Format::all().any(|format| format.read(cell).is_some())
}

/// Counts from a trace's first row.
pub enum Clock {
    Numbers {
        first: f64,
        seconds_a_unit: f64,
    },
    /// The first row's moment, by each format that can read it.
    Moments(Vec<(Format, Timestamp)>),
}

impl Clock {
    pub fn starting(
        sheet: &Sheet,
        line: usize,
        cell: &str,
        seconds_a_unit: Option<f64>,
        remarks: &mut Remarks,
    ) -> Result<Self, Flaw> {
        let Some(first) = sheet.number(line, cell)? else {
            let readings = Format::all().filter_map(|format| Some((format, format.read(cell)?)));
            return Ok(Self::Moments(readings.collect()));
        };

        let is_unix = |&(_, seconds): &(&str, f64)| UNIX_SECONDS.contains(&(first * seconds));
        let seconds_a_unit = match (seconds_a_unit, UNIX_UNITS.into_iter().find(is_unix)) {
            (Some(seconds), _) => seconds,
            (None, Some((unit, seconds))) => {
                remarks.add(format!("its times are read as Unix times in {unit}"));
                seconds
            }
            (None, None) => {
                let advice = "so its column needs a unit, as in `time_s` or `time_ms`";
                return Flaw::at(line, format!("`{cell}` is no date or Unix time, {advice}"));
            }
        };
        Ok(Self::Numbers {
            first,
            seconds_a_unit,
        })
    }

    /// Seconds since the first row, or `None` if the cell is no time of that row's kind.
    pub fn elapsed(&self, sheet: &Sheet, line: usize, cell: &str) -> Result<Option<f64>, Flaw> {
        Ok(match self {
            Self::Numbers {
                first,
                seconds_a_unit,
            } => sheet
                .number(line, cell)?
                .map(|number| (number - first) * seconds_a_unit),
            // Reading the day for the month makes a day's step a month long, so the shortest reading is the right one.
            Self::Moments(readings) => readings
                .iter()
                .filter_map(|&(format, first)| seconds_since(first, format, cell))
                .min_by(|a, b| a.abs().total_cmp(&b.abs())),
        })
    }
}

fn seconds_since(first: Timestamp, format: Format, cell: &str) -> Option<f64> {
    let elapsed: SignedDuration = format.read(cell)?.duration_since(first);
    let seconds = elapsed.as_secs_f64();

    let has_passed_midnight = format == Format::TimeOfDay && seconds < -SECONDS_A_DAY / 2.0;
    Some(seconds + f64::from(has_passed_midnight) * SECONDS_A_DAY)
}
