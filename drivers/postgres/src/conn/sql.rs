//! The little that the driver needs to know of SQL text.

use sql_core::{Error, Result};

use crate::types::MAX_MESSAGE;

/// Refuses text that no message can carry.
pub(super) fn check(sql: &str) -> Result<()> {
    let problem = if sql.len() > MAX_MESSAGE - 64 {
        "PostgreSQL takes at most 1 GiB of SQL in a statement"
    } else if sql.contains('\0') {
        "the SQL contains a NUL byte, which PostgreSQL cannot take"
    } else {
        return Ok(());
    };
    Err(Error::Unsupported(problem.to_owned()))
}

/// Whether SQL with no arguments must go in a Query message. A `;` in a string or a comment is a
/// false alarm that does no harm.
pub(super) fn needs_script(sql: &str) -> bool {
    let sql = sql.trim_end_matches(|c: char| c == ';' || c.is_ascii_whitespace());
    sql.contains(';') || is_copy(sql)
}

/// Whether `sql` could commit the open transaction. In a script, any such word counts.
pub(super) fn may_commit(sql: &str) -> bool {
    let commits = |word: &[u8]| {
        ["commit", "end", "prepare"]
            .iter()
            .any(|verb| word.eq_ignore_ascii_case(verb.as_bytes()))
    };
    if !needs_script(sql) {
        return commits(first_word(sql));
    }
    sql.as_bytes()
        .split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
        .any(commits)
}

pub(super) fn is_copy(sql: &str) -> bool {
    first_word(sql).eq_ignore_ascii_case(b"copy")
}

/// Whether the columns are those of a cursor or a statement that the SQL only names. The server
/// does not check that they stay the same, so rows could be decoded as the wrong types.
pub(super) fn borrows_its_columns(sql: &str) -> bool {
    let word = first_word(sql);
    word.eq_ignore_ascii_case(b"fetch") || word.eq_ignore_ascii_case(b"execute")
}

/// The keyword after any leading comments.
fn first_word(sql: &str) -> &[u8] {
    let (mut rest, mut depth) = (sql.as_bytes(), 0_usize);
    loop {
        rest = match rest {
            [b'/', b'*', tail @ ..] => {
                depth += 1;
                tail
            }
            [b'*', b'/', tail @ ..] if depth > 0 => {
                depth -= 1;
                tail
            }
            [byte, tail @ ..] if depth > 0 || byte.is_ascii_whitespace() => tail,
            [b'-', b'-', ..] => &rest[count(rest, |byte| !b"\r\n".contains(byte))..],
            _ => return &rest[..count(rest, u8::is_ascii_alphabetic)],
        };
    }
}

fn count(bytes: &[u8], belongs: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| belongs(byte)).count()
}
