//! Seeded sequences of random calls, faults and changes of setting, with every option on.
//!
//! `SQL_TEST_SEEDS=0..2000` runs other seeds than the first fifty.

use std::cell::RefCell;
use std::collections::HashSet;
use std::env;

use fastrand::Rng;
use futures_util::future::join_all;
use sql_core::{Conn, DB, Error, Eviction, Querier, Result, Stmt};
use sql_testkit::fake::Fake;
use tokio::time::{sleep, timeout};

use super::CALLS;
use crate::support::*;

const CALLERS: usize = 6;
const STEPS: usize = 30;
const MOST_OPEN: usize = 4;

/// Every write is a pair, `write(id, 0)` and `write(id, 1)`, which must be stored whole or not.
#[derive(Default)]
struct Ledger {
    acknowledged: Vec<usize>,
    /// Rolled back, or reported as not stored.
    refused: Vec<usize>,
}

struct World<'a> {
    db: &'a DB,
    fake: &'a Fake,
    stmt: Stmt,
    ledger: RefCell<Ledger>,
}

#[test]
fn random_work_and_faults_keep_every_invariant() {
    let seeds = env::var("SQL_TEST_SEEDS").map_or(0..50, |range| {
        let (start, end) = range.split_once("..").expect("a range such as 0..2000");
        start.parse().unwrap()..end.parse().unwrap()
    });
    let runs = seeds.clone().count();
    let mut acknowledged = 0;
    for seed in seeds {
        println!("seed {seed}");
        // The pool draws its jitter from the thread's generator.
        fastrand::seed(seed);
        on_fake(async |db, fake| {
            acknowledged += simulate(db, fake, Rng::with_seed(seed)).await?;
            Ok(())
        });
    }
    assert!(acknowledged > runs * 5, "too little got through");
}

async fn simulate(db: &DB, fake: &Fake, mut rng: Rng) -> Result<usize> {
    script_numbers(fake, 4);
    fake.set_interleaves_cursors(rng.bool());
    fake.set_reports_tx_status(rng.u8(..4) > 0);
    db.set_max_open_conns(MOST_OPEN);
    db.set_after_connect(|conn: Conn| async move { conn.ping().await });
    let world = World {
        db,
        fake,
        stmt: db.prepare("echo ?").await?,
        ledger: RefCell::default(),
    };
    for setting in 0..SETTINGS {
        change_setting(db, setting, &mut rng);
    }
    for op in CALLS {
        fake.on(op).delay(ms(rng.u64(..3)));
    }

    let callers: Vec<_> = (0..CALLERS)
        .map(|id| world.caller(id, rng.fork()))
        .collect();
    tokio::select! {
        biased;
        _ = join_all(callers) => {}
        () = world.disturb(rng) => {}
    }

    fake.clear_script();
    db.configure(&sql_core::Settings::default())?;
    db.set_max_open_conns(MOST_OPEN);
    pass(CLEAN_UP).await;
    assert_at_rest(db, fake);
    assert!(fake.peak_open() <= MOST_OPEN);
    assert!(db.holders().is_empty());
    hold(db, MOST_OPEN).await?;
    Ok(world.check_ledger())
}

const SETTINGS: u8 = 19;

fn change_setting(db: &DB, setting: u8, rng: &mut Rng) {
    match setting {
        0 => db.set_max_open_conns(rng.usize(1..=MOST_OPEN)),
        1 => db.set_max_idle_conns(rng.usize(..=MOST_OPEN)),
        2 => db.set_conn_max_lifetime(ms(rng.u64(20..2000))),
        3 => db.set_conn_max_idle_time(ms(rng.u64(20..2000))),
        4 => db.set_min_idle_conns(rng.usize(..3)),
        5 => db.set_grow_threshold(rng.f64()),
        6 => db.set_dial_timeout(ms(rng.u64(10..100))),
        7 => db.set_max_dials(rng.usize(1..4)),
        8 => db.set_acquire_timeout(ms(rng.u64(10..200))),
        9 => db.set_max_waiting(rng.usize(2..8)),
        10 => db.set_conn_max_uses(rng.u64(1..20)),
        11 => db.set_conn_lifetime_jitter(ms(rng.u64(..500))),
        12 => db.set_idle_eviction([Eviction::Returned, Eviction::Oldest][rng.usize(..2)]),
        13 => db.set_full_reset(rng.bool()),
        14 => db.set_ping_after_idle(Some(ms(rng.u64(..20)))),
        15 => db.set_patrol_interval(ms(rng.u64(5..100))),
        16 => db.set_adaptive_patrol(ms(rng.u64(20..100)), ms(rng.u64(5..20))),
        17 => db.set_leak_threshold(ms(rng.u64(1..50))),
        18 => {
            db.set_ping_timeout(ms(rng.u64(5..50)));
            db.set_cleanup_timeout(ms(rng.u64(10..100)));
        }
        _ => unreachable!(),
    }
}

impl World<'_> {
    /// Breaks things and checks the counts, until it is dropped.
    async fn disturb(&self, mut rng: Rng) {
        let Self { db, fake, .. } = self;
        loop {
            sleep(ms(rng.u64(1..30))).await;
            let op = rng.choice(CALLS).unwrap();
            let next = fake.on(op).once();
            match rng.u8(..10) {
                0 => next.fail(Error::BadConn),
                1 => next.fail(Error::outcome_unknown("cut")),
                2 => next.fail(refused()),
                3 => next.delay(ms(rng.u64(..100))),
                4 => next.invalidate(),
                5 => next.hang(),
                6 => db.reset(),
                _ => change_setting(db, rng.u8(..SETTINGS), &mut rng),
            }

            settle().await;
            let stats = db.stats();
            let at_the_driver = fake.open_conns().len() + fake.dialing();
            assert!(at_the_driver <= stats.open_connections, "{stats:#?}");
            assert_eq!(stats.open_connections, stats.in_use + stats.idle);
            assert_eq!(fake.violations(), [""; 0]);
        }
    }

    async fn caller(&self, caller: usize, mut rng: Rng) {
        for id in caller * STEPS..(caller + 1) * STEPS {
            let patience = ms(if rng.bool() { rng.u64(..30) } else { 300 });
            let ctx = within(ms(if rng.u8(..4) == 0 {
                rng.u64(..30)
            } else {
                1000
            }));
            // Faults make calls fail; what they must never do is checked by assertions.
            let _ = timeout(patience, self.step(id, &ctx, &mut rng)).await;
            sleep(ms(if rng.u8(..30) == 0 {
                1100
            } else {
                rng.u64(..10)
            }))
            .await;
        }
    }

    async fn step(&self, id: usize, ctx: &sql_core::Context, rng: &mut Rng) -> Result<()> {
        let db = self.db.with(ctx);
        match rng.u8(..7) {
            0 => read(&db, id, rng).await,
            1 => {
                assert_eq!(self.stmt.query_row((id,)).scan::<usize>().await?, id);
                Ok(())
            }
            2 => self.record(
                id,
                db.exec_many("write", [(id, 0), (id, 1)]).await.map(drop),
            ),
            3 => {
                let conn = db.conn().await?;
                let _ = timeout(ms(rng.u64(..6)), read(&conn, id, rng)).await;
                read(&conn, id, rng).await?;
                conn.discard_on_drop(rng.u8(..4) == 0);
                Ok(())
            }
            4 => {
                let conn = db.conn().await?;
                self.transact(&conn.with(ctx).begin().await?, id, rng)
                    .await?;
                read(&conn, id, rng).await
            }
            _ => self.transact(&db.begin().await?, id, rng).await,
        }
    }

    async fn transact(&self, tx: &sql_core::Tx, id: usize, rng: &mut Rng) -> Result<()> {
        tx.exec("write", (id, 0)).await?;
        match rng.u8(..4) {
            0 => drop(timeout(ms(rng.u64(..6)), read(tx, id, rng)).await),
            1 => drop(tx.savepoint().await?.exec("undone", ()).await),
            2 => drop(tx.stmt(&self.stmt).query((id,)).await),
            _ => {}
        }
        tx.exec("write", (id, 1)).await?;
        if rng.u8(..4) > 0 {
            return self.record(id, tx.commit().await);
        }
        self.ledger.borrow_mut().refused.push(id);
        if rng.bool() {
            tx.rollback().await
        } else {
            Ok(())
        }
    }

    fn record(&self, id: usize, result: Result<()>) -> Result<()> {
        let mut ledger = self.ledger.borrow_mut();
        match result {
            Ok(()) => ledger.acknowledged.push(id),
            Err(Error::OutcomeUnknown(_) | Error::DeadlineExceeded) => {}
            Err(_) => ledger.refused.push(id),
        }
        result
    }

    /// Returns the number of acknowledged writes.
    fn check_ledger(self) -> usize {
        let all = self.fake.stored();
        let stored: HashSet<&str> = all.iter().map(String::as_str).collect();
        assert_eq!(stored.len(), all.len(), "a write ran twice");
        assert!(!stored.contains("undone"));
        let has = |id: usize, half: u8| stored.contains(format!("write({id}, {half})").as_str());
        for id in 0..CALLERS * STEPS {
            assert_eq!(has(id, 0), has(id, 1), "half of write {id} was stored");
        }
        let ledger = self.ledger.into_inner();
        for &id in &ledger.acknowledged {
            assert!(has(id, 0), "write {id} was acknowledged and lost");
        }
        for id in ledger.refused {
            assert!(!has(id, 0), "write {id} was refused and stored");
        }
        ledger.acknowledged.len()
    }
}

/// Whatever succeeds is this caller's own answer, and whole.
async fn read(querier: &impl Querier, id: usize, rng: &mut Rng) -> Result<()> {
    match rng.u8(..5) {
        0 => assert_eq!(querier.query_row("echo", (id,)).scan::<usize>().await?, id),
        1 => {
            let stmt = querier.prepare("echo ?").await?;
            assert_eq!(stmt.query_row((id,)).scan::<usize>().await?, id);
        }
        2 => drop(querier.query("numbers", ()).await?),
        which => {
            let mut rows = querier.query("numbers", ()).await?;
            if which == 3 {
                rows.buffer().await?;
            }
            sleep(ms(rng.u64(..5))).await;
            assert_eq!(collect::<i32>(&mut rows).await?, [0, 1, 2, 3]);
        }
    }
    Ok(())
}
