//! Streaming the rows of a query. The server sends them all without being asked, and TCP holds it
//! back while the caller is not reading.

use std::future::poll_fn;
use std::sync::Arc;

use postgres_protocol::message::backend::{
    COMMAND_COMPLETE_TAG, DATA_ROW_TAG, ERROR_RESPONSE_TAG, READY_FOR_QUERY_TAG,
    ROW_DESCRIPTION_TAG,
};
use sql_core::driver::{Batch, NamedValue, Progress, Statement};
use sql_core::{Error, Result};

use super::Connection;
use super::answer::Completion;
use super::execute::Wanted;
use crate::error::malformed;
use crate::types::{Formats, Shape};
use crate::wire::{Frame, Request};

impl Connection {
    pub(crate) async fn open_cursor(
        &mut self,
        statement: Statement<'_>,
        args: &[NamedValue<'_>],
        batch: &mut Batch,
    ) -> Result<Progress> {
        self.shape = self.start(&statement, args, Wanted::Rows).await?;
        let columns = self.shape.as_ref().map(|shape| Arc::clone(&shape.columns));
        batch.set_columns(columns.unwrap_or_default());
        self.fill(batch).await
    }

    /// Statements of a script that return no rows make no result set, as in lib/pq.
    pub(crate) async fn fill(&mut self, batch: &mut Batch) -> Result<Progress> {
        self.check_open()?;
        loop {
            let frame = match self.decode_rows(batch).map_err(|cause| self.lost(cause))? {
                Some(frame) => frame,
                None if !batch.is_empty() => return Ok(Progress::More),
                None => {
                    let read = poll_fn(|cx| self.wire.poll_exchange(cx)).await;
                    read.map_err(|cause| self.lost(cause))?;
                    continue;
                }
            };
            match frame.tag {
                READY_FOR_QUERY_TAG => return Ok(Progress::Done),
                COMMAND_COMPLETE_TAG => self.complete(frame, &mut Completion::default()),
                ERROR_RESPONSE_TAG => return Err(self.refused(frame).await),
                ROW_DESCRIPTION_TAG if self.shape.take().is_some() => {
                    self.wire.put_back(frame);
                    return Ok(Progress::NextSet);
                }
                ROW_DESCRIPTION_TAG => {
                    let shape = Shape::parse(self.wire.body(frame), Formats::AsSent);
                    let shape = shape.ok_or_else(|| self.lost(malformed("RowDescription")))?;
                    batch.set_columns(Arc::clone(&shape.columns));
                    self.shape = Some(Arc::new(shape));
                }
                _ => {}
            }
        }
    }

    /// Waiting for rows that no request asked for would never end.
    fn check_open(&self) -> Result<()> {
        match self.wire.request() {
            Request::None => Err(Error::Canceled),
            _ => Ok(()),
        }
    }

    /// Decodes the rows that have arrived, while they fit. Returns any other message.
    fn decode_rows(&mut self, batch: &mut Batch) -> std::io::Result<Option<Frame>> {
        let shape = self.shape.as_deref();
        while let Some(frame) = self.wire.buffered()? {
            if frame.tag != DATA_ROW_TAG {
                return Ok(Some(frame));
            }
            if batch.is_full() {
                self.wire.put_back(frame);
                break;
            }
            let decoded = shape.and_then(|shape| shape.decode(self.wire.body(frame), batch));
            decoded.ok_or_else(|| malformed("DataRow"))?;
        }
        Ok(None)
    }
}
