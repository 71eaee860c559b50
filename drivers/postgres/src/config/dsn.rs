//! The syntax of the two DSN forms.
//!
//! No error quotes the DSN: where the syntax is wrong, any part of it may be the password.

use percent_encoding::percent_decode_str;
use sql_core::Result;

use super::Settings;
use crate::error;

const ENCODE_ADVICE: &str =
    "percent-encode any of @ / ? % in the user, password or database (%40 %2F %3F %25)";

pub(super) fn parse(dsn: &str) -> Result<Settings> {
    let dsn = dsn.trim_ascii_start();
    let is_scheme = |text: &str| {
        text.chars()
            .all(|c| c.is_alphanumeric() || "+-.:".contains(c))
    };
    match dsn.split_once("://") {
        Some(("postgres" | "postgresql", rest)) => url(rest.trim_ascii_end()),
        Some((scheme, _)) if is_scheme(scheme) => Err(error::config(
            "a URL must begin with postgres:// or postgresql://",
        )),
        _ => keywords(dsn),
    }
}

/// Stores a setting under its one proper name.
pub(super) fn insert(settings: &mut Settings, key: &str, value: String) {
    let key = if key == "database" { "dbname" } else { key };
    settings.insert(key.to_owned(), value);
}

pub(super) fn is_key(text: &str) -> bool {
    let allowed = |c: char| c.is_alphanumeric() || "_.-".contains(c);
    !text.is_empty() && text.chars().all(allowed)
}

/// `user:password@host:port,host:port/dbname?key=value`, with every part optional.
fn url(text: &str) -> Result<Settings> {
    let (text, query) = text.split_once('?').unwrap_or((text, ""));
    let (authority, dbname) = text.split_once('/').unwrap_or((text, ""));
    let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    if dbname.contains('@') {
        let problem = "the URL has an @ after a /";
        return Err(error::config(format!("{problem}: {ENCODE_ADVICE}")));
    }
    let hosts = hosts.split(',').map(host_and_port);
    let (hosts, ports): (Vec<_>, Vec<_>) = hosts.collect::<Result<_>>()?;
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let mut settings = Settings::new();
    for (key, value) in [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", dbname),
    ] {
        let only_commas = key == "port" && value.bytes().all(|byte| byte == b',');
        if !value.is_empty() && !only_commas {
            insert(&mut settings, key, decode(value)?);
        }
    }
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        // Go reads a + in the query as a space.
        let pair = pair.replace('+', " ");
        let Some((key, value)) = pair.split_once('=').filter(|(key, _)| is_key(key)) else {
            let problem = "the URL's query is not key=value pairs joined by &";
            return Err(error::config(format!("{problem}: {ENCODE_ADVICE}")));
        };
        insert(&mut settings, key, decode(value)?);
    }
    Ok(settings)
}

fn host_and_port(text: &str) -> Result<(&str, &str)> {
    let parts = match text.strip_prefix('[') {
        Some(rest) => rest
            .strip_suffix(']')
            .map(|host| (host, ""))
            .or(rest.split_once("]:")),
        None => text.split_once(':').or(Some((text, ""))),
    };
    let parts = parts.filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    parts.ok_or_else(|| {
        error::config(format!(
            "the URL has an invalid port: put an IPv6 address in brackets, and {ENCODE_ADVICE}"
        ))
    })
}

fn decode(text: &str) -> Result<String> {
    let is_escape = |rest: &str| {
        let digits = rest.as_bytes().get(..2);
        digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if text.split('%').skip(1).all(is_escape) => Ok(decoded.into_owned()),
        _ => Err(error::config(format!(
            "the URL has an invalid % escape: {ENCODE_ADVICE}"
        ))),
    }
}

/// `key=value key='a value'`.
fn keywords(mut rest: &str) -> Result<Settings> {
    let mut settings = Settings::new();
    let mut position = 0;
    while !rest.is_empty() {
        position += 1;
        let wrong = |problem| error::config(format!("setting {position} of the DSN {problem}"));
        let pair = rest.split_once('=');
        let Some((key, after)) = pair.filter(|(key, _)| is_key(key.trim_ascii_end())) else {
            return Err(wrong(
                "is not key=value: quote a value that has spaces, or begin a URL with postgres://",
            ));
        };
        let text = after.trim_ascii_start();
        // libpq would take the `dbname=app` of `password= dbname=app` as the password.
        let swallows_next = is_key(key)
            && text.len() < after.len()
            && text.split_once('=').is_some_and(|(next, _)| is_key(next));
        if swallows_next {
            return Err(wrong("has no value: write an empty one as ''"));
        }
        let (value, tail) = value(text).ok_or_else(|| wrong("ends inside a quote or an escape"))?;
        insert(&mut settings, key.trim_ascii_end(), value);
        rest = tail.trim_ascii_start();
    }
    Ok(settings)
}

/// Splits a value off the front of `text`.
fn value(text: &str) -> Option<(String, &str)> {
    let quoted = text.starts_with('\'');
    let mut chars = text[usize::from(quoted)..].chars();
    let mut value = String::new();
    loop {
        match chars.next() {
            None if quoted => return None,
            None => break,
            Some('\'') if quoted => break,
            Some(c) if !quoted && c.is_ascii_whitespace() => break,
            Some('\\') => value.push(chars.next()?),
            Some(c) => value.push(c),
        }
    }
    Some((value, chars.as_str()))
}
