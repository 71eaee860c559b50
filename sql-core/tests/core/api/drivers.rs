use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sql_core::driver::{
    Batch, Call, Conn, Connector, CursorId, Driver, NamedValue, Progress, Statement,
};
use sql_core::{Error, ExecResult, Result};
use sql_testkit::fake::{Fake, FakeConn, Op};

use crate::support::*;

/// A driver over the fake that implements no more than it must, or that wraps it and counts execs.
#[derive(Clone, Default)]
struct Layer {
    fake: Fake,
    wraps: bool,
    execs: Arc<AtomicUsize>,
}

struct LayerConn(Box<dyn Conn>, Layer);

impl Driver for Layer {
    fn open<'a>(&'a self, dsn: &'a str) -> Call<'a, Box<dyn Conn>> {
        Call::new(async move {
            let conn = LayerConn(self.fake.open(dsn).await?, self.clone());
            Ok(Box::new(conn) as Box<dyn Conn>)
        })
    }
}

impl Conn for LayerConn {
    fn exec<'a>(
        &'a mut self,
        statement: Statement<'a>,
        args: &'a [NamedValue<'a>],
    ) -> Call<'a, ExecResult> {
        self.1.execs.fetch_add(1, Ordering::Relaxed);
        let unprepared = Statement::new(statement.sql);
        self.0
            .exec(if self.1.wraps { statement } else { unprepared }, args)
    }

    fn query<'a>(
        &'a mut self,
        statement: Statement<'a>,
        args: &'a [NamedValue<'a>],
        cursor: CursorId,
        batch: &'a mut Batch,
    ) -> Call<'a, Progress> {
        self.0.query(statement, args, cursor, batch)
    }

    fn wrapped(&mut self) -> Option<&mut dyn Conn> {
        self.1.wraps.then_some(&mut *self.0)
    }
}

#[test]
fn opening_by_name_connects_only_on_first_use_with_the_dsn() {
    let fake = Fake::new();
    sql_core::register("by-name", fake.clone());
    assert!(sql_core::drivers().iter().any(|name| name == "by-name"));
    let db = sql_core::open("by-name", "the dsn").unwrap();
    on_paused_clock(async {
        settle().await;
        assert!(fake.log().is_empty());
        db.ping().await?;
        assert_eq!(fake.calls(Op::Connect)[0].sql, "the dsn");
        check_for_leaks(db, &fake).await
    });
}

#[test]
fn an_unknown_driver_is_told_with_the_known_ones() {
    sql_core::register("known", Fake::new());
    let error = message(sql_core::open("unknown", "password=secret"));
    assert!(error.contains("\"unknown\"") && error.contains("\"known\""));
    assert!(!error.contains("secret"));
}

#[test]
fn a_pool_gives_the_driver_of_its_connector() {
    on_fake(async |db, fake| {
        db.ping().await?;
        let driver = db.driver();
        assert_eq!(driver.downcast_ref::<Fake>().unwrap().log(), fake.log());
        Ok(())
    });
}

#[test]
fn a_drivers_connector_checks_the_dsn_and_is_closed_once_with_the_pool() {
    struct Parsing(Fake);

    impl Driver for Parsing {
        fn open<'a>(&'a self, _: &'a str) -> Call<'a, Box<dyn Conn>> {
            Call::ready(Err(refused()))
        }

        fn open_connector(&self, dsn: &str) -> Result<Option<Arc<dyn Connector>>> {
            match dsn {
                "good" => Ok(Some(Arc::new(self.0.clone()))),
                _ => Err(Error::Config("bad DSN".to_owned())),
            }
        }
    }

    on_paused_clock(async {
        let fake = Fake::new();
        sql_core::register("parsing", Parsing(fake.clone()));
        assert_err!(sql_core::open("parsing", "bad"), Error::Config(_));
        let db = sql_core::open("parsing", "good")?;
        db.ping().await?;
        db.close().await?;
        check_for_leaks(db, &fake).await?;
        assert_eq!(fake.count(Op::CloseConnector), 1);
        Ok(())
    });
}

#[test]
fn a_driver_needs_only_exec_and_query() {
    on_paused_clock(async {
        let minimal = Layer::default();
        sql_core::register("minimal", minimal.clone());
        let db = sql_core::open("minimal", "")?;
        db.ping().await?;
        db.prepare("insert ?").await?.exec((1,)).await?;
        assert_eq!(number(&db).await?, 1);
        assert_err!(db.begin().await, Error::Unsupported(_));
        assert_eq!(
            calls(&minimal.fake),
            ["Exec insert ?(1)", "Query which connection"]
        );

        // It cannot prove a connection clean, so a dropped call costs one.
        minimal.fake.on(Op::Exec).hang();
        abandon(db.exec("slow", ())).await;
        assert_eq!(number(&db).await?, 2);
        check_for_leaks(db, &minimal.fake).await
    });
}

#[test]
fn one_driver_can_wrap_another() {
    on_paused_clock(async {
        let layer = Layer {
            wraps: true,
            ..Layer::default()
        };
        sql_core::register("wrapping", layer.clone());
        let db = sql_core::open("wrapping", "")?;
        let tx = db.begin().await?;
        tx.prepare("insert").await?.exec(()).await?;
        let inner = tx.raw(async |conn| Ok(conn.downcast_mut::<FakeConn>()?.number()));
        assert_eq!(inner.await?, 1);
        tx.commit().await?;
        assert_eq!(layer.execs.load(Ordering::Relaxed), 1);
        assert_eq!(layer.fake.stored(), ["insert"]);
        drop(tx);
        check_for_leaks(db, &layer.fake).await
    });
}

#[test]
fn ping_gives_the_drivers_answer() {
    on_fake(async |db, fake| {
        db.ping().await?;
        fake.on(Op::Ping).fail(refused());
        assert_refused(db.ping().await);
        Ok(())
    });
}
