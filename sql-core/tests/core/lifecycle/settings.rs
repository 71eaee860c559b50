use sql_core::{Error, Settings};
use sql_testkit::fake::Op;

use crate::support::*;

#[test]
fn the_production_preset_has_its_stated_limits() {
    on_fake(async |db, _| {
        db.configure(&Settings::production())?;
        let stats = db.stats();
        assert_eq!(
            (stats.max_open_connections, stats.max_idle_connections),
            (100, 25)
        );
        assert_eq!(
            (stats.max_lifetime, stats.max_idle_time),
            (secs(1800), secs(300))
        );
        assert!(db.settings().lifecycle.lifetime_jitter > secs(0));
        Ok(())
    });
}

#[test]
fn the_production_preset_patrols_and_bounds_dials_and_waits() {
    on_fake(async |db, fake| {
        db.configure(&Settings::production())?;
        fake.on(Op::Connect).once().hang();
        assert_err!(db.conn().await, Error::DialTimeout(limit) if limit == secs(5));
        db.conn().await?;
        pass(secs(30)).await;
        assert_eq!(times(fake, Op::Ping), [secs(35)]);
        let _all = hold(db, 100).await?;
        assert_err!(db.conn().await, Error::AcquireTimeout(_));
        Ok(())
    });
}

#[test]
fn settings_apply_to_a_running_pool_and_the_defaults_undo_them() {
    on_fake(async |db, fake| {
        assert_eq!(db.settings(), Settings::default());
        let mut settings = Settings::production();
        settings.lifecycle.min_idle = 5;
        db.configure(&settings)?;
        settle().await;
        assert_eq!((db.settings(), db.stats().idle), (settings, 5));

        db.configure(&Settings::default())?;
        pass(secs(3600)).await;
        assert_eq!((db.stats().idle, fake.count(Op::Ping)), (2, 0));
        Ok(())
    });
}

#[test]
fn contradictory_settings_are_refused_by_name_and_change_nothing() {
    type Spoil = fn(&mut Settings);
    let contradictions: [(Spoil, &str); 7] = [
        (
            |s| s.max_idle = Some(101),
            "max_idle (101) is above max_open (100)",
        ),
        (
            |s| s.lifecycle.min_idle = 26,
            "min_idle (26) is above max_idle (25)",
        ),
        (
            |s| (s.max_idle, s.lifecycle.min_idle) = (None, 101),
            "min_idle (101)",
        ),
        (|s| s.lifecycle.grow_threshold = 1.5, "grow_threshold"),
        (|s| s.lifecycle.grow_threshold = f64::NAN, "grow_threshold"),
        (|s| s.max_lifetime = secs(1), "lifetime_jitter"),
        (
            |s| s.lifecycle.adaptive_patrol_shortest = secs(1),
            "adaptive_patrol",
        ),
    ];
    on_fake(async |db, _| {
        for (spoil, named) in contradictions {
            let mut settings = Settings::production();
            spoil(&mut settings);
            assert_err!(db.configure(&settings), Error::Config(text) if text.contains(named));
            assert_eq!(db.settings(), Settings::default());
        }
        Ok(())
    });
}

#[test]
fn setters_take_the_largest_values_without_a_panic() {
    on_fake(async |db, fake| {
        let forever = std::time::Duration::MAX;
        db.set_max_open_conns(usize::MAX);
        db.set_max_idle_conns(usize::MAX);
        db.set_conn_max_lifetime(forever);
        db.set_conn_lifetime_jitter(forever);
        db.set_dial_timeout(forever);
        db.set_acquire_timeout(forever);
        db.set_ping_after_idle(Some(forever));
        db.set_ping_timeout(forever);
        db.set_patrol_interval(forever);
        db.set_adaptive_patrol(forever, forever);
        db.set_cleanup_timeout(forever);
        db.set_leak_threshold(forever);
        db.set_grow_threshold(f64::NAN);
        fake.on_any().delay(ms(1));
        burst(db, 3).await?;
        abandon(db.exec("dropped", ())).await;
        pass(secs(10)).await;
        assert_at_rest(db, fake);
        db.shutdown(forever).await
    });
}

#[cfg(feature = "serde")]
#[test]
fn settings_load_from_one_flat_table_with_readable_durations() {
    let load = serde_json::from_str::<Settings>;
    let text = r#"{"max_open": 9, "max_lifetime": "30m", "patrol_interval": "1m 30s"}"#;
    let mut expected = Settings::default();
    (expected.max_open, expected.max_lifetime) = (9, secs(1800));
    expected.lifecycle.patrol_interval = secs(90);
    assert_eq!(load(text).unwrap(), expected);

    let saved = serde_json::to_string(&Settings::production()).unwrap();
    assert_eq!(load(&saved).unwrap(), Settings::production());
    let misspelt = load(r#"{"max_opne": 9}"#).unwrap_err();
    assert!(misspelt.to_string().contains("max_opne"), "{misspelt}");
    assert!(load(r#"{"max_lifetime": "30"}"#).is_err());
}
