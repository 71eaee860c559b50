use std::sync::Arc;

use sql_core::{Conn, DB, Error, Querier, Result, Rows, Stmt, Tx};

use crate::support::*;

async fn use_every_method(q: &impl Querier) -> Result<()> {
    q.exec("insert", (1,)).await?;
    q.prepare("insert").await?.exec((2,)).await?;
    q.exec_many("insert", [(3,)]).await?;
    assert_eq!(q.query_row("echo", (4,)).scan::<i32>().await?, 4);
    assert_eq!(
        collect::<i32>(&mut q.query("echo", (5,)).await?).await?,
        [5]
    );
    let all: Vec<i32> = q.query_all("echo", (6,)).await?;
    assert_eq!(all, [6]);
    Ok(())
}

#[test]
fn one_function_serves_a_pool_a_conn_and_a_transaction() {
    on_fake(async |db, fake| {
        let tx = db.begin().await?;
        use_every_method(db).await?;
        use_every_method(&db.conn().await?).await?;
        use_every_method(&tx).await?;
        assert_eq!(fake.stored().len(), 6);
        tx.commit().await?;
        assert_eq!(fake.stored().len(), 9);

        let expired = within(ms(0));
        assert_err!(
            use_every_method(&db.with(&expired)).await,
            Error::DeadlineExceeded
        );
        Ok(())
    });
}

#[test]
fn a_querier_can_be_stored_with_its_type_erased() {
    struct Repository(Arc<dyn Querier>);

    on_fake(async |db, fake| {
        let tx = Arc::new(db.begin().await?);
        for repository in [Repository(Arc::new(db.clone())), Repository(tx.clone())] {
            let task = tokio::spawn(async move { use_every_method(&repository.0).await });
            task.await.unwrap()?;
        }
        tx.rollback().await?;
        assert_eq!(fake.stored(), ["insert(1)", "insert(2)", "insert(3)"]);
        Ok(())
    });
}

/// The compiler's proof that a future is `Send` is fragile where generics and closures meet.
#[test]
fn generic_callers_contexts_and_closures_can_be_spawned() {
    on_fake(async |db, fake| {
        let db = db.clone();
        let task = tokio::spawn(async move {
            let (ctx, names) = (within(secs(1)), ["ann".to_owned()]);
            let (conn, tx) = (db.conn().await?, db.begin().await?);
            use_every_method(&db.with(&ctx)).await?;
            use_every_method(&conn.with(&ctx)).await?;
            use_every_method(&tx).await?;
            use_every_method(&tx.target()).await?;
            conn.raw(async |raw| raw.ping().await).await?;
            tx.raw(async |raw| raw.ping().await).await?;
            db.exec_many("insert", names.iter().map(|name| (name,)))
                .await?;
            let stmt = db.prepare("insert").await?;
            stmt.with(&ctx).exec((names[0].as_str(),)).await?;
            tx.commit().await
        });
        task.await.unwrap()?;
        assert_eq!(fake.stored().len(), 14);
        Ok(())
    });
}

const _: () = {
    const fn shareable<T: Send + Sync + 'static>() {}
    const fn movable<T: Send + 'static>() {}
    shareable::<(DB, Conn, Tx, Stmt, Error)>();
    movable::<Rows>();
};
