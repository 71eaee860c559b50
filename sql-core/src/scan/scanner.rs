//! Go's conversions from a column's value to a program's type.
//!
//! The `other_to_` functions take every kind of value but the usual one. That keeps `scan` small
//! enough to be inlined into a loop over rows.

use std::borrow::Cow;
use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;
use std::sync::Arc;

use crate::error::BoxError;
use crate::value::{Value, ValueRef};

/// A type that a column can be scanned into. It may borrow from the row for `'r`.
///
/// Calling another type's `scan` gives Go's conversions, as `sql.ConvertAssign` does:
///
/// ```
/// use sql_core::{BoxError, Scanner, ValueRef};
///
/// struct Cents(i64);
///
/// impl Scanner<'_> for Cents {
///     const IS_NUMBER: bool = true;
///
///     fn scan(value: ValueRef<'_>) -> Result<Self, BoxError> {
///         i64::scan(value).map(Cents)
///     }
/// }
/// ```
#[doc(alias(
    "ConvertAssign",
    "RawBytes",
    "Null",
    "NullString",
    "NullInt64",
    "NullInt32",
    "NullInt16",
    "NullByte",
    "NullFloat64",
    "NullBool",
    "NullTime"
))]
#[diagnostic::on_unimplemented(
    message = "a column cannot be scanned into `{Self}`",
    note = "implement or derive `sql_core::Scanner` for it"
)]
pub trait Scanner<'r>: Sized {
    /// Whether the type is a number or a boolean. It is then given a bit field, such as MySQL's
    /// `BIT`, as a number and not as bytes.
    const IS_NUMBER: bool = false;

    /// Converts one column's value.
    #[doc(alias = "Scan")]
    fn scan(value: ValueRef<'r>) -> Result<Self, BoxError>;

    /// Converts into `self`. Override it to reuse a buffer.
    fn scan_in_place(&mut self, value: ValueRef<'r>) -> Result<(), BoxError> {
        *self = Self::scan(value)?;
        Ok(())
    }
}

/// The value is not of a kind that the target takes, as against one that is out of its range.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct WrongKind(&'static str);

const INVALID_SYNTAX: WrongKind = WrongKind("invalid syntax");
const OUT_OF_RANGE: &str = "value out of range";

#[cold]
pub(super) fn unsupported(value: ValueRef<'_>) -> BoxError {
    match value {
        ValueRef::Null => "scan into an Option to accept NULL".into(),
        _ => WrongKind("no such conversion").into(),
    }
}

impl<'r> Scanner<'r> for ValueRef<'r> {
    fn scan(value: ValueRef<'r>) -> Result<Self, BoxError> {
        Ok(value)
    }
}

impl Scanner<'_> for Value {
    fn scan(value: ValueRef<'_>) -> Result<Self, BoxError> {
        Ok(value.to_value())
    }
}

impl<'r, T: Scanner<'r>> Scanner<'r> for Option<T> {
    const IS_NUMBER: bool = T::IS_NUMBER;

    #[inline]
    fn scan(value: ValueRef<'r>) -> Result<Self, BoxError> {
        match value {
            ValueRef::Null => Ok(None),
            _ => T::scan(value).map(Some),
        }
    }
}

impl<'r: 'a, 'a> Scanner<'r> for &'a str {
    #[inline]
    fn scan(value: ValueRef<'r>) -> Result<Self, BoxError> {
        match value {
            ValueRef::Text(text) => Ok(text),
            _ => other_to_str(value),
        }
    }
}

fn other_to_str(value: ValueRef<'_>) -> Result<&str, BoxError> {
    match value {
        ValueRef::Bytes(bytes) => Ok(str::from_utf8(bytes)?),
        ValueRef::Null => Err(unsupported(value)),
        _ => Err(WrongKind("there is no text to borrow: scan into a String or a Cow<str>").into()),
    }
}

impl<'r: 'a, 'a> Scanner<'r> for Cow<'a, str> {
    #[inline]
    fn scan(value: ValueRef<'r>) -> Result<Self, BoxError> {
        match value {
            ValueRef::Text(text) => Ok(Cow::Borrowed(text)),
            _ => other_to_text(value),
        }
    }
}

fn other_to_text(value: ValueRef<'_>) -> Result<Cow<'_, str>, BoxError> {
    match value {
        ValueRef::Bytes(_) => other_to_str(value).map(Cow::Borrowed),
        _ => value.to_text().ok_or_else(|| unsupported(value)),
    }
}

impl Scanner<'_> for String {
    #[inline]
    fn scan(value: ValueRef<'_>) -> Result<Self, BoxError> {
        match value {
            ValueRef::Text(text) => Ok(text.to_owned()),
            _ => other_to_text(value).map(Cow::into_owned),
        }
    }

    fn scan_in_place(&mut self, value: ValueRef<'_>) -> Result<(), BoxError> {
        Cow::<str>::scan(value)?.as_ref().clone_into(self);
        Ok(())
    }
}

impl Scanner<'_> for Box<str> {
    fn scan(value: ValueRef<'_>) -> Result<Self, BoxError> {
        Cow::<str>::scan(value).map(Self::from)
    }
}

impl Scanner<'_> for Arc<str> {
    fn scan(value: ValueRef<'_>) -> Result<Self, BoxError> {
        Cow::<str>::scan(value).map(Self::from)
    }
}

/// NULL needs an `Option`: a slice cannot be nil as Go's can, and would be written back as empty.
impl<'r: 'a, 'a> Scanner<'r> for &'a [u8] {
    #[inline]
    fn scan(value: ValueRef<'r>) -> Result<Self, BoxError> {
        match value {
            ValueRef::Bytes(bytes) => Ok(bytes),
            ValueRef::Text(text) => Ok(text.as_bytes()),
            ValueRef::Null => Err(unsupported(value)),
            _ => Err(
                WrongKind("there are no bytes to borrow: scan into a Vec<u8> or a Cow<[u8]>")
                    .into(),
            ),
        }
    }
}

impl<'r: 'a, 'a> Scanner<'r> for Cow<'a, [u8]> {
    fn scan(value: ValueRef<'r>) -> Result<Self, BoxError> {
        match value {
            ValueRef::Bytes(_) | ValueRef::Text(_) | ValueRef::Null => {
                <&[u8]>::scan(value).map(Cow::Borrowed)
            }
            _ => Ok(String::scan(value)?.into_bytes().into()),
        }
    }
}

impl Scanner<'_> for Vec<u8> {
    fn scan(value: ValueRef<'_>) -> Result<Self, BoxError> {
        Cow::<[u8]>::scan(value).map(Cow::into_owned)
    }

    fn scan_in_place(&mut self, value: ValueRef<'_>) -> Result<(), BoxError> {
        Cow::<[u8]>::scan(value)?.as_ref().clone_into(self);
        Ok(())
    }
}

impl Scanner<'_> for bool {
    const IS_NUMBER: bool = true;

    #[inline]
    fn scan(value: ValueRef<'_>) -> Result<Self, BoxError> {
        match value {
            ValueRef::Bool(value) => Ok(value),
            ValueRef::Int(0) | ValueRef::Uint(0) => Ok(false),
            ValueRef::Int(1) | ValueRef::Uint(1) => Ok(true),
            ValueRef::Int(_) | ValueRef::Uint(_) => Err(OUT_OF_RANGE.into()),
            ValueRef::Text(_) | ValueRef::Bytes(_) => match <&str>::scan(value)? {
                "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
                "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
                _ => Err(INVALID_SYNTAX.into()),
            },
            _ => Err(unsupported(value)),
        }
    }
}

fn other_to_integer<T>(value: ValueRef<'_>, signed: bool) -> Result<T, BoxError>
where
    T: TryFrom<i128> + FromStr<Err = ParseIntError>,
{
    let wide = match value {
        ValueRef::Uint(value) => i128::from(value),
        // Go goes through text, where a negative zero has a sign that unsigned types refuse.
        ValueRef::Float(value) if !signed && value.is_sign_negative() => -1,
        ValueRef::Float(value) if value.fract() == 0.0 => value as i128,
        ValueRef::Float(_) => return Err("not a whole number".into()),
        ValueRef::Text(_) | ValueRef::Bytes(_) => {
            let text = <&str>::scan(value)?;
            if !signed && text.starts_with('+') {
                return Err(INVALID_SYNTAX.into());
            }
            return text
                .parse()
                .map_err(|error: ParseIntError| match error.kind() {
                    IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => OUT_OF_RANGE.into(),
                    _ => INVALID_SYNTAX.into(),
                });
        }
        _ => return Err(unsupported(value)),
    };
    T::try_from(wide).map_err(|_| OUT_OF_RANGE.into())
}

macro_rules! integers {
    ($($target:ty),+) => {$(
        impl Scanner<'_> for $target {
            const IS_NUMBER: bool = true;

            #[inline]
            fn scan(value: ValueRef<'_>) -> Result<Self, BoxError> {
                match value {
                    ValueRef::Int(value) => Self::try_from(value).map_err(|_| OUT_OF_RANGE.into()),
                    _ => other_to_integer(value, Self::MIN != 0),
                }
            }
        }
    )+};
}

integers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, usize);

macro_rules! floats {
    ($($target:ty),+) => {$(
        impl Scanner<'_> for $target {
            const IS_NUMBER: bool = true;

            #[inline]
            fn scan(value: ValueRef<'_>) -> Result<Self, BoxError> {
                fn other_to_float(value: ValueRef<'_>) -> Result<$target, BoxError> {
                    let (float, was_finite) = match value {
                        ValueRef::Float(value) => (value as $target, value.is_finite()),
                        ValueRef::Int(value) => (value as $target, true),
                        ValueRef::Uint(value) => (value as $target, true),
                        ValueRef::Text(_) | ValueRef::Bytes(_) => {
                            let text = <&str>::scan(value)?;
                            let float = text.parse().map_err(|_| INVALID_SYNTAX)?;
                            (float, text.contains(|c: char| c.is_ascii_digit()))
                        }
                        _ => return Err(unsupported(value)),
                    };
                    if was_finite && float.is_infinite() {
                        return Err(OUT_OF_RANGE.into());
                    }
                    Ok(float)
                }

                match value {
                    ValueRef::Float(value) if (value as Self).is_finite() => Ok(value as Self),
                    _ => other_to_float(value),
                }
            }
        }
    )+};
}

floats!(f32, f64);
