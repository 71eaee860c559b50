//! Turns an `INSERT` of one row into an `INSERT` of many.

use super::is_one_of;
use super::lexer::{Kind, tokens};

/// An `INSERT` or `REPLACE` whose one row holds every placeholder and depends on nothing else, so
/// that a statement with the row repeated does what repeating the statement does.
pub(crate) struct PlainInsert<'a> {
    head: &'a str,
    row: &'a str,
    tail: &'a str,
    pub(crate) placeholders: usize,
    /// The row has a `NULL` written out.
    pub(crate) has_null: bool,
}

impl<'a> PlainInsert<'a> {
    pub(crate) fn recognize(sql: &'a str) -> Option<Self> {
        if sql.contains('\\') || sql.contains("/*!") || sql.contains("/*M!") || !sql.contains('?') {
            return None;
        }
        let mut end = 0;
        let mut code = tokens(sql, false).filter_map(|(kind, text)| {
            end += text.len();
            (!matches!(kind, Kind::Space | Kind::Comment)).then_some((kind, text, end))
        });
        if !is_one_of(code.next()?.1, &["insert", "replace"]) {
            return None;
        }

        // A column may be called `value`, but only between the parentheses.
        let mut among_columns = false;
        loop {
            match code.next()? {
                (Kind::Sign(b'('), ..) => among_columns = true,
                (Kind::Sign(b')'), ..) => among_columns = false,
                (_, word, _) if !among_columns && is_one_of(word, &["values", "value"]) => break,
                (_, word, _) if is_one_of(word, &["select", "set"]) => return None,
                (Kind::Word | Kind::Quoted | Kind::Sign(b',' | b'.'), ..) => {}
                _ => return None,
            }
        }

        let (Kind::Sign(b'('), _, after_opening) = code.next()? else {
            return None;
        };
        let (mut placeholders, mut has_null) = (0, false);
        let row_end = loop {
            match code.next()? {
                (Kind::Sign(b')'), _, end) => break end,
                (Kind::Sign(b'?'), ..) => placeholders += 1,
                (Kind::Quoted | Kind::Sign(b',' | b'.' | b'-'), ..) => {}
                (Kind::Word, word, _) if is_one_of(word, &["null"]) => has_null = true,
                (Kind::Word, word, _) if is_constant(word) => {}
                _ => return None,
            }
        };

        // Only ON DUPLICATE KEY UPDATE may follow, which the server applies row by row.
        let mut rest = code
            .filter(|(kind, ..)| *kind != Kind::Sign(b';'))
            .peekable();
        let is_plain = rest
            .peek()
            .is_none_or(|(_, word, _)| is_one_of(word, &["on", "as"]))
            && !rest.any(|(_, text, _)| is_one_of(text, &["?", "@", "select", "returning"]));
        (is_plain && placeholders > 0).then(|| Self {
            head: &sql[..after_opening - 1],
            row: &sql[after_opening - 1..row_end],
            tail: &sql[row_end..],
            placeholders,
            has_null,
        })
    }

    /// The statement for `rows` rows.
    pub(crate) fn repeat(&self, rows: usize) -> String {
        [self.head, &vec![self.row; rows].join(","), self.tail].concat()
    }

    /// What each row adds to the statement's text.
    pub(crate) fn row_length(&self) -> usize {
        self.row.len() + 1
    }
}

fn is_constant(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit()) || is_one_of(word, &["default", "true", "false"])
}
