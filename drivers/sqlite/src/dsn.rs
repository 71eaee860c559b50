//! The DSNs of mattn/go-sqlite3 and modernc.org/sqlite.

use std::borrow::Cow;
use std::str::FromStr;
use std::time::Duration;

use jiff::tz::TimeZone;
use sql_core::{Error, Result};

use crate::config::{Config, Location, Pragma, TxLock};

const BOOLEAN: &[&str] = &["0", "1", "no", "yes", "false", "true", "off", "on"];

/// The keys that set the pragma after which the first is named, in the order in which mattn sets
/// them, and the values that each takes.
#[rustfmt::skip]
const PRAGMA_KEYS: &[(&[&str], &[&str])] = &[
    (&["_auto_vacuum", "_vacuum"], &["0", "1", "2", "none", "full", "incremental"]),
    (&["_case_sensitive_like", "_cslike"], BOOLEAN),
    (&["_defer_foreign_keys", "_defer_fk"], BOOLEAN),
    (&["_foreign_keys", "_fk"], BOOLEAN),
    (&["_ignore_check_constraints"], BOOLEAN),
    (&["_journal_mode", "_journal"], &["delete", "truncate", "persist", "memory", "wal", "off"]),
    (&["_locking_mode", "_locking"], &["normal", "exclusive"]),
    (&["_query_only"], BOOLEAN),
    (&["_recursive_triggers", "_rt"], BOOLEAN),
    (&["_secure_delete"], &["0", "1", "no", "yes", "false", "true", "off", "on", "fast"]),
    (&["_synchronous", "_sync"], &["0", "1", "2", "3", "off", "normal", "full", "extra"]),
    (&["_writable_schema"], BOOLEAN),
];

/// The keys that SQLite reads from a `file:` URI, apart from `vfs`.
const URI_KEYS: &[&str] = &["mode", "cache", "immutable", "nolock", "psow", "modeof"];

impl FromStr for Config {
    type Err = Error;

    fn from_str(dsn: &str) -> Result<Self> {
        if dsn.contains('\0') {
            return Err(invalid("it contains a NUL character"));
        }
        let (path, query) = dsn.split_once('?').unwrap_or((dsn, ""));
        let mut options = Options(form_urlencoded::parse(query.as_bytes()).collect());
        let mut config = locate(path, query, &mut options)?;
        options.refuse_unsupported()?;

        for (keys, values) in PRAGMA_KEYS {
            if let Some(value) = options.choice(keys, values)? {
                config = config.pragma(&keys[0][1..], value);
            }
        }
        if let Some(size) = options.number::<i64>(&["_cache_size"])? {
            config = config.pragma("cache_size", size);
        }
        for text in options.take(&["_pragma"]) {
            config.pragmas.push(parse_pragma(&text)?);
        }
        if let Some(millis) = options.number::<i64>(&["_busy_timeout", "_timeout"])? {
            config = config.busy_timeout(Duration::from_millis(millis.max(0).unsigned_abs()));
        }
        if let Some(size) = options.number(&["_stmt_cache_size"])? {
            config.statement_cache_size = size;
        }
        if let Some(name) = options.text(&["_loc"])? {
            config.time_zone = Some(time_zone(&name)?);
        }
        config.tx_lock =
            match options.choice(&["_txlock"], &["deferred", "immediate", "exclusive"])? {
                Some("immediate") => TxLock::Immediate,
                Some("exclusive") => TxLock::Exclusive,
                _ => TxLock::Deferred,
            };
        if let Some("0" | "no" | "false" | "off") = options.choice(&["_inline_reads"], BOOLEAN)? {
            config.inline_reads = false;
        }
        // These have no effect: one thread at a time uses a connection, and times have one format.
        options.choice(&["_mutex"], &["no", "full"])?;
        options.choice(&["_time_format"], &["sqlite"])?;

        // Go ignores them too, so DSNs in use carry such keys.
        for (key, _) in &options.0 {
            tracing::warn!(key = &**key, "the SQLite DSN has a key that is ignored");
        }
        Ok(config)
    }
}

fn locate(path: &str, query: &str, options: &mut Options<'_>) -> Result<Config> {
    if path.starts_with("sqlite:") || path.starts_with("sqlite3:") {
        return Err(invalid(
            "it is a path or a file: URI, with no sqlite: scheme, as in file:app.db?mode=ro",
        ));
    }
    let vfs = options.text(&["vfs"])?;
    let name = path.strip_prefix("file:");
    let (mut mode, mut cache) = (None, None);
    if name.is_some() {
        mode = options.choice(&["mode"], &["ro", "rw", "rwc", "memory"])?;
        cache = options.choice(&["cache"], &["shared", "private"])?;
        options.take(URI_KEYS);
    }
    let shared = cache == Some("shared");
    let memdb = vfs.as_deref() == Some("memdb");
    let bare = name.unwrap_or(path);
    if matches!(bare, "" | ":memory:") || mode == Some("memory") || memdb {
        let named = !bare.is_empty() && (shared || (memdb && bare.starts_with('/')));
        let location = Location::Memory(named.then(|| bare.to_owned()));
        return Ok(Config::at(location).read_only(mode == Some("ro")));
    }
    let mut config = if name.is_some() {
        // The driver's keys stay out, because SQLite's errors repeat the URI.
        let pairs = query.split('&').filter(|pair| !pair.starts_with('_'));
        let query = pairs.collect::<Vec<_>>().join("&");
        let uri = format!("{path}?{query}");
        Config::at(Location::Uri(uri.trim_end_matches('?').to_owned()))
    } else {
        Config::file(path)
    };
    config.vfs = vfs;
    // A shared cache has one mutex, which another connection may hold for a whole statement.
    Ok(config.inline_reads(!shared))
}

/// Reads `name`, `name(value)` or `name=value`.
fn parse_pragma(text: &str) -> Result<Pragma> {
    let text = text.trim().trim_end_matches(';');
    let (name, rest) = text.split_at(text.find(['(', '=']).unwrap_or(text.len()));
    let name = name.trim();
    let value = rest
        .strip_prefix('=')
        .or_else(|| rest.strip_prefix('(')?.strip_suffix(')'))
        .map(str::trim);
    let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.');
    let well_formed = !name.is_empty()
        && name.chars().all(is_name)
        && !rest.contains(['\0', ';'])
        && value.map_or(rest.is_empty(), |value| !value.is_empty());
    if !well_formed {
        return Err(invalid("each _pragma is one name(value) or name=value"));
    }
    let (name, value) = (name.to_owned(), value.map(unquote));
    Ok(Pragma { name, value })
}

fn unquote(value: &str) -> String {
    let unquoted = ["'", "\""].into_iter().find_map(|quote| {
        let inner = value.strip_prefix(quote)?.strip_suffix(quote)?;
        Some(inner.replace(&quote.repeat(2), quote))
    });
    unquoted.unwrap_or_else(|| value.to_owned())
}

fn time_zone(name: &str) -> Result<TimeZone> {
    if name.eq_ignore_ascii_case("auto") || name == "Local" {
        return Ok(TimeZone::system());
    }
    TimeZone::get(name).map_err(|error| invalid(&format!("_loc is {name:?}: {error}")))
}

/// The keys and values that have not been read yet.
struct Options<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl Options<'_> {
    /// Removes `keys` and returns their values. As in Go, an empty one counts as absent.
    fn take(&mut self, keys: &[&str]) -> Vec<String> {
        let taken = self.0.extract_if(.., |(key, _)| keys.contains(&&**key));
        let values = taken.map(|(_, value)| value.into_owned());
        values.filter(|value| !value.is_empty()).collect()
    }

    fn text(&mut self, keys: &[&str]) -> Result<Option<String>> {
        let mut values = self.take(keys);
        values.dedup_by(|a, b| meaning(a).eq_ignore_ascii_case(meaning(b)));
        if let [first, second, ..] = &values[..] {
            let key = keys.join(" or ");
            return Err(invalid(&format!("{key} is both {first:?} and {second:?}")));
        }
        Ok(values.pop())
    }

    fn choice(&mut self, keys: &[&str], allowed: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(value) = self.text(keys)? else {
            return Ok(None);
        };
        match allowed.iter().find(|one| one.eq_ignore_ascii_case(&value)) {
            Some(choice) => Ok(Some(choice)),
            None => Err(wrong(
                keys,
                &value,
                &format!("one of {}", allowed.join(", ")),
            )),
        }
    }

    fn number<T: FromStr>(&mut self, keys: &[&str]) -> Result<Option<T>> {
        let parse = |value: String| {
            let number = value.parse();
            number.map_err(|_| wrong(keys, &value, "a whole number in range"))
        };
        self.text(keys)?.map(parse).transpose()
    }

    /// Ignoring these would leave data unprotected, or stored in another form than was asked for.
    fn refuse_unsupported(&self) -> Result<()> {
        for (key, _) in &self.0 {
            if key.starts_with("_auth") {
                return Err(invalid(
                    "_auth is not supported: SQLite has no user authentication",
                ));
            }
            if key == "_time_integer_format" {
                return Err(invalid(
                    "_time_integer_format is not supported: times are stored as text",
                ));
            }
        }
        Ok(())
    }
}

/// One spelling for the booleans, so that `_fk=1&_foreign_keys=on` is no conflict.
fn meaning(value: &str) -> &str {
    let index = BOOLEAN
        .iter()
        .position(|one| one.eq_ignore_ascii_case(value));
    index.map_or(value, |index| BOOLEAN[index % 2])
}

fn wrong(keys: &[&str], value: &str, expected: &str) -> Error {
    // What follows a mistyped separator may be a secret.
    let value = value.split_inclusive([';', '?']).next().unwrap_or(value);
    invalid(&format!(
        "{} is {value:?}, expected {expected}",
        keys.join(" or ")
    ))
}

fn invalid(reason: &str) -> Error {
    Error::Config(format!("invalid SQLite DSN: {reason}"))
}
