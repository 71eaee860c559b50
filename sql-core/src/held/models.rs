//! loom models of a held connection, whose handles end on different threads.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use futures_util::FutureExt;

use crate::conn::Conn;
use crate::context::Context;
use crate::error::Error;
use crate::models::{Caller, World, check};
use crate::rt::preempt;
use crate::tx::Tx;

fn conn(world: &World) -> Conn {
    let db = world.db.clone();
    world
        .finish(Caller::start(async move { db.conn().await }))
        .unwrap()
}

fn begin(conn: &Conn) -> Tx {
    conn.begin().now_or_never().unwrap().unwrap()
}

fn commits_and_rollbacks(world: &World) -> (usize, usize) {
    let server = &world.server;
    (server.commits.load(SeqCst), server.rollbacks.load(SeqCst))
}

#[test]
fn handles_dropped_on_three_threads_roll_back_once_and_return_the_connection() {
    check(2, 1, |world| {
        let conn = conn(world);
        let tx = begin(&conn);
        let rows = tx.query("select", ()).now_or_never().unwrap().unwrap();
        let threads = [world.thread(|_| drop(tx)), world.thread(|_| drop(rows))];
        drop(conn);
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        world.assert_at_rest(1, 1);
        assert_eq!(commits_and_rollbacks(world), (0, 1));
    });
}

#[test]
fn a_conn_dropped_as_a_statement_ends_goes_back() {
    check(3, 1, |world| {
        let conn = conn(world);
        let stmt = Arc::new(conn.prepare("write").now_or_never().unwrap().unwrap());
        let (shared, close) = (Arc::clone(&stmt), world.thread(|_| drop(conn)));
        let exec = Caller::start(async move { shared.exec(()).await });
        close.join().unwrap();
        assert!(matches!(world.finish(exec), Ok(_) | Err(Error::ConnDone)));
        world.assert_at_rest(1, 1);
        assert_eq!(world.server.stmts.load(SeqCst), 0);
    });
}

#[test]
fn of_a_commit_and_a_rollback_that_race_one_happens_and_says_so() {
    check(2, 1, |world| {
        let tx = Arc::new(begin(&conn(world)));
        let other = Arc::clone(&tx);
        let rollback = world.thread(|_| Caller::start(async move { other.rollback().await }));
        let commit = Caller::start(async move { tx.commit().await });
        let mut rollback = rollback.join().unwrap();
        rollback.poll();
        let (commit, rollback) = (world.finish(commit), world.finish(rollback));
        world.assert_at_rest(1, 1);
        let reported = (usize::from(commit.is_ok()), usize::from(rollback.is_ok()));
        assert_eq!(commits_and_rollbacks(world), reported);
        assert_ne!(commit.is_ok(), rollback.is_ok());
    });
}

#[test]
fn a_cancel_that_races_a_commit_leaves_no_doubt_if_the_server_answers_at_once() {
    check(2, 1, |world| {
        let (ctx, token) = Context::background().with_cancel();
        let conn = conn(world);
        let tx = conn.with(&ctx).begin().now_or_never().unwrap().unwrap();
        drop(conn);
        let cancel = world.thread(move |_| {
            preempt();
            token.cancel();
        });
        let commit = Caller::start(async move { tx.commit().await });
        cancel.join().unwrap();
        let expected = match world.finish(commit) {
            Ok(()) => (1, 0),
            Err(Error::Canceled) => (0, 1),
            Err(error) => panic!("{error:?}"),
        };
        world.assert_at_rest(1, 1);
        assert_eq!(commits_and_rollbacks(world), expected);
    });
}

#[test]
fn a_statement_that_races_the_drop_of_a_transaction_runs_in_it_or_after_its_rollback() {
    check(2, 1, |world| {
        let conn = Arc::new(conn(world));
        let (tx, shared) = (begin(&conn), Arc::clone(&conn));
        let end = world.thread(|_| drop(tx));
        let exec = Caller::start(async move { shared.exec("write", ()).await });
        end.join().unwrap();
        world.finish(exec).unwrap();
        world.assert_at_rest(1, 0);
        assert_eq!(commits_and_rollbacks(world), (0, 1));
    });
}

#[test]
fn a_discard_that_races_a_commit_frees_the_slot_and_the_commit_tells_the_truth() {
    check(2, 1, |world| {
        let conn = conn(world);
        let tx = begin(&conn);
        let discard = world.thread(move |_| conn.discard());
        let commit = Caller::start(async move { tx.commit().await });
        discard.join().unwrap();
        let committed = world.finish(commit).is_ok();
        world.assert_at_rest(0, 0);
        assert_eq!(commits_and_rollbacks(world).0, usize::from(committed));
    });
}
