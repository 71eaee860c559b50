//! Splits SQL into its statements.
//!
//! SQLite finds a statement's end only by compiling it, which needs the statements before it to
//! have run, and copies the whole rest of the text each time.

/// The statements of `sql`, without semicolons, outer comments or empty ones.
pub(crate) fn statements(sql: &str) -> impl Iterator<Item = &str> {
    let mut tokens = Tokens { sql, at: 0 };
    std::iter::from_fn(move || {
        let first = tokens.find(|&token| token != ";")?;
        let start = tokens.at - first.len();
        let mut end = tokens.at;
        // A trigger's body holds statements, and ends with `; END`.
        let mut in_trigger = is_trigger(&sql[start..]);
        let mut previous = first;
        while let Some(token) = tokens.next() {
            if token == ";" && !in_trigger {
                break;
            }
            in_trigger &= !(previous == ";" && token.eq_ignore_ascii_case("end"));
            (previous, end) = (token, tokens.at);
        }
        Some(&sql[start..end])
    })
}

/// Whether `statement` begins as a query does. With `WITH` it may still write.
pub(crate) fn is_query(statement: &str) -> bool {
    let first = Tokens::new(statement).next();
    first.is_some_and(|word| is_any(word, &["select", "with", "values"]))
}

/// Whether `statement` commits the open transaction.
pub(crate) fn is_commit(statement: &str) -> bool {
    let first = Tokens::new(statement).next();
    first.is_some_and(|word| is_any(word, &["commit", "end"]))
}

/// Whether `statement` may read or set SQLite's own busy timeout.
pub(crate) fn names_busy_timeout(statement: &str) -> bool {
    let is_pragma = Tokens::new(statement)
        .next()
        .is_some_and(|word| is_any(word, &["pragma"]));
    let name = if is_pragma {
        "busy_timeout"
    } else {
        "pragma_busy_timeout"
    };
    Tokens::new(statement)
        .any(|token| is_any(token.trim_matches(['"', '\'', '`', '[', ']']), &[name]))
}

fn is_trigger(statement: &str) -> bool {
    let mut words = Tokens::new(statement)
        .filter(|word| !is_any(word, &["explain", "query", "plan", "temp", "temporary"]));
    ["create", "trigger"]
        .iter()
        .all(|expected| words.next().is_some_and(|word| is_any(word, &[expected])))
}

fn is_any(word: &str, keywords: &[&str]) -> bool {
    keywords.iter().any(|one| one.eq_ignore_ascii_case(word))
}

/// Words, quoted texts and single signs. A doubled quote reads as two texts, which does no harm.
struct Tokens<'a> {
    sql: &'a str,
    at: usize,
}

impl<'a> Tokens<'a> {
    fn new(sql: &'a str) -> Self {
        Self { sql, at: 0 }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let in_word =
            |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii();
        loop {
            let rest = &self.sql[self.at..];
            let through = |opener: usize, closer: &str| {
                let found = rest[opener..].find(closer);
                found.map_or(rest.len(), |at| opener + at + closer.len())
            };
            let (length, is_token) = match rest.as_bytes() {
                [] => return None,
                [b'-', b'-', ..] => (through(2, "\n"), false),
                [b'/', b'*', ..] => (through(2, "*/"), false),
                // A byte order mark, which begins many a migration file.
                [0xef, 0xbb, 0xbf, ..] => (3, false),
                [byte, ..] if byte.is_ascii_whitespace() => (1, false),
                [b'\'' | b'"' | b'`', ..] => (through(1, &rest[..1]), true),
                [b'[', ..] => (through(1, "]"), true),
                _ => (
                    rest.find(|c| !in_word(c)).unwrap_or(rest.len()).max(1),
                    true,
                ),
            };
            self.at += length;
            if is_token {
                return Some(&rest[..length]);
            }
        }
    }
}
