//! Finds the placeholders in SQL, passing over strings, quoted names and comments.
//!
//! It works on bytes. Every byte of a non-ASCII character counts as a letter, as it does in all
//! three databases, so no token ends inside a character.

use std::ops::Range;

use crate::driver::{Dialect, Placeholder};

/// A piece of SQL that rebinding has to know about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark<'s> {
    /// `?`.
    Positional,
    /// `:name`.
    Named(&'s str),
    /// `??`, which stands for the operator `?`.
    EscapedQuestion,
    /// A placeholder that only the database fills, such as `$1`.
    Native,
    /// `@name`: a placeholder to SQLite, and a variable to MySQL.
    AtName,
}

/// The last token that was not white space or a comment.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Previous {
    /// Something that can end an expression, such as a word, a literal or `)`.
    Operand,
    /// The keyword `ARRAY`.
    Array,
    /// The `[` of a subscript.
    SubscriptStart,
    Other,
}

pub(super) struct Lexer<'s> {
    dialect: Dialect,
    sql: &'s str,
    at: usize,
    previous: Previous,
    /// For each open bracket, whether it is a subscript. Kept only from the outermost `[` on.
    brackets: Vec<bool>,
}

impl<'s> Iterator for Lexer<'s> {
    type Item = (Range<usize>, Mark<'s>);

    fn next(&mut self) -> Option<Self::Item> {
        while self.at < self.sql.len() {
            let start = self.at;
            if !self.skip_blank()
                && let Some(mark) = self.token()
            {
                return Some((start..self.at, mark));
            }
        }
        None
    }
}

impl<'s> Lexer<'s> {
    pub(super) fn new(dialect: &Dialect, sql: &'s str) -> Self {
        Self {
            dialect: *dialect,
            sql,
            at: 0,
            previous: Previous::Other,
            brackets: Vec::new(),
        }
    }

    fn rest(&self) -> &'s [u8] {
        self.sql.as_bytes().get(self.at..).unwrap_or_default()
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        self.at += self.rest().iter().take_while(|&&byte| wanted(byte)).count();
    }

    /// Moves past `end`. What is never closed runs to the end, for the database to refuse.
    fn skip_past(&mut self, end: &str) {
        let found = self.sql[self.at..].find(end);
        self.at = found.map_or(self.sql.len(), |offset| self.at + offset + end.len());
    }

    /// Passes over one piece of white space or one comment, if there is one.
    fn skip_blank(&mut self) -> bool {
        let hash_comments = self.dialect.hash_comments;
        match self.rest() {
            [byte, ..] if byte.is_ascii_whitespace() => self.at += 1,
            [b'-', b'-', next, ..] if hash_comments && *next > b' ' => return false,
            [b'-', b'-', ..] => self.skip_past("\n"),
            [b'#', ..] if hash_comments => self.skip_past("\n"),
            [b'/', b'*', ..] => self.skip_block_comment(),
            _ => return false,
        }
        true
    }

    fn skip_block_comment(&mut self) {
        self.at += 2;
        let mut depth = 1_usize;
        while depth > 0 {
            match self.rest() {
                [] => return,
                [b'*', b'/', ..] => (depth, self.at) = (depth - 1, self.at + 2),
                [b'/', b'*', ..] if self.dialect.nested_comments => {
                    (depth, self.at) = (depth + 1, self.at + 2);
                }
                _ => self.at += 1,
            }
        }
    }

    fn skip_quoted(&mut self, quote: u8, backslash_escapes: bool) {
        self.at += 1;
        loop {
            match self.rest() {
                [] => return,
                [b'\\', _, ..] if backslash_escapes => self.at += 2,
                [first, second, ..] if *first == quote && *second == quote => self.at += 2,
                [first, ..] => {
                    self.at += 1;
                    if *first == quote {
                        return;
                    }
                }
            }
        }
    }

    /// Passes over the quoted part of `E'...'`, and the parts on later lines that continue it.
    fn skip_escape_string(&mut self) {
        loop {
            self.skip_quoted(b'\'', true);
            let end = self.at;
            while self.skip_blank() {}
            if !(self.rest().starts_with(b"'") && self.sql[end..self.at].contains('\n')) {
                return;
            }
        }
    }

    /// Passes over one token.
    fn token(&mut self) -> Option<Mark<'s>> {
        let dialect = self.dialect;
        let previous = std::mem::replace(&mut self.previous, Previous::Operand);
        match *self.rest() {
            [quote @ (b'\'' | b'"'), ..] => self.skip_quoted(quote, dialect.backslash_escapes),
            [b'`', ..] if dialect.backtick_names => self.skip_quoted(b'`', false),
            [b'[', ..] if dialect.bracket_names => self.skip_past("]"),
            [b'e' | b'E', b'\'', ..] if dialect.escape_strings => {
                self.at += 1;
                self.skip_escape_string();
            }
            [b'?', ..] => return self.question(),
            [b':', ..] => return self.colon(previous),
            [b'$', ..] => return self.dollar(),
            [b'@', next, ..] if is_word(next) && dialect.placeholder == Placeholder::Question => {
                self.at += 1;
                return Some(Mark::AtName);
            }
            [byte, ..] if is_word(byte) => self.word(),
            [byte, ..] => self.punctuation(byte, previous),
            [] => {}
        }
        None
    }

    fn word(&mut self) {
        let start = self.at;
        self.skip_while(is_word);
        if self.sql[start..self.at].eq_ignore_ascii_case("array") {
            self.previous = Previous::Array;
        }
    }

    fn punctuation(&mut self, byte: u8, previous: Previous) {
        self.at += 1;
        self.previous = Previous::Other;
        match byte {
            b'[' if self.dialect.arrays => {
                let is_subscript = previous == Previous::Operand;
                self.brackets.push(is_subscript);
                if is_subscript {
                    self.previous = Previous::SubscriptStart;
                }
            }
            b'(' if !self.brackets.is_empty() => self.brackets.push(false),
            b')' | b']' => {
                self.brackets.pop();
                self.previous = Previous::Operand;
            }
            _ => {}
        }
    }

    fn question(&mut self) -> Option<Mark<'s>> {
        let before = &self.sql.as_bytes()[..self.at];
        self.at += 1;
        if self.dialect.placeholder == Placeholder::Question {
            let is_numbered = self.rest().first().is_some_and(u8::is_ascii_digit);
            return Some(if is_numbered {
                Mark::Native
            } else {
                Mark::Positional
            });
        }
        // `?` is no placeholder to this database, so its operators may contain one.
        let mark = match (before, self.rest()) {
            (_, [b'?', ..]) => {
                self.at += 1;
                Some(Mark::EscapedQuestion)
            }
            // Not `?|`, `?&` or `@?`, but a placeholder beside `||`, `&&`, `<@`, `@@` or `^@`.
            (_, [b'|', b'|', ..] | [b'&', b'&', ..]) | ([.., b'<' | b'@' | b'^', b'@'], _) => {
                return Some(Mark::Positional);
            }
            (_, [b'|' | b'&', ..]) | ([.., b'@'], _) => None,
            _ => return Some(Mark::Positional),
        };
        self.previous = Previous::Other;
        mark
    }

    fn colon(&mut self, previous: Previous) -> Option<Mark<'s>> {
        // As in the label `retry:loop` or in `json_object('key':value)`.
        let touches_operand = matches!(
            self.sql.as_bytes()[..self.at].last(),
            Some(&byte) if is_word(byte) || b"'\"`".contains(&byte)
        );
        let is_slice = self.brackets.last() == Some(&true) && previous != Previous::Other;
        self.at += 1;
        if !touches_operand && !is_slice && self.sql[self.at..].starts_with(char::is_alphabetic) {
            let start = self.at;
            self.skip_while(is_word);
            return Some(Mark::Named(&self.sql[start..self.at]));
        }
        // The second half of a cast must not start a name.
        self.at += usize::from(self.rest().starts_with(b":"));
        self.previous = Previous::Other;
        None
    }

    fn dollar(&mut self) -> Option<Mark<'s>> {
        let start = self.at;
        self.at += 1;
        if self.rest().first().is_some_and(u8::is_ascii_digit) {
            return Some(Mark::Native);
        }
        self.skip_while(|byte| byte != b'$' && is_word(byte));
        if self.dialect.dollar_quotes && self.rest().starts_with(b"$") {
            self.at += 1;
            self.skip_past(&self.sql[start..self.at]);
            return None;
        }
        let has_name = self.at > start + 1;
        (has_name && self.dialect.placeholder == Placeholder::Question).then_some(Mark::Native)
    }
}

/// Whether `byte` can be part of a keyword, a bare name or a number.
pub(super) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}
