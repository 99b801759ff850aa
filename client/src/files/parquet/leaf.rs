//! One column of plain values, read a row at a time, and those values as JSON.

use chrono::{DateTime, NaiveTime, TimeDelta};
use half::f16;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit};
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};
use serde_json::{Number, Value};
use uuid::Uuid;

use super::pages::Pages;
use crate::files::{Fault, json};

pub(super) struct Leaf {
    pub(super) column: ColumnDescPtr,
    reader: ColumnReader,
    /// For each entry of the row, how many of the fields above it are there.
    definitions: Vec<i16>,
    /// For each entry of the row, the depth of the list in which it starts an item.
    repetitions: Vec<i16>,
}

/// The values of one row that are not null.
pub(super) enum Values {
    Truths(Vec<bool>),
    Integers(Vec<i64>),
    /// The old form of a timestamp.
    Instants(Vec<Int96>),
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
    Bytes(Vec<ByteArray>),
}

impl Leaf {
    pub(super) fn new(column: ColumnDescPtr, pages: Pages) -> Self {
        Self {
            reader: get_column_reader(column.clone(), Box::new(pages)),
            column,
            definitions: Vec::new(),
            repetitions: Vec::new(),
        }
    }

    pub(super) fn next_row(&mut self) -> Result<Values, Fault> {
        let (definitions, repetitions) = (&mut self.definitions, &mut self.repetitions);
        definitions.clear();
        repetitions.clear();
        // The readers share no trait.
        macro_rules! read {
            ($reader:ident) => {{
                let mut values = Vec::new();
                let read =
                    $reader.read_records(1, Some(definitions), Some(repetitions), &mut values);
                if read?.0 != 1 {
                    return Err(Fault::Parquet("a column ends early".to_owned()));
                }
                values
            }};
        }
        let is_half = self.column.logical_type_ref() == Some(&LogicalType::Float16);
        let is_unsigned = self.column.converted_type() == ConvertedType::UINT_32;
        let widen = |n: i32| {
            if is_unsigned {
                (n as u32).into()
            } else {
                i64::from(n)
            }
        };
        Ok(match &mut self.reader {
            ColumnReader::BoolColumnReader(r) => Values::Truths(read!(r)),
            ColumnReader::Int32ColumnReader(r) => {
                Values::Integers(read!(r).into_iter().map(widen).collect())
            }
            ColumnReader::Int64ColumnReader(r) => Values::Integers(read!(r)),
            ColumnReader::Int96ColumnReader(r) => Values::Instants(read!(r)),
            ColumnReader::FloatColumnReader(r) => Values::Floats(read!(r)),
            ColumnReader::DoubleColumnReader(r) => Values::Doubles(read!(r)),
            ColumnReader::ByteArrayColumnReader(r) => Values::Bytes(read!(r)),
            ColumnReader::FixedLenByteArrayColumnReader(r) if is_half => {
                Values::Floats(read!(r).iter().map(half).collect())
            }
            ColumnReader::FixedLenByteArrayColumnReader(r) => {
                Values::Bytes(read!(r).into_iter().map(ByteArray::from).collect())
            }
        })
    }

    /// The definition and the repetition level of each entry of the last row.
    pub(super) fn levels(&self) -> impl Iterator<Item = (i16, i16)> {
        // A column that can have only zeros stores none.
        let level = |levels: &[i16], at: usize| levels.get(at).copied().unwrap_or(0);
        let entries = 0..self.definitions.len().max(1);
        entries.map(move |at| (level(&self.definitions, at), level(&self.repetitions, at)))
    }
}

impl Values {
    /// `None` if they are not numbers.
    pub(super) fn components(self) -> Option<Vec<f32>> {
        match self {
            Self::Floats(values) => Some(values),
            Self::Doubles(values) => Some(values.into_iter().map(|x| x as f32).collect()),
            Self::Integers(values) => Some(values.into_iter().map(|x| x as f32).collect()),
            _ => None,
        }
    }

    /// What a value holds beyond a plain number.
    pub(super) fn bytes(&self, at: usize) -> usize {
        match self {
            Self::Bytes(values) => values[at].len(),
            _ => 0,
        }
    }

    /// `None` for binary data. NaN, which pandas has for a missing number, becomes null.
    pub(super) fn json(&self, at: usize, column: &ColumnDescriptor) -> Option<Value> {
        Some(match self {
            Self::Truths(values) => values[at].into(),
            Self::Integers(values) => integer(values[at], column),
            Self::Instants(values) => timestamp(values[at].to_micros(), &TimeUnit::MICROS, true),
            // By its shortest digits, so that 0.1 is not widened to 0.10000000149.
            Self::Floats(values) => values[at].to_string().parse::<f64>().ok().into(),
            Self::Doubles(values) => values[at].into(),
            Self::Bytes(values) => return bytes(values[at].data(), column),
        })
    }
}

fn half(bytes: &FixedLenByteArray) -> f32 {
    let bytes = bytes.data().try_into();
    bytes.map_or(f32::NAN, |bytes| f16::from_le_bytes(bytes).into())
}

fn integer(number: i64, column: &ColumnDescriptor) -> Value {
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Timestamp(kind)), _) => {
            timestamp(number, &kind.unit, kind.is_adjusted_to_u_t_c)
        }
        (Some(LogicalType::Time(kind)), _) => {
            let time = span(number, &kind.unit).map(|span| NaiveTime::MIN + span);
            time.map(|time| time.to_string()).into()
        }
        (_, ConvertedType::TIMESTAMP_MILLIS) => timestamp(number, &TimeUnit::MILLIS, true),
        (_, ConvertedType::TIMESTAMP_MICROS) => timestamp(number, &TimeUnit::MICROS, true),
        (_, ConvertedType::DATE) => {
            let day = TimeDelta::try_days(number);
            let day = day.and_then(|days| DateTime::UNIX_EPOCH.checked_add_signed(days));
            day.map(|day| day.date_naive().to_string()).into()
        }
        (_, ConvertedType::DECIMAL) => decimal(number.into(), column.type_scale()),
        (_, ConvertedType::UINT_64) => (number as u64).into(),
        _ => number.into(),
    }
}

fn bytes(bytes: &[u8], column: &ColumnDescriptor) -> Option<Value> {
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Uuid), _) => Some(Uuid::from_slice(bytes).ok()?.to_string().into()),
        (_, ConvertedType::JSON) => json::value(str::from_utf8(bytes).ok()?).ok(),
        (_, ConvertedType::DECIMAL) => {
            let sign = i128::from(*bytes.first()? as i8 >> 7);
            let append = |number: i128, &byte| Some(number.checked_mul(256)? | i128::from(byte));
            Some(decimal(
                bytes.iter().try_fold(sign, append)?,
                column.type_scale(),
            ))
        }
        _ => str::from_utf8(bytes).ok().map(Value::from),
    }
}

fn decimal(digits: i128, scale: i32) -> Value {
    let whole = Number::from_i128(digits).filter(|_| scale == 0);
    let fraction = || format!("{digits}e-{scale}").parse::<f64>().ok().into();
    whole.map_or_else(fraction, Value::Number)
}

/// In the form that a filter on dates reads.
fn timestamp(count: i64, unit: &TimeUnit, is_utc: bool) -> Value {
    let time = span(count, unit).and_then(|span| DateTime::UNIX_EPOCH.checked_add_signed(span));
    let zone = if is_utc { "Z" } else { "" };
    (time.map(|time| format!("{:?}{zone}", time.naive_utc()))).into()
}

fn span(count: i64, unit: &TimeUnit) -> Option<TimeDelta> {
    match unit {
        TimeUnit::MILLIS => TimeDelta::try_milliseconds(count),
        TimeUnit::MICROS => Some(TimeDelta::microseconds(count)),
        TimeUnit::NANOS => Some(TimeDelta::nanoseconds(count)),
    }
}
