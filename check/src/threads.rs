//! Whether a thread that is outside the library could still call it.

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use farside_rma::Runtime;

/// Zero if nothing is declared.
static DECLARED: AtomicUsize = AtomicUsize::new(0);

/// Which of a rank's threads may call the library while one is in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callers {
    /// No other.
    One,
    /// Any (`MPI_THREAD_MULTIPLE`).
    Any,
}

/// Promises that while `count` threads of this process wait in the library, no other will call it.
/// None withdraws the promise.
pub fn declare_threads(count: Option<NonZeroUsize>) {
    DECLARED.store(count.map_or(0, NonZeroUsize::get), SeqCst);
}

/// The threads of this process, at one instant.
pub(crate) fn count() -> Option<usize> {
    let status = fs::read("/proc/self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("Threads:"))?.trim().parse().ok()
}

/// Tells the program's threads from the library's.
pub(crate) struct Census {
    callers: Callers,
    /// The helper and the backend's threads, as directories of `/proc`.
    ours: Vec<PathBuf>,
}

impl Census {
    /// Called right after start-up. If the caller `was_alone` before, every other thread is the
    /// library's. If not, the program may have started any but the runtime's.
    pub(crate) fn new(runtime: &Runtime, callers: Callers, was_alone: bool) -> Self {
        let me = fs::read_link("/proc/thread-self").unwrap_or_default();
        let tasks = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        let mut ours: Vec<_> = tasks
            .map(|task| task.path())
            .filter(|task| task.file_name() != me.file_name())
            .collect();
        if !was_alone {
            let known = runtime.own_threads();
            ours.retain(|task| known.iter().any(|id| task.ends_with(id.to_string())));
        }
        Self { callers, ours }
    }

    /// Whether the thread level lets no other thread call MPI while one is in it.
    pub(crate) fn is_serial(&self) -> bool {
        self.callers == Callers::One
    }

    /// Whether `blocked` threads are all that there are, or all that were declared.
    pub(crate) fn accounts_for_all(&self, blocked: usize) -> bool {
        if blocked == DECLARED.load(SeqCst) {
            return true;
        }
        // In this order: a thread of ours that is there afterwards was in the count.
        count()
            .is_some_and(|all| all == blocked + self.ours.iter().filter(|it| it.exists()).count())
    }
}
