//! deadpool and bb8, lending connections that are nothing and need no check.

use std::convert::Infallible;

use anyhow::Result;
use deadpool::managed::{Manager, Metrics, RecycleResult};

use crate::load::{self, Job, Lender, POOL_SIZE, Step};
use crate::sample::Sample;
use crate::workload::Kind;

pub async fn deadpool(job: &Job) -> Result<Sample> {
    let pool = deadpool::managed::Pool::<Nothing>::builder(Nothing).max_size(POOL_SIZE);
    measure(job, pool.build()?).await
}

pub async fn bb8(job: &Job) -> Result<Sample> {
    let pool = bb8::Pool::builder()
        .max_size(POOL_SIZE as u32)
        .test_on_check_out(false)
        .max_lifetime(None)
        .idle_timeout(None);
    measure(job, pool.build(Nothing).await?).await
}

async fn measure(job: &Job, pool: impl Lender) -> Result<Sample> {
    let yields = job.workload.kind == Kind::NoopYield;
    match job.workload.kind {
        Kind::Fair => load::fair(job, pool).await,
        _ => load::closed_loop(job, Borrow { pool, yields }).await,
    }
}

struct Borrow<P> {
    pool: P,
    yields: bool,
}

impl<P: Lender> Step for Borrow<P> {
    async fn step(&self, _: i64) -> Result<u64> {
        let _conn = self.pool.lend().await?;
        if self.yields {
            tokio::task::yield_now().await;
        }
        Ok(1)
    }
}

struct Nothing;

impl Manager for Nothing {
    type Type = ();
    type Error = Infallible;

    async fn create(&self) -> Result<(), Infallible> {
        Ok(())
    }

    async fn recycle(&self, (): &mut (), _: &Metrics) -> RecycleResult<Infallible> {
        Ok(())
    }
}

impl Lender for deadpool::managed::Pool<Nothing> {
    async fn lend(&self) -> Result<impl Send> {
        Ok(self.get().await?)
    }
}

impl bb8::ManageConnection for Nothing {
    type Connection = ();
    type Error = Infallible;

    async fn connect(&self) -> Result<(), Infallible> {
        Ok(())
    }

    async fn is_valid(&self, (): &mut ()) -> Result<(), Infallible> {
        Ok(())
    }

    fn has_broken(&self, (): &mut ()) -> bool {
        false
    }
}

impl Lender for bb8::Pool<Nothing> {
    async fn lend(&self) -> Result<impl Send> {
        Ok(self.get().await?)
    }
}
