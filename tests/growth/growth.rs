//! The claims, each on every driver.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use sql_core::{Args, DB, Error};
use sql_tests::{Backend, Database, eventually, settled};

use crate::memory::Meter;

const KIB: i64 = 1 << 10;
const MIB: i64 = 1 << 20;

/// Like `sql_tests::on!`, but no two tests overlap, even while they set up.
macro_rules! alone_on_each_driver {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use super::{Backend, run_alone};

            #[test]
            fn sqlite() {
                run_alone(Backend::Sqlite, super::$test);
            }

            #[test]
            #[ignore = "needs PostgreSQL: use tests/run"]
            fn postgres() {
                run_alone(Backend::Postgres, super::$test);
            }

            #[test]
            #[ignore = "needs MySQL: use tests/run"]
            fn mysql() {
                run_alone(Backend::Mysql, super::$test);
            }
        }
    )+};
}

alone_on_each_driver!(
    the_meter_sees_memory_that_is_kept,
    ten_times_the_rows_take_no_more_memory,
    distinct_statements_leave_nothing_behind,
    a_64_mib_value_comes_back_whole_and_is_not_kept,
    too_many_arguments_get_an_error_that_names_the_limit,
    an_oversized_value_gets_an_error_that_names_the_limit,
);

fn run_alone(backend: Backend, test: impl AsyncFnOnce(&Database)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(async {
        let database = Database::create(backend).await;
        let limit = Duration::from_secs(size(300, 3_600) as u64);
        let ended = tokio::time::timeout(limit, Box::pin(test(&database))).await;
        ended.expect("the test hangs");
        database.remove().await;
    });
}

fn size(quick: i64, full: i64) -> i64 {
    match std::env::var_os("SQL_TEST_FULL_SIZE") {
        Some(_) => full,
        None => quick,
    }
}

/// One connection, already open, so that dialling is not measured.
async fn warm_pool(database: &Database) -> DB {
    let db = database.dsn.pool(1);
    assert_usable(&db).await;
    db
}

async fn assert_usable(db: &DB) {
    assert_eq!(db.query_row("select 7", ()).scan::<i64>().await.unwrap(), 7);
}

/// Without this, a meter that read zero would pass every other test.
async fn the_meter_sees_memory_that_is_kept(database: &Database) {
    database.create_numbers(5).await;
    let db = warm_pool(database).await;
    let meter = Meter::start();
    let _rows: Vec<i64> = if database.backend == Backend::Sqlite {
        // These stay in SQLite's own heap.
        let copy = "pragma temp_store = memory; create temp table copy as select n from numbers";
        db.exec(copy, ()).await.unwrap();
        Vec::new()
    } else {
        db.query_all("select n from numbers", ()).await.unwrap()
    };
    assert!(meter.kept().min(meter.peak()) > 700 * KIB);
}

async fn ten_times_the_rows_take_no_more_memory(database: &Database) {
    let many = size(1_000_000, 10_000_000);
    database.create_numbers(many.ilog10()).await;
    let db = warm_pool(database).await;
    let meter = Meter::start();
    scan(&db, many / 10).await;
    let for_few = meter.peak();
    scan(&db, many).await;
    let for_many = meter.peak();
    println!(
        "peak bytes: {for_few} for {} rows, {for_many} for {many}",
        many / 10
    );
    // How much one read brings depends on timing. One byte a row would be far more than this.
    assert!(for_many <= for_few + 256 * KIB);
    assert!(for_many < 2 * MIB);
}

async fn scan(db: &DB, count: i64) {
    let sql = format!("select n, 'some text' from numbers limit {count}");
    let mut rows = db.query(&sql, ()).await.unwrap();
    let mut seen = 0;
    while let Some(row) = rows.next().await.unwrap() {
        let (_, text): (i64, &str) = row.scan().unwrap();
        assert_eq!(text, "some text");
        seen += 1;
    }
    assert_eq!(seen, count);
}

async fn distinct_statements_leave_nothing_behind(database: &Database) {
    /// More than any driver's cache holds.
    const WARM_UP: i64 = 1_000;
    let db = warm_pool(database).await;
    let select = database.sql("select 0 + ?");
    let run = async |numbers: std::ops::Range<i64>| {
        for n in numbers {
            let sql = format!("{select} + {n}");
            let sum: sql_core::Result<i64> = match n % 4 {
                0 => db.prepare(&sql).await.unwrap().query_row((1,)).scan().await,
                _ => db.query_row(&sql, (1,)).scan().await,
            };
            assert_eq!(sum.unwrap(), n + 1);
        }
    };
    run(0..WARM_UP).await;
    let (meter, count) = (Meter::start(), size(3_000, 100_000));
    run(WARM_UP..WARM_UP + count).await;
    let (kept, peak) = (meter.kept(), meter.peak());
    let on_server = statements_on_server(&db, database.backend).await;
    println!("{count} statements: {kept} bytes kept, peak {peak}, {on_server} on the server");
    // A hash table may double once more, as its deleted entries add up.
    assert!(kept < 64 * KIB && peak < 256 * KIB);
    assert!(on_server < WARM_UP);
    assert_eq!(db.stats().dials, 1, "a new connection would hide a leak");
}

async fn statements_on_server(db: &DB, backend: Backend) -> i64 {
    let sent = async |command: &str| {
        let sql = format!("show session status like 'Com_stmt_{command}'");
        let (_, count): (String, i64) = db.query_row(&sql, ()).scan().await.unwrap();
        count
    };
    match backend {
        // Its statements are in this process, where the meter sees them.
        Backend::Sqlite => 0,
        Backend::Mysql => sent("prepare").await - sent("close").await,
        Backend::Postgres => {
            let count = db.query_row("select count(*) from pg_prepared_statements", ());
            count.scan().await.unwrap()
        }
    }
}

async fn create_blobs(database: &Database) -> String {
    let blob = match database.backend {
        Backend::Postgres => "bytea",
        Backend::Mysql | Backend::Sqlite => "longblob",
    };
    let create = format!("create table blobs (content {blob})");
    database.exec(&create).await;
    database.sql("insert into blobs values (?)")
}

async fn a_64_mib_value_comes_back_whole_and_is_not_kept(database: &Database) {
    const SIZE: usize = 64 << 20;
    // A prime period, so that a misplaced chunk shows.
    let period: Vec<u8> = (0..251).collect();
    let value = &period.repeat(SIZE.div_ceil(period.len()))[..SIZE];
    let insert = create_blobs(database).await;
    let db = warm_pool(database).await;
    let meter = Meter::start();
    let may_stay = match database.backend {
        Backend::Postgres => MIB,
        // The page cache.
        Backend::Sqlite => 4 * MIB,
        // mysql_async cuts each large buffer down to 4 MiB, and keeps it as a spare for the process.
        Backend::Mysql => 48 * MIB,
    };
    let released = async |what| {
        settled(&db).await;
        eventually(what, async || meter.kept() < may_stay).await;
        println!("{what}: {} bytes kept, peak {}", meter.kept(), meter.peak());
    };

    db.exec(&insert, (value,)).await.unwrap();
    released("the buffers of the insert are freed").await;

    let select = "select content from blobs";
    let copy: Vec<u8> = db.query_row(select, ()).scan().await.unwrap();
    assert!(copy == value, "query_row changed the value");
    drop(copy);
    released("the buffers of query_row are freed").await;

    let mut rows = db.query(select, ()).await.unwrap();
    let row = rows.next().await.unwrap().unwrap();
    assert!(
        row.scan::<&[u8]>().unwrap() == value,
        "query changed the value"
    );
    drop(rows);
    released("the buffers of query are freed").await;
    assert_usable(&db).await;
}

async fn too_many_arguments_get_an_error_that_names_the_limit(database: &Database) {
    let limit = match database.backend {
        Backend::Sqlite => 32_766,
        Backend::Postgres | Backend::Mysql => 65_535,
    };
    database.exec("create table marks (n bigint)").await;
    let db = warm_pool(database).await;
    let insert = async |count: usize| {
        let (mut args, mut rows) = (Args::new(), Vec::new());
        for n in 1..=count {
            args.push(n);
            rows.push(match database.backend {
                Backend::Postgres => format!("(${n})"),
                Backend::Mysql | Backend::Sqlite => "(?)".to_owned(),
            });
        }
        let sql = format!("insert into marks values {}", rows.join(","));
        db.exec(&sql, args).await
    };
    insert(limit).await.unwrap();
    let error = insert(limit + 1).await.unwrap_err();
    assert_refused(&error, &[&limit.to_string(), "too many SQL variables"]);
    assert_eq!(database.count("marks").await, limit as i64);
    assert_usable(&db).await;
}

async fn an_oversized_value_gets_an_error_that_names_the_limit(database: &Database) {
    let (limit, named) = match database.backend {
        Backend::Sqlite => (1_000_000_000, "too big"),
        Backend::Postgres => (1 << 30, "1 GiB"),
        Backend::Mysql => {
            let limit = database.number("select @@max_allowed_packet").await;
            (limit as usize, "max_allowed_packet")
        }
    };
    let insert = create_blobs(database).await;
    let db = warm_pool(database).await;
    // Untouched zeroes cost no real memory, as long as the driver refuses them without a copy.
    let value = vec![0_u8; limit + 1];
    let meter = Meter::start();
    let error = db.exec(&insert, (&value[..],)).await.unwrap_err();
    assert_refused(&error, &[named]);
    assert!(meter.peak() < MIB, "copied {} bytes", meter.peak());
    assert_eq!(database.count("blobs").await, 0);
    assert_usable(&db).await;
}

/// The error must name the cause in one of the given ways, and leave no doubt about the outcome.
fn assert_refused(error: &Error, causes: &[&str]) {
    let text = error.to_string();
    assert!(causes.iter().any(|cause| text.contains(cause)), "{text}");
    assert!(!matches!(error, Error::OutcomeUnknown(_)), "{text}");
}
