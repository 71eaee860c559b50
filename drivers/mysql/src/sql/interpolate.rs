//! Writes arguments into the SQL text, for `interpolateParams`.

use std::fmt::Write;

use mysql_async::Value;
use sql_core::ValueRef;
use sql_core::driver::NamedValue;

use super::lexer::{Kind, tokens};
use super::{changes_meaning_of_text, may_be_stacked};

/// `sql` with a literal for each `?`, or `None` if it must be prepared after all. `values` are
/// `args` as the server takes them.
pub(crate) fn interpolate(
    sql: &str,
    args: &[NamedValue<'_>],
    values: &[Value],
    backslash_escapes: bool,
) -> Option<String> {
    // An earlier statement could change what a backslash means in a later one.
    if may_be_stacked(sql) && changes_meaning_of_text(sql) && values.iter().any(has_backslash) {
        return None;
    }
    let mut arguments = args.iter().zip(values);
    let mut text = String::with_capacity(2 * sql.len());
    for (kind, piece) in tokens(sql, backslash_escapes) {
        match kind {
            // Whether a backslash escapes a double quote depends on ANSI_QUOTES.
            Kind::Quoted if piece.starts_with('"') && piece.contains('\\') => return None,
            Kind::Sign(b'?') => {
                let (arg, value) = arguments.next()?;
                // `limit?` must not run into its literal, and `1--?` must not become a comment.
                if !text.ends_with('-') {
                    text.push(' ');
                }
                write_literal(&mut text, arg.value(), value, backslash_escapes)?;
                text.push(' ');
            }
            _ => text.push_str(piece),
        }
    }
    arguments.next().is_none().then_some(text)
}

fn has_backslash(value: &Value) -> bool {
    matches!(value, Value::Bytes(bytes) if bytes.contains(&b'\\'))
}

fn write_literal(
    text: &mut String,
    arg: ValueRef<'_>,
    value: &Value,
    backslash_escapes: bool,
) -> Option<()> {
    match (arg, value) {
        (ValueRef::Bytes(bytes), _) => {
            text.push_str("_binary x'");
            bytes
                .iter()
                .try_for_each(|byte| write!(text, "{byte:02x}"))
                .ok()?;
            text.push('\'');
        }
        (_, Value::Bytes(utf8)) => {
            text.push('\'');
            for character in str::from_utf8(utf8).ok()?.chars() {
                if character == '\'' || (character == '\\' && backslash_escapes) {
                    text.push(character);
                }
                text.push(character);
            }
            text.push('\'');
        }
        (_, Value::NULL) => text.push_str("NULL"),
        (_, Value::Int(number)) => write!(text, "{number}").ok()?,
        (_, Value::UInt(number)) => write!(text, "{number}").ok()?,
        // The exponent makes it a DOUBLE, as it would be if it were bound.
        (_, Value::Double(number)) if number.is_finite() => write!(text, "{number:e}").ok()?,
        _ => return None,
    }
    Some(())
}
