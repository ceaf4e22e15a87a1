//! The thread that serves peers while the application computes.
//!
//! While an application thread polls, the helper stands aside and only looks in now and then.
//! Otherwise it sleeps on the transport's descriptors. It is the only thread that does: an
//! application thread that tires of polling sleeps until the helper has moved something.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use farside_transport::{Error, Interest, Sleep};
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use smallvec::SmallVec;

use super::thread::OwnThread;
use super::{Shared, State};
use crate::Result;

/// The longest that a request waits after the application has stopped polling.
const STAND_ASIDE: Duration = Duration::from_millis(1);
/// With more ranks than cores, the looks of all their helpers add up.
const STAND_ASIDE_CROWDED: Duration = Duration::from_millis(4);
/// Between attempts to send to a congested peer, which nothing announces the end of.
const RETRY: std::ops::Range<Duration> = Duration::from_micros(20)..Duration::from_millis(2);

pub(super) struct Helper {
    pub(super) thread: OwnThread,
    bell: Arc<OwnedFd>,
    /// What the helper is asleep for, if it is asleep on the transport.
    watch: Option<Watch>,
}

#[derive(Clone, Copy)]
struct Watch {
    interest: Interest,
    retrying: bool,
}

impl Helper {
    pub(super) fn start(shared: Arc<Shared>) -> Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let bell = Arc::new(bell.map_err(|why| Error::os("make an event descriptor", why))?);
        let own_bell = bell.clone();
        let thread = OwnThread::start("farside", shared, move |shared| run(shared, &own_bell))?;
        Ok(Self { thread, bell, watch: None })
    }

    /// Waits for the thread, which ends once it finds no helper in the state.
    pub(super) fn stop(mut self) {
        self.ring();
        self.thread.join();
    }

    #[cold]
    fn ring(&mut self) {
        self.watch = None;
        // It fails only if the counter is full, and then the bell is ringing already.
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }
}

impl Shared {
    /// Wakes the helper if the engine now needs more than it is asleep for.
    #[inline]
    pub(super) fn rouse_helper(&self, state: &mut State) {
        if let (Some(helper), Ok(engine)) = (&mut state.helper, &state.engine)
            && let Some(watch) = helper.watch
            && (!watch.retrying && engine.needs_polling()
                || watch.interest == Interest::Urgent && engine.wants_quiet_messages())
        {
            helper.ring();
        }
    }

    /// An application thread is about to sleep, and depends on the helper to see every event.
    pub(super) fn hand_over_to_helper(&self, state: &mut State) {
        if let Some(helper) = &mut state.helper {
            // It must look again even if it watches everything, since work that this thread
            // started need not wake it.
            helper.ring();
        }
    }
}

fn run(shared: &Shared, bell: &OwnedFd) {
    ask_for_prompt_wakeups();
    let aside = if shared.crowded { STAND_ASIDE_CROWDED } else { STAND_ASIDE };
    let mut retry = RETRY.start;
    let (mut armed, mut has_traffic) = (false, false);
    loop {
        let mut sleep = Sleep::default();
        let polled = shared.pollers.load(Relaxed) > 0;
        if polled && !armed {
            sleep.at_most(aside);
        } else {
            let mut state = shared.lock();
            let Some(helper) = &mut state.helper else { return };
            helper.watch = None;
            let Ok(engine) = state.engine() else { return };
            if std::mem::take(&mut armed) {
                engine.link.transport.disarm();
            }
            if std::mem::take(&mut has_traffic) && state.sleepers > 0 && !shared.crowded {
                state.poller_wanted = true;
                shared.wake_sleepers(&state);
            }
            if polled {
                continue;
            }
            match shared.step(&mut state) {
                Ok(true) => {
                    retry = RETRY.start;
                    continue;
                }
                Ok(false) => {}
                Err(_) => return,
            }
            if state.sleepers == 0 && state.pace.is_brisk(Instant::now()) {
                sleep.at_most(aside);
            } else if let Err(error) = arm(&mut state, &mut sleep, &mut retry) {
                shared.fail(&mut state, error);
                return;
            } else {
                armed = true;
            }
        }
        has_traffic = doze(&sleep, bell);
    }
}

fn arm(state: &mut State, sleep: &mut Sleep, retry: &mut Duration) -> Result<()> {
    let sleepers = state.sleepers;
    let engine = state.engine()?;
    let everything = sleepers > 0 || engine.wants_quiet_messages();
    let interest = if everything { Interest::Everything } else { Interest::Urgent };
    let retrying = engine.needs_polling();
    engine.link.transport.arm(interest, sleep)?;
    if retrying {
        sleep.at_most(*retry);
        *retry = (*retry * 2).min(RETRY.end);
    }
    if let Some(helper) = &mut state.helper {
        helper.watch = Some(Watch { interest, retrying });
    }
    Ok(())
}

/// Returns whether the transport ended the sleep.
fn doze(sleep: &Sleep, bell: &OwnedFd) -> bool {
    // SAFETY: the descriptors live as long as the transport, which is dropped only after this
    // thread has been joined or has let go of the runtime.
    let watched = sleep.descriptors().iter().map(|&raw| unsafe { BorrowedFd::borrow_raw(raw) });
    let mut descriptors: SmallVec<[PollFd; 4]> = [bell.as_fd()]
        .into_iter()
        .chain(watched)
        .map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN))
        .collect();
    let limit = sleep.limit().and_then(|limit| limit.try_into().ok());
    // Waking early, for whatever reason, is harmless.
    let _ = poll(&mut descriptors, limit.as_ref());
    if !descriptors[0].revents().is_empty() {
        let _ = rustix::io::read(bell, &mut [0; 8]);
    }
    descriptors[1..].iter().any(|descriptor| !descriptor.revents().is_empty())
}

/// Since Linux 6.12 a thread with a short time slice preempts a computing one when it wakes.
/// Older kernels ignore the request.
fn ask_for_prompt_wakeups() {
    // SAFETY: an all-zero `sched_attr` is valid, and both calls use only that structure, whose
    // size they are told, for this thread.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let size = size_of_val(&attributes);
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
