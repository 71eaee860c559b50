//! The fake's checks can fail, and its script does what it says.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::FutureExt;
use sql_core::driver::{
    Batch, Call, Conn, Connector, CursorId, Driver, NamedValue, Progress, Statement, StmtId,
};
use sql_core::{Error, ExecResult, Result, TxOptions};

use super::{Fake, Op, Outcome, ResultSet};

async fn connected() -> (Fake, Box<dyn Conn>) {
    let fake = Fake::new();
    let conn = fake.connect().await.unwrap();
    (fake, conn)
}

async fn exec(conn: &mut dyn Conn, sql: &str) -> Result<ExecResult> {
    conn.exec(Statement::new(sql), &[]).await
}

#[tokio::test]
async fn a_call_after_a_dropped_one_is_a_violation_until_recover() {
    let (fake, mut conn) = connected().await;
    drop(conn.ping());
    conn.recover().await.unwrap();
    drop(conn.begin(TxOptions::new()));
    conn.ping().await.unwrap();
    assert_eq!(
        fake.violations(),
        ["connection 1: Ping after a dropped Begin"]
    );
    assert_eq!(fake.calls(Op::Begin)[0].outcome, Outcome::Dropped);
}

#[tokio::test]
async fn only_close_may_follow_a_broken_connection_and_nothing_may_follow_close() {
    let (fake, mut conn) = connected().await;
    fake.on(Op::Ping).once().fail(Error::BadConn);
    conn.ping().await.unwrap_err();
    conn.rollback().await.unwrap();
    conn.close().await.unwrap();
    conn.ping().await.unwrap();
    let expected = [
        "connection 1: Rollback after BadConn",
        "connection 1: Ping after close",
    ];
    assert_eq!(fake.violations(), expected);
}

#[tokio::test]
async fn reuse_inside_a_transaction_is_a_violation() {
    let (fake, mut conn) = connected().await;
    exec(&mut *conn, "BEGIN").await.unwrap();
    conn.reset_session().await.unwrap();
    assert!(fake.violations()[0].contains("inside a transaction"));
}

#[tokio::test]
async fn a_statement_id_must_be_new_to_prepare_and_known_to_close() {
    let (fake, mut conn) = connected().await;
    let id = StmtId::unique();
    for _ in 0..2 {
        conn.prepare(id, "select").await.unwrap();
    }
    for _ in 0..2 {
        conn.close_stmt(id).await.unwrap();
    }
    let expected = [
        "connection 1: Prepare select with a statement id that is in use",
        "connection 1: CloseStmt with an unknown statement id",
    ];
    assert_eq!(fake.violations(), expected);
}

/// Pings beside each cursor, and closes it twice.
struct Careless(Box<dyn Conn>);

impl Conn for Careless {
    fn exec<'a>(
        &'a mut self,
        sql: Statement<'a>,
        args: &'a [NamedValue<'a>],
    ) -> Call<'a, ExecResult> {
        self.0.exec(sql, args)
    }

    fn query<'a>(
        &'a mut self,
        statement: Statement<'a>,
        args: &'a [NamedValue<'a>],
        cursor: CursorId,
        batch: &'a mut Batch,
    ) -> Call<'a, Progress> {
        Call::new(async move {
            self.0.query(statement, args, cursor, batch).await?;
            self.0.ping().await?;
            self.0.close_cursor(cursor).await?;
            self.0.close_cursor(cursor).await.map(|()| Progress::Done)
        })
    }
}

struct CarelessDriver(Fake);

impl Driver for CarelessDriver {
    fn open<'a>(&'a self, _: &'a str) -> Call<'a, Box<dyn Conn>> {
        Call::new(async { Ok(Box::new(Careless(self.0.connect().await?)) as _) })
    }
}

#[tokio::test]
async fn a_call_beside_a_cursor_and_an_unknown_cursor_are_violations() {
    let fake = Fake::new();
    fake.on(Op::Query)
        .rows(ResultSet::counting(2).in_batches_of(1));
    sql_core::register("careless", CarelessDriver(fake.clone()));
    let db = sql_core::open("careless", "").unwrap();
    assert!(db.query_all::<i32>("select", ()).await.is_err());
    let expected = [
        "connection 1: Ping beside an open cursor",
        "connection 1: CloseCursor with an unknown cursor id",
    ];
    assert_eq!(fake.violations(), expected);
}

#[tokio::test]
async fn the_leak_check_finds_transactions_connections_and_dials() {
    let (fake, mut conn) = connected().await;
    let passes = || {
        [Fake::assert_at_rest, Fake::assert_no_leaks]
            .map(|check| catch_unwind(AssertUnwindSafe(|| check(&fake))).is_ok())
    };
    assert_eq!(passes(), [true, false]);
    conn.begin(TxOptions::new()).await.unwrap();
    assert_eq!(passes(), [false, false]);
    drop(conn);
    let dial = fake.connect();
    assert_eq!(passes(), [true, false]);
    drop(dial);
    assert_eq!(passes(), [true, true]);
}

#[tokio::test]
async fn counted_rules_apply_oldest_first_and_then_the_newest_standing_rule() {
    let (fake, mut conn) = connected().await;
    fake.on(Op::Exec).result(ExecResult::new(10));
    fake.on(Op::Exec).times(2).result(ExecResult::new(20));
    fake.on(Op::Exec).once().result(ExecResult::new(30));
    fake.on(Op::Exec).result(ExecResult::new(40));
    fake.on(Op::Exec).conn(2).panic();
    fake.on(Op::Exec).sql("other").panic();
    for expected in [20, 20, 30, 40, 40] {
        assert_eq!(
            exec(&mut *conn, "insert").await.unwrap(),
            ExecResult::new(expected)
        );
    }
}

#[tokio::test]
async fn a_gate_holds_back_the_answer_but_not_the_work() {
    let (fake, mut conn) = connected().await;
    let gate = fake.on(Op::Exec).gate();
    gate.pass(1);
    exec(&mut *conn, "first").await.unwrap();
    assert!(exec(&mut *conn, "second").now_or_never().is_none());
    gate.reached(2).await;
    assert_eq!(fake.stored(), ["first", "second"]);
}
