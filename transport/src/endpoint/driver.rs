//! Who drives the engine: a thread that waits for something, or else the helper thread.
//!
//! The helper sleeps on the transport's descriptors. While others poll, it stands aside and only
//! looks in now and then, so that arrivals wake nobody. A thread that gives up polling calls it back.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::os::fd::BorrowedFd;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{mem, ptr};

use rustix::event::{PollFd, PollFlags, Timespec};

use super::engine::Engine;
use super::spin::{Habit, Spin};
use super::{Address, Doorbell, lock};
use crate::{Error, Result, Sleep, Transport};

/// How often the helper looks in while it stands aside.
const LOOK_IN: Duration = Duration::from_micros(500);

#[derive(Clone, Copy, Default, PartialEq)]
enum Helper {
    /// It will step the engine before it sleeps.
    #[default]
    Awake,
    Aside,
    /// Only a peer or a time that it knew of would wake it.
    Asleep,
}

struct State {
    engine: Engine,
    helper: Helper,
    /// Whether another thread has polled since the helper last did.
    was_polled: bool,
}

struct Shared {
    state: Mutex<State>,
    /// The threads that wait for the lock. Those that merely poll leave it to them.
    queued: AtomicUsize,
    /// Wakes the helper.
    bell: Doorbell,
}

/// Keeps an endpoint open.
pub(super) struct Driver {
    shared: Arc<Shared>,
    /// A simulated endpoint has none, and its waits never sleep.
    helper: OnceLock<JoinHandle<()>>,
    pub(super) address: Address,
    /// Of waits for a peer to answer, and for one to do something of its own accord.
    pub(super) answers: Habit,
    pub(super) arrivals: Habit,
}

/// The locked engine. What it puts off until [afterwards](Engine::afterwards) runs on unlocking.
pub(super) struct Guard<'a> {
    shared: &'a Shared,
    state: Option<MutexGuard<'a, State>>,
}

impl Guard<'_> {
    fn state(&mut self) -> &mut State {
        self.state.as_mut().expect("it is locked until it is dropped")
    }
}

impl Deref for Guard<'_> {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.state.as_ref().expect("it is locked until it is dropped").engine
    }
}

impl DerefMut for Guard<'_> {
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.state().engine
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        let state = self.state();
        let rings = state.engine.take_new_work() && state.helper == Helper::Asleep;
        if rings {
            state.helper = Helper::Awake;
        }
        let afterwards = mem::take(&mut state.engine.afterwards);
        self.state = None;
        if rings {
            self.shared.bell.waker.wake_by_ref();
        }
        for task in afterwards {
            // One waker's panic, which its hook has reported, must not strand every other waiter.
            let _ = panic::catch_unwind(AssertUnwindSafe(task));
        }
    }
}

impl Shared {
    fn lock(&self) -> Guard<'_> {
        let state = self.state.try_lock().unwrap_or_else(|_| {
            self.queued.fetch_add(1, Relaxed);
            let state = lock(&self.state);
            self.queued.fetch_sub(1, Relaxed);
            state
        });
        Guard { shared: self, state: Some(state) }
    }

    /// Drives the engine until it has closed.
    fn serve(&self) {
        let mut is_armed = false;
        loop {
            if self.queued.load(Relaxed) > 0 {
                thread::yield_now();
            }
            let (mut guard, mut sleep) = (self.lock(), Sleep::default());
            let State { engine, helper, was_polled } = guard.state();
            if mem::take(&mut is_armed) {
                engine.disarm();
            }
            *helper = Helper::Awake;
            let found_work = engine.step(true);
            if engine.has_closed() {
                return;
            } else if mem::take(was_polled) {
                sleep.at_most(LOOK_IN);
                *helper = Helper::Aside;
            } else if found_work {
                continue;
            } else {
                engine.arm(&mut sleep);
                (*helper, is_armed) = (Helper::Asleep, true);
            }
            engine.has_new_work = false;
            drop(guard);
            self.sleep(&sleep);
        }
    }

    fn sleep(&self, sleep: &Sleep) {
        if sleep.limit() == Some(Duration::ZERO) {
            return;
        }
        // SAFETY: the descriptors live as long as the transport, which `self` has.
        let borrow = |&raw| unsafe { BorrowedFd::borrow_raw(raw) };
        let mut watched = vec![PollFd::new(&self.bell, PollFlags::IN)];
        let others = sleep.descriptors().iter().map(borrow);
        watched.extend(others.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)));
        let limit = sleep.limit().and_then(|limit| Timespec::try_from(limit).ok());
        // Waking early, for whatever reason, is harmless.
        let _ = rustix::event::poll(&mut watched, limit.as_ref());
        if !watched[0].revents().is_empty() {
            self.bell.clear();
        }
    }
}

impl Driver {
    pub(super) fn new(mut transport: Box<dyn Transport>, secret: u64) -> Result<Arc<Self>> {
        // Nobody has the address yet, so this only asks whether there can be links.
        transport.poll_links()?;
        let (address, bell) = (Address::of(&*transport, secret), Doorbell::new()?);
        Ok(Arc::new_cyclic(|driver| {
            let engine = Engine::new(transport, driver.clone());
            let state = Mutex::new(State { engine, helper: Helper::Awake, was_polled: false });
            let shared = Arc::new(Shared { state, queued: AtomicUsize::new(0), bell });
            let (helper, answers, arrivals) = Default::default();
            Self { shared, helper, address, answers, arrivals }
        }))
    }

    pub(super) fn start_helper(&self) -> Result<()> {
        let shared = self.shared.clone();
        let helper = thread::Builder::new().name("farside-endpoint".into()).spawn(move || {
            // SAFETY: an all-zero set is valid, and the calls change only it and this thread's mask.
            unsafe {
                let mut signals = mem::zeroed();
                libc::sigfillset(&mut signals);
                libc::pthread_sigmask(libc::SIG_BLOCK, &signals, ptr::null_mut());
            }
            shared.serve();
        });
        let _ = self.helper.set(helper.map_err(|why| Error::os("start a thread", why))?);
        Ok(())
    }

    pub(super) fn lock(&self) -> Guard<'_> {
        self.shared.lock()
    }

    /// Steps the engine, unless another thread has it or wants it.
    fn poll(&self) {
        if self.shared.queued.load(Relaxed) == 0
            && let Ok(mut state) = self.shared.state.try_lock()
        {
            state.engine.step(false);
            (state.was_polled, state.engine.has_new_work) = (true, true);
            drop(Guard { shared: &self.shared, state: Some(state) });
        }
    }

    /// For a wait that has found nothing yet. Returns true if it should look again at once, and
    /// false if it should sleep. `needs_engine` says whether what it waits for passes through that.
    pub(super) fn spin(&self, spin: &mut Spin, habit: &Habit, needs_engine: bool) -> bool {
        let goes_on = self.helper.get().is_none() || spin.goes_on(habit);
        if goes_on && needs_engine {
            self.poll();
        }
        goes_on
    }

    /// For a thread or task that is about to sleep until the engine wakes it.
    pub(super) fn call_helper(&self) {
        let mut guard = self.lock();
        let state = guard.state();
        state.was_polled = false;
        if state.helper == Helper::Aside {
            (state.helper, state.engine.has_new_work) = (Helper::Asleep, true);
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.lock().close();
        self.call_helper();
        match self.helper.take() {
            None => self.shared.serve(),
            // A waker has dropped the last handle, and the helper goes on when that returns.
            Some(helper) if helper.thread().id() == thread::current().id() => {}
            Some(helper) => drop(helper.join()),
        }
    }
}
