//! The heap of this process: Rust's, through a counting allocator, and SQLite's, which is C's.

#![allow(unsafe_code, reason = "an allocator, and SQLite's own counters")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use sql_sqlite::rusqlite::ffi::{sqlite3_memory_highwater, sqlite3_memory_used};

static LIVE: AtomicI64 = AtomicI64::new(0);
static PEAK: AtomicI64 = AtomicI64::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout);
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size() as i64, Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn count(layout: Layout) {
    let size = layout.size() as i64;
    PEAK.fetch_max(LIVE.fetch_add(size, Relaxed) + size, Relaxed);
}

/// Measures in bytes, from what was in use when it was made. Only one may exist at a time.
pub(crate) struct Meter {
    baseline: i64,
}

impl Meter {
    pub(crate) fn start() -> Self {
        PEAK.store(LIVE.load(Relaxed), Relaxed);
        // SAFETY: SQLite's counters can be used from any thread at any time.
        unsafe { sqlite3_memory_highwater(1) };
        Self { baseline: live() }
    }

    pub(crate) fn kept(&self) -> i64 {
        live() - self.baseline
    }

    pub(crate) fn peak(&self) -> i64 {
        // SAFETY: as above.
        PEAK.load(Relaxed) + unsafe { sqlite3_memory_highwater(0) } - self.baseline
    }
}

fn live() -> i64 {
    // SAFETY: as above.
    LIVE.load(Relaxed) + unsafe { sqlite3_memory_used() }
}
