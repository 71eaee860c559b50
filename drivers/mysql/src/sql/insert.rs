//! Turns an `INSERT` of one row into an `INSERT` of many.

use super::lexer::{Kind, tokens};
use super::{is_one_of, may_be_stacked};

/// An `INSERT` or `REPLACE` whose one row holds every placeholder and depends on nothing else, so
/// that a statement with the row repeated does what repeating the statement does.
pub(crate) struct PlainInsert<'a> {
    /// Up to the end of `INSERT` or `REPLACE`.
    verb: &'a str,
    head: &'a str,
    row: &'a str,
    tail: &'a str,
    pub(crate) placeholders: usize,
    /// What goes before and after the verb to set the SQL mode of a group.
    mode: [String; 2],
}

impl<'a> PlainInsert<'a> {
    pub(crate) fn recognize(sql: &'a str) -> Option<Self> {
        let has_hidden_code = ["/*!", "/*M!", "/*+"].iter().any(|mark| sql.contains(mark));
        if has_hidden_code || sql.contains('\\') || !sql.contains('?') || may_be_stacked(sql) {
            return None;
        }
        let mut end = 0;
        let mut code = tokens(sql, false).filter_map(|(kind, text)| {
            end += text.len();
            (!matches!(kind, Kind::Space | Kind::Comment)).then_some((kind, text, end))
        });
        let (_, verb, verb_end) = code.next()?;
        if !is_one_of(verb, &["insert", "replace"]) {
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
        let mut placeholders = 0;
        let row_end = loop {
            match code.next()? {
                (Kind::Sign(b')'), _, end) => break end,
                (Kind::Sign(b'?'), ..) => placeholders += 1,
                (Kind::Quoted | Kind::Sign(b',' | b'.' | b'-'), ..) => {}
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
            verb: &sql[..verb_end],
            head: &sql[verb_end..after_opening - 1],
            row: &sql[after_opening - 1..row_end],
            tail: &sql[row_end..],
            placeholders,
            mode: Default::default(),
        })
    }

    /// Has each group, and nothing else in the session, run under the SQL mode `mode`.
    pub(crate) fn under_mode(mut self, mode: &str, is_mariadb: bool) -> Self {
        if is_mariadb {
            self.mode[0] = format!("SET STATEMENT sql_mode = '{mode}' FOR ");
        } else {
            self.mode[1] = format!(" /*+ SET_VAR(sql_mode = '{mode}') */");
        }
        self
    }

    /// The statement for `rows` rows.
    pub(crate) fn repeat(&self, rows: usize) -> String {
        let ([before, after], rows) = (&self.mode, vec![self.row; rows].join(","));
        [before, self.verb, after, self.head, &rows, self.tail].concat()
    }

    /// An upper bound on the length of the statement for `rows` rows.
    pub(crate) fn length(&self, rows: usize) -> usize {
        let [before, after] = &self.mode;
        let fixed = [before, self.verb, after, self.head, self.tail].map(str::len);
        fixed.iter().sum::<usize>() + rows * (self.row.len() + 1)
    }
}

fn is_constant(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
        || is_one_of(word, &["null", "default", "true", "false"])
}
