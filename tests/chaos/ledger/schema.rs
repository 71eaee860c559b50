//! The ledger's tables.

use sql_tests::{Backend, Database};

pub(super) const ACCOUNTS: usize = 100;
pub(super) const OPENING_BALANCE: i64 = 1_000;
pub(super) const TOTAL: i64 = ACCOUNTS as i64 * OPENING_BALANCE;

/// The `kind` of a transfer that is one `INSERT`, for which a trigger moves the money. It travels
/// as an argument, so the proxy can find it in the request that runs a prepared statement.
pub(super) const ONE_STATEMENT: &str = "one-statement";

pub(crate) async fn create_accounts(database: &Database) {
    let accounts: Vec<_> = (0..ACCOUNTS)
        .map(|id| format!("({id}, {OPENING_BALANCE})"))
        .collect();
    let statements = [
        "create table accounts (id bigint primary key, balance bigint not null)",
        &format!("insert into accounts values {}", accounts.join(", ")),
        // No key on `id`: a write that runs twice must be stored twice, where the audit sees it.
        "create table transfers \
         (id bigint, payer bigint, payee bigint, amount bigint, kind varchar(20))",
    ];
    for sql in statements {
        database.exec(sql).await;
    }
    create_trigger(database).await;
}

async fn create_trigger(database: &Database) {
    let pay = format!(
        "update accounts \
         set balance = balance + case id when new.payer then -new.amount else new.amount end \
         where id in (new.payer, new.payee) and new.kind = '{ONE_STATEMENT}'"
    );
    let action = match database.backend {
        Backend::Sqlite => format!("begin {pay}; end"),
        Backend::Mysql => pay,
        Backend::Postgres => {
            let function = format!(
                "create function pay() returns trigger language plpgsql \
                 as 'begin {}; return null; end'",
                pay.replace('\'', "''")
            );
            database.exec(&function).await;
            "execute function pay()".to_owned()
        }
    };
    let trigger = format!("create trigger pay after insert on transfers for each row {action}");
    database.exec(&trigger).await;
}
