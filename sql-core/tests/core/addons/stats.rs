//! How a snapshot reads.

use std::time::Duration;

use sql_core::Stats;

fn busy() -> Stats {
    let mut stats = Stats::default();
    (stats.max_open_connections, stats.open_connections) = (10, 8);
    (stats.in_use, stats.idle, stats.waiting) = (7, 1, 2);
    (stats.wait_count, stats.wait_duration) = (40, Duration::from_millis(1500));
    (stats.dials, stats.retries) = (13, 1);
    (stats.max_idle_closed, stats.broken_closed) = (4, 1);
    stats
}

#[test]
fn stats_display_as_one_line_without_the_zeros() {
    assert_eq!(Stats::default().to_string(), "open 0, in use 0, idle 0");
    assert_eq!(
        busy().to_string(),
        "open 8 of 10, in use 7, idle 1, waiting 2; waits 40 for 1.5s; dials 13, retries 1; \
         closed by max_idle 4, broken 1"
    );
}

#[cfg(all(feature = "serde", feature = "serde_json"))]
#[test]
fn stats_serialize_as_flat_numbers() {
    let json = serde_json::to_value(busy()).unwrap();
    assert_eq!(json["in_use"], 7);
    assert_eq!(json["wait_duration_seconds"], 1.5);
    let mut values = json.as_object().unwrap().values();
    assert!(values.all(serde_json::Value::is_number), "{json}");
}
