//! A driver with no database, so that only the pool and the API are measured.

use sql_core::driver::{Batch, Call, Conn, CursorId, Driver, NamedValue, Progress, Statement};
use sql_core::{Error, ExecResult};

#[derive(Clone, Copy)]
pub struct Noop {
    pub yields: bool,
}

impl Driver for Noop {
    fn open<'a>(&'a self, _: &'a str) -> Call<'a, Box<dyn Conn>> {
        Call::ready(Ok(Box::new(*self)))
    }
}

impl Conn for Noop {
    fn exec<'a>(&'a mut self, _: Statement<'a>, _: &'a [NamedValue<'a>]) -> Call<'a, ExecResult> {
        if !self.yields {
            return Call::ready(Ok(ExecResult::new(1)));
        }
        Call::new(async {
            tokio::task::yield_now().await;
            Ok(ExecResult::new(1))
        })
    }

    fn query<'a>(
        &'a mut self,
        _: Statement<'a>,
        _: &'a [NamedValue<'a>],
        _: CursorId,
        _: &'a mut Batch,
    ) -> Call<'a, Progress> {
        Call::ready(Err(Error::Unsupported("there are no rows".to_owned())))
    }
}
