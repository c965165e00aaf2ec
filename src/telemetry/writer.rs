//! Writes the log from a thread of its own, so that a stalled reader never stalls a request.
//!
//! Lines gather for a moment and go out in one write, which costs a busy server far less than a
//! wake-up for each.

use std::io::{self, Write};
use std::sync::Once;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::secrets::scrub;

const CAPACITY: usize = 2 << 20;
const GATHER: Duration = Duration::from_millis(5);

struct Queue {
    bytes: Vec<u8>,
    dropped: u64,
    writing: bool,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    bytes: Vec::new(),
    dropped: 0,
    writing: false,
});
static FILLED: Condvar = Condvar::new();
static WRITTEN: Condvar = Condvar::new();

/// Queues one line, or drops and counts it if stderr is far behind.
pub fn queue(line: &[u8]) {
    static THREAD: Once = Once::new();
    THREAD.call_once(|| drop(std::thread::spawn(write_forever)));

    let mut queue = QUEUE.lock();
    if queue.bytes.len() + line.len() > CAPACITY {
        queue.dropped += 1;
    } else {
        queue.bytes.extend_from_slice(line);
        FILLED.notify_one();
    }
}

/// Adapts `queue` to `io::Write`. The formatter must write each line in one call.
pub struct Writer;

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        queue(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_forever() {
    let mut batch = Vec::new();
    loop {
        let mut queue = QUEUE.lock();
        FILLED.wait_while(&mut queue, |queue| queue.bytes.is_empty());
        std::mem::swap(&mut queue.bytes, &mut batch);
        let dropped = std::mem::take(&mut queue.dropped);
        queue.writing = true;
        drop(queue);

        // Both formats write whole lines of UTF-8.
        let lines = std::str::from_utf8(&batch).unwrap_or_default();
        // With stderr closed there is nowhere to report that.
        let _ = io::stderr().write_all(scrub(lines).as_bytes());
        batch.clear();
        if dropped > 0 {
            tracing::warn!(
                dropped,
                "log lines were dropped because stderr was not read in time"
            );
        }
        QUEUE.lock().writing = false;
        WRITTEN.notify_all();
        std::thread::sleep(GATHER);
    }
}

/// Waits a bounded time for the lines logged so far to be written.
pub fn flush() {
    let pending = |queue: &mut Queue| queue.writing || !queue.bytes.is_empty();
    WRITTEN.wait_while_for(&mut QUEUE.lock(), pending, Duration::from_secs(1));
}
