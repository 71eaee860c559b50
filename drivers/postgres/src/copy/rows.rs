//! Rows of values in COPY's text format.

use std::task::{Context, Poll};

use bytes::{BufMut, BytesMut};
use postgres_protocol::escape::escape_identifier;
use sql_core::{Binder, Error, ExecResult, Params, Result, ValueRef};

use crate::conn::{CHUNK, Connection, Source};
use crate::types::{NUL_IN_TEXT, put_scalar};

pub(super) async fn copy(
    conn: &mut Connection,
    table: &[&str],
    columns: &[&str],
    rows: impl Iterator<Item: Params>,
) -> Result<ExecResult> {
    if table.is_empty() || columns.is_empty() {
        let problem = "copy_rows needs a table and at least one column";
        return Err(Error::Unsupported(problem.to_owned()));
    }
    let quote = |names: &[&str]| {
        names
            .iter()
            .copied()
            .map(escape_identifier)
            .collect::<Vec<_>>()
    };
    let (table, columns) = (quote(table).join("."), quote(columns).join(", "));
    let is_bytea = conn
        .bytea_columns(&format!("SELECT {columns} FROM {table}"))
        .await?;
    let encoder = Encoder {
        rows: rows.fuse(),
        is_bytea,
        chunk: BytesMut::new(),
    };
    conn.copy_in(&format!("COPY {table} ({columns}) FROM STDIN"), encoder)
        .await
}

struct Encoder<I> {
    rows: I,
    is_bytea: Vec<bool>,
    chunk: BytesMut,
}

impl<I: Iterator<Item: Params>> Source for Encoder<I> {
    fn poll_chunk(&mut self, _: &mut Context<'_>) -> Poll<Result<&[u8]>> {
        self.chunk.clear();
        while self.chunk.len() < CHUNK
            && let Some(row) = self.rows.next()
        {
            put_row(&mut self.chunk, &row, &self.is_bytea)?;
        }
        Poll::Ready(Ok(&self.chunk))
    }
}

fn put_row(out: &mut BytesMut, row: &impl Params, is_bytea: &[bool]) -> Result<()> {
    let mut binder = Binder::default();
    row.bind_all(&mut binder)?;
    let (expected, got) = (is_bytea.len(), binder.values().len());
    if expected != got {
        return Err(Error::ArgCount { expected, got });
    }
    for (index, arg) in binder.values().iter().enumerate() {
        let put = match arg.value() {
            _ if arg.name().is_some() => Err("a row's values go by position, not by name"),
            value => put_value(out, value, is_bytea[index]),
        };
        put.map_err(|why| Error::arg(index + 1, why))?;
        out.put_u8(if index + 1 == expected { b'\n' } else { b'\t' });
    }
    Ok(())
}

fn put_value(out: &mut BytesMut, value: ValueRef<'_>, is_bytea: bool) -> Result<(), &'static str> {
    match value {
        ValueRef::Null => out.put_slice(br"\N"),
        ValueRef::Text(text) => return put_value(out, ValueRef::Bytes(text.as_bytes()), is_bytea),
        ValueRef::Bytes(bytes) if is_bytea => {
            let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
            out.put_slice(br"\\x");
            out.extend(
                bytes
                    .iter()
                    .flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]),
            );
        }
        ValueRef::Bytes(text) => {
            for byte in text {
                match byte {
                    0 => return Err(NUL_IN_TEXT),
                    b'\\' => out.put_slice(br"\\"),
                    b'\t' => out.put_slice(br"\t"),
                    b'\n' => out.put_slice(br"\n"),
                    b'\r' => out.put_slice(br"\r"),
                    _ => out.put_u8(*byte),
                }
            }
        }
        scalar => put_scalar(out, scalar),
    }
    Ok(())
}
