//! A result's columns, and how their values are read.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use jiff::tz::TimeZone;
use rusqlite::types::ValueRef as Stored;
use rusqlite::{Row, Statement};
use sql_core::driver::Batch;
use sql_core::{ColumnType, Error, Result, ValueKind, ValueRef};

use crate::time;

/// Built once for each compiled statement, and shared by its results.
pub(crate) struct Columns {
    pub(crate) types: Arc<[ColumnType]>,
    zone: Option<TimeZone>,
}

impl Columns {
    /// The columns of `statement`, which are certain only after its first step.
    pub(crate) fn of(statement: &Statement<'_>, zone: Option<&TimeZone>) -> Result<Self> {
        let describe = |column: rusqlite::Column<'_>| {
            let declared = column.decl_type().unwrap_or_default();
            let described = ColumnType::new(column.name())
                .with_database_type_name(declared.to_owned())
                .with_nullable(true);
            match kind_of(declared) {
                Some(kind) => described.with_scan_type(kind),
                None => described,
            }
        };
        // rusqlite has no way to read such a name but one that panics.
        let all = || statement.columns().map(describe).collect();
        let types = catch_unwind(AssertUnwindSafe(all))
            .map_err(|_| Error::other("sqlite: a column's name or type is not UTF-8"))?;
        let zone = zone.cloned();
        Ok(Self { types, zone })
    }

    #[inline]
    pub(crate) fn push_row(&self, row: &Row<'_>, batch: &mut Batch) {
        for (index, column) in self.types.iter().enumerate() {
            let stored = row.get_ref_unwrap(index);
            let converted = match column.scan_type() {
                Some(ValueKind::Time) => self.time(stored),
                Some(ValueKind::Bool) => match stored {
                    Stored::Integer(number) => Some(ValueRef::Bool(number > 0)),
                    _ => None,
                },
                _ => None,
            };
            match (converted, stored) {
                (Some(value), _) => batch.push(value),
                (None, Stored::Null) => batch.push(ValueRef::Null),
                (None, Stored::Integer(number)) => batch.push(ValueRef::Int(number)),
                (None, Stored::Real(number)) => batch.push(ValueRef::Float(number)),
                (None, Stored::Text(text)) => batch.push_text(text),
                (None, Stored::Blob(bytes)) => batch.push(ValueRef::Bytes(bytes)),
            }
        }
        batch.end_row();
    }

    /// What is no time stays as it is stored, so that scanning it into one fails.
    fn time(&self, stored: Stored<'_>) -> Option<ValueRef<'static>> {
        let time = match stored {
            Stored::Integer(number) => time::from_integer(number)?,
            Stored::Text(text) => time::from_text(text)?,
            _ => return None,
        };
        let zone = self.zone.as_ref();
        Some(ValueRef::Time(
            zone.map_or(time, |zone| time::in_zone(time, zone)),
        ))
    }
}

/// The four names that mattn converts, and then SQLite's rules of affinity.
fn kind_of(declared: &str) -> Option<ValueKind> {
    let declared = declared.to_ascii_lowercase();
    let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
    Some(match declared.as_str() {
        "date" | "datetime" | "timestamp" => ValueKind::Time,
        "boolean" => ValueKind::Bool,
        _ if has(&["int"]) => ValueKind::Int,
        _ if has(&["char", "clob", "text"]) => ValueKind::Text,
        _ if has(&["blob"]) => ValueKind::Bytes,
        _ if has(&["real", "floa", "doub", "numeric", "decimal"]) => ValueKind::Float,
        _ => return None,
    })
}
