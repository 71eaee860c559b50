//! Replays `pool.tsv`: after each step the pool must be in the state that Go's was.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use sql_core::{Conn, DB, Error, Result};
use sql_testkit::fake::{Fake, FakeConn, Op};
use tokio::runtime::Builder;
use tokio::task::{JoinHandle, yield_now};
use tokio::time::sleep;

/// The columns that give a step; the rest give the state after it.
const STEP_COLUMNS: usize = 3;

struct Step<'a> {
    line: usize,
    fields: Vec<&'a str>,
}

#[test]
fn go_parity_pool() {
    let text = crate::recording("pool.tsv");
    let mut lines = (1..).zip(text.lines()).map(|(line, text)| Step {
        line,
        fields: text.split('\t').collect(),
    });
    let header = lines.next().expect("a header").fields;
    let steps: Vec<Step<'_>> = lines.collect();
    assert!(!steps.is_empty(), "pool.tsv holds no step");

    for trace in steps.chunk_by(|a, b| a.fields[0] == b.fields[0]) {
        let mut runtime = Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(replay(&header, trace));
    }
}

async fn replay(header: &[&str], steps: &[Step<'_>]) {
    let mut trace = Trace::new();
    for Step { line, fields } in steps {
        assert_eq!(fields.len(), header.len(), "pool.tsv line {line}");
        let (id, op, arg) = (fields[0], fields[1], fields[2]);
        let result = trace.apply(op, arg.parse().expect("a number")).await;
        trace.come_to_rest().await;
        for (column, go) in header.iter().zip(fields).skip(STEP_COLUMNS) {
            let ours = match *column {
                "result" => result.clone(),
                _ => trace.observe(column),
            };
            assert!(
                ours == *go,
                "pool.tsv line {line}, trace {id}, after `{op} {arg}`: {column} is {ours}, and \
                 in Go it was {go}\n{:#?}",
                trace.db.stats()
            );
        }
    }
    assert_eq!(trace.fake.violations(), [""; 0]);
}

struct Trace {
    fake: Fake,
    db: DB,
    held: BTreeMap<usize, Conn>,
    /// Oldest first.
    acquires: VecDeque<JoinHandle<Result<Conn>>>,
    failed: usize,
    /// The number of the dial that is to fail. Asking twice before it fails only that one.
    failing_dial: usize,
}

impl Trace {
    fn new() -> Self {
        let fake = Fake::new();
        Self {
            db: sql_core::open_db(fake.clone()),
            fake,
            held: BTreeMap::new(),
            acquires: VecDeque::new(),
            failed: 0,
            failing_dial: 0,
        }
    }

    /// Takes one step, and returns its `result` column.
    async fn apply(&mut self, op: &str, arg: usize) -> String {
        let (fake, db) = (&self.fake, &self.db);
        let millis = Duration::from_millis(arg as u64);
        let mut take = || self.held.remove(&arg).expect("a held connection");
        match op {
            "set_max_open" => db.set_max_open_conns(arg),
            "set_max_idle" => db.set_max_idle_conns(arg),
            "set_max_lifetime" => db.set_conn_max_lifetime(millis),
            "set_max_idle_time" => db.set_conn_max_idle_time(millis),
            "sleep" => sleep(millis).await,
            "acquire" => {
                let db = db.clone();
                let acquire = tokio::spawn(async move { db.conn().await });
                self.acquires.push_back(acquire);
            }
            "release" => drop(take()),
            "release_bad" => {
                fake.on(Op::Exec).conn(arg).fail(Error::BadConn);
                assert!(matches!(take().exec("", ()).await, Err(Error::BadConn)));
            }
            "release_invalid" => {
                fake.invalidate(arg);
                drop(take());
            }
            "break_reset" => fake.on(Op::ResetSession).conn(arg).fail(Error::BadConn),
            "break_exec" => fake.on(Op::Exec).conn(arg).fail(Error::BadConn),
            "cancel" => self.acquires.pop_front().expect("a waiter").abort(),
            "fail_connect" => {
                let next_dial = fake.count(Op::Connect) + 1;
                if self.failing_dial != next_dial {
                    self.failing_dial = next_dial;
                    fake.on(Op::Connect).once().fail(Error::other("refused"));
                }
            }
            "exec" => {
                return match db.exec("", ()).await {
                    Ok(result) => result.last_insert_id().unwrap().to_string(),
                    Err(_) => "error".to_owned(),
                };
            }
            "close" => db.close().await.unwrap(),
            _ => panic!("unknown op {op}"),
        }
        "-".to_owned()
    }

    /// Lets every task run without moving the clock, and collects the acquires that ended.
    async fn come_to_rest(&mut self) {
        for _ in 0..16 {
            yield_now().await;
        }
        for acquire in std::mem::take(&mut self.acquires) {
            if !acquire.is_finished() {
                self.acquires.push_back(acquire);
            } else if let Ok(conn) = acquire.await.unwrap() {
                let number = conn.raw(async |conn| Ok(conn.downcast_mut::<FakeConn>()?.number()));
                self.held.insert(number.await.unwrap(), conn);
            } else {
                self.failed += 1;
            }
        }
    }

    fn observe(&self, column: &str) -> String {
        let stats = self.db.stats();
        match column {
            "open" => stats.open_connections.to_string(),
            "in_use" => stats.in_use.to_string(),
            "idle" => stats.idle.to_string(),
            "waiting" => self.acquires.len().to_string(),
            "wait_count" => stats.wait_count.to_string(),
            "wait_ms" if !self.acquires.is_empty() => "-".to_owned(),
            "wait_ms" => stats.wait_duration.as_millis().to_string(),
            "max_idle_closed" => stats.max_idle_closed.to_string(),
            "max_idle_time_closed" => stats.max_idle_time_closed.to_string(),
            "max_lifetime_closed" => stats.max_lifetime_closed.to_string(),
            "failed" => self.failed.to_string(),
            "held" => list(self.held.keys()),
            "live" => list(&self.fake.open_conns()),
            _ => panic!("unknown column {column}"),
        }
    }
}

fn list<'a>(numbers: impl IntoIterator<Item = &'a usize>) -> String {
    let numbers: Vec<String> = numbers.into_iter().map(usize::to_string).collect();
    if numbers.is_empty() {
        return "-".to_owned();
    }
    numbers.join(",")
}
