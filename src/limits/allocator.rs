//! Has the allocator give memory back. Left alone, it does that only while it is busy, so a server
//! that has gone quiet would stay at its peak.

use std::time::Duration;

/// Smaller blocks are kept for a while, since fresh pages cost more than copying into them.
const RETURNED_AT_ONCE_KIB: std::ffi::c_long = 4096;
const COLLECT_EVERY: Duration = Duration::from_secs(5);

/// Returns large blocks to the system as they are freed, and the rest now and then. It never ends.
pub async fn give_memory_back() {
    let threshold = mimalloc::sys::mi_option_arena_purge_immediate_size;
    mimalloc::option_set(threshold, RETURNED_AT_ONCE_KIB);
    loop {
        tokio::time::sleep(COLLECT_EVERY).await;
        mimalloc::collect(true);
    }
}
