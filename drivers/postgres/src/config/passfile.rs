//! The password file: lines of `host:port:database:user:password`.

use sql_core::Result;

use super::environment::{check_utf8, lines, read_if_present};
use super::{Config, Host};

/// The password of the first line that matches a login on `host`. It blocks on the file.
pub(crate) fn lookup(config: &Config, host: &Host) -> Result<Option<String>> {
    let Some(path) = &config.passfile else {
        return Ok(None);
    };
    let port = host.port.to_string();
    // As in libpq, since the server may well ask for no password.
    let content = read_if_present(path).unwrap_or_else(|error| {
        tracing::debug!(%error, "ignoring the password file");
        Vec::new()
    });
    for (number, line) in lines(&content, path)? {
        let [name, line_port, database, user, password, ..] = &fields(&line)[..] else {
            continue;
        };
        if (name.matches(&host.name) || host.is_socket() && name.matches("localhost"))
            && line_port.matches(&port)
            && database.matches(config.database())
            && user.matches(&config.user)
        {
            check_utf8(&password.text, path, number)?;
            return Ok(Some(password.text.clone()));
        }
    }
    Ok(None)
}

#[derive(Default)]
struct Field {
    text: String,
    has_escape: bool,
}

impl Field {
    fn matches(&self, wanted: &str) -> bool {
        self.text == wanted || self.text == "*" && !self.has_escape
    }
}

fn fields(line: &str) -> Vec<Field> {
    let mut fields = Vec::new();
    let mut field = Field::default();
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match c {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => {
                field.has_escape = true;
                field.text.push(chars.next().unwrap_or('\\'));
            }
            c => field.text.push(c),
        }
    }
    fields.push(field);
    fields
}
