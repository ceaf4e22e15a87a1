//! Jobs whose ranks are threads, for this crate's tests.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::Duration;

use farside_transport::bootstrap::Threads;
use farside_transport::{Job, Settings};

use crate::Runtime;

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Runs `body` on each of `ranks` ranks over shared memory.
pub(crate) fn on_shm(ranks: usize, body: impl Fn(&Runtime) + Clone + Send + 'static) {
    on_backend(&Settings::default(), ranks, body);
}

/// Runs `body` on each of `ranks` ranks over the backend that `settings` choose.
pub(crate) fn on_backend(
    settings: &Settings,
    ranks: usize,
    body: impl Fn(&Runtime) + Clone + Send + 'static,
) {
    let starts = Threads::group(ranks).into_iter().map(|launcher| {
        let settings = settings.clone();
        move || Runtime::new(Job::join(Box::new(launcher), &settings).unwrap()).unwrap()
    });
    run(starts, body);
}

/// Fails as soon as one rank does, since the others may wait for it for ever.
fn run(
    starts: impl Iterator<Item = impl FnOnce() -> Runtime + Send + 'static>,
    body: impl Fn(&Runtime) + Clone + Send + 'static,
) {
    let (report, reports) = mpsc::channel();
    let ranks = starts.map(|start| {
        let (report, body) = (report.clone(), body.clone());
        std::thread::spawn(move || {
            report.send(catch_unwind(AssertUnwindSafe(|| {
                let runtime = start();
                body(&runtime);
                runtime.finalize().unwrap();
            })))
        })
    });
    for _ in 0..ranks.count() {
        if let Err(panic) = reports.recv_timeout(TIME_LIMIT).expect("a rank hangs") {
            std::panic::resume_unwind(panic);
        }
    }
}
