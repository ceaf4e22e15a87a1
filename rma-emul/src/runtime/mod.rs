//! One rank's life in its job: starting, waiting, and ending.

mod attend;
mod backoff;
mod brief;
mod critical;
mod deferral;
mod errand;
mod helper;
mod pulse;
mod thread;
mod trace;
mod wait;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicUsize};

pub use attend::Poller;
pub(crate) use attend::Polling;
pub(crate) use backoff::{Backoff, Pause};
pub use critical::Critical;
pub use errand::Errand;
use farside_transport::bootstrap::Bootstrap;
use farside_transport::{Job, Rank, Settings, console};
use helper::Helper;
use parking_lot::{Condvar, Mutex, MutexGuard};
pub(crate) use pulse::Heard;
use pulse::Pulse;
pub(crate) use thread::without_signals;

use crate::engine::Engine;
use crate::link::Link;
use crate::{Comm, Error, ErrorClass, Result};

/// This rank's place in its job. Clones share it, and any thread may use any of them.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// Notified, if there are sleepers, whenever the engine may have changed.
    changed: Condvar,
    /// Application threads that are polling. The helper reads it without the lock.
    pollers: AtomicUsize,
    /// Whether there are polling services, and whether there is an observer.
    attention: AtomicU8,
    /// The window that has a deferred lock, if any.
    deferring: AtomicPtr<crate::window::Window>,
    traced: AtomicBool,
    errands: AtomicUsize,
    launcher: Mutex<Box<dyn Bootstrap>>,
    rank: Rank,
    size: usize,
    backend: String,
    settings: Settings,
    /// This machine has more ranks than cores.
    crowded: bool,
}

// A panic under the lock has reached its own caller, and the other threads go on.
impl std::panic::RefUnwindSafe for Shared {}

struct State {
    /// Or why there is none any more.
    engine: Result<Engine>,
    /// The engine after its end, while windows or allocations may point into its memory.
    retired: Option<Engine>,
    helper: Option<Helper>,
    pulse: Option<Pulse>,
    /// Application threads that are asleep in a wait.
    sleepers: usize,
    /// Peers are using this rank, perhaps with no event to show for it. One sleeper, who has nothing
    /// else to do, should poll again, as that serves them sooner than the helper can.
    poller_wanted: bool,
    pace: brief::Pace,
}

impl State {
    #[inline]
    fn engine(&mut self) -> Result<&mut Engine> {
        self.engine.as_mut().map_err(|error| error.clone())
    }
}

impl Runtime {
    /// Collective: joins the job that the launcher started, or runs as its only rank
    /// (`MPI_Init`). A process does this once.
    pub fn from_env() -> Result<Self> {
        let settings = Settings::from_env()?;
        Self::new(Job::join(farside_transport::bootstrap::from_env()?, &settings)?)
    }

    /// Runs on `job`, with a helper thread that serves peers while this rank computes.
    pub fn new(job: Job) -> Result<Self> {
        let (neighbours, timeout) = (job.neighbours, job.settings.peer_timeout);
        let runtime = Self::without_helper(job);
        let mut state = runtime.0.lock();
        state.helper = Some(Helper::start(runtime.0.clone())?);
        if let Some(timeout) = timeout.filter(|timeout| !timeout.is_zero() && runtime.size() > 1) {
            state.pulse =
                Some(Pulse::start(runtime.0.clone(), state.engine()?, neighbours, timeout)?);
        }
        drop(state);
        Ok(runtime)
    }

    /// Runs on `job`, serving peers only from inside calls and never sleeping. This is for
    /// simulation, where a second thread would make runs differ.
    pub fn without_helper(job: Job) -> Self {
        let (rank, size) = (job.launcher.rank(), job.launcher.size());
        let backend = job.transport.name().to_owned();
        let mut engine = Engine::new(Link::new(job.transport, rank, size), rank);
        if job.settings.check == Some(farside_transport::Check::Trap) {
            engine.link.keep_to_messages();
        }
        if job.settings.synchronous_sends {
            engine.messages.withhold_credit();
        }
        Self(Arc::new(Shared {
            state: Mutex::new(State {
                pace: brief::Pace::default(),
                engine: Ok(engine),
                retired: None,
                helper: None,
                pulse: None,
                sleepers: 0,
                poller_wanted: false,
            }),
            changed: Condvar::new(),
            pollers: AtomicUsize::new(0),
            attention: AtomicU8::new(0),
            deferring: AtomicPtr::default(),
            traced: AtomicBool::new(false),
            errands: AtomicUsize::new(0),
            launcher: Mutex::new(job.launcher),
            rank,
            size,
            backend,
            settings: job.settings,
            crowded: job.crowded,
        }))
    }

    /// This process's rank in the job.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.0.rank
    }

    /// The number of ranks in the job.
    #[inline]
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The backend in use, for people to read.
    pub fn backend(&self) -> &str {
        &self.0.backend
    }

    /// The settings that the job was started with.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The kernel's numbers for the threads that the runtime was started with.
    pub fn own_threads(&self) -> Vec<i32> {
        let state = self.0.lock();
        let helper = state.helper.as_ref().and_then(|helper| helper.thread.id);
        helper.into_iter().chain(state.pulse.as_ref().and_then(|pulse| pulse.thread.id)).collect()
    }

    pub(crate) fn has_helper(&self) -> bool {
        self.0.lock().helper.is_some()
    }

    pub(crate) fn is_crowded(&self) -> bool {
        self.0.crowded
    }

    /// Collective: waits for all ranks, then leaves the job (`MPI_Finalize`). Later calls that
    /// communicate fail. Memory that was allocated and not freed lasts as long as the runtime.
    #[track_caller]
    pub fn finalize(&self) -> Result<()> {
        self.await_errands()?;
        if self.is_observed() {
            // The launcher's barrier would not say whom it waits for.
            let _call = self.calling("Job::leave");
            Comm::world(self).await_finalize()?;
            if self.is_traced() {
                self.end_trace()?;
            }
            self.with(|engine| engine.watch.set_observer(None))?;
        }
        self.wait(|engine| {
            (!engine.needs_polling() && engine.link.transport.is_drained()).then_some(())
        })?;
        // A rank that closed its connections early could take its last messages with it. Once the
        // first rank is past this barrier the others may see it go, which is no failure.
        self.0.launcher().barrier(&mut || drop(self.progress()))?;
        let pulse = self.0.lock().pulse.take();
        if let Some(pulse) = pulse {
            pulse.stop();
        }
        let helper = self.0.lock().helper.take();
        if let Some(helper) = helper {
            helper.stop();
        }
        let ended = Error::new(ErrorClass::Other, "this rank has left its job");
        let mut state = self.0.lock();
        self.0.fail(&mut state, ended);
        state.retired.take_if(|engine| !engine.lends_memory());
        drop(state);
        Ok(self.0.launcher().finish()?)
    }

    /// Ends the whole job at once with the exit status `code` (`MPI_Abort`).
    pub fn abort(&self, code: i32) -> ! {
        self.0.abort(code)
    }
}

impl Shared {
    fn launcher(&self) -> MutexGuard<'_, Box<dyn Bootstrap>> {
        self.launcher.lock()
    }

    /// Ends all communication because of `error`, which every later call returns.
    #[cold]
    fn fail(&self, state: &mut State, error: Error) -> Error {
        let Ok(mut engine) = std::mem::replace(&mut state.engine, Err(error.clone())) else {
            return error;
        };
        if engine.link.holds_buffers() {
            // Returning would hand back buffers that a NIC may still write.
            console::tell(&format!("farside: rank {}: {error}\n", self.rank));
            self.abort(1);
        }
        engine.watch.set_observer(None);
        let _ = engine.set_tracer(None);
        state.retired = Some(engine);
        self.wake_sleepers(state);
        error
    }

    fn abort(&self, code: i32) -> ! {
        console::flush_before_exit();
        // If another thread is talking to the launcher, the exit status tells it instead.
        if let Some(mut launcher) = self.launcher.try_lock() {
            launcher.abort(code);
        }
        exit_at_once(code)
    }
}

#[allow(unsafe_code)]
fn exit_at_once(code: i32) -> ! {
    // SAFETY: it ends the process, without exit handlers that other threads could trip over.
    unsafe { libc::_exit(code) }
}
