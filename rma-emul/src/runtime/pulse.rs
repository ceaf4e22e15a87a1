//! Ending the job when a rank can no longer be heard.
//!
//! A rank that only waits sends nothing, so no network would tell it of a cut link. The ranks
//! therefore form a ring, in which a thread of each sends beats to the next and listens for those of
//! the one before. Any cut that parts the job parts the ring. The news of a loss goes round it too,
//! as the launcher may be cut off as well, or may leave the other ranks waiting.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use farside_transport::{Caps, Rank, console};
use parking_lot::{Condvar, MutexGuard};

use super::thread::OwnThread;
use super::{Shared, State};
use crate::Result;
use crate::engine::{Engine, kind};

/// The exit status of a job that has lost a rank.
const LOST: i32 = 68;
/// Silence is counted in the listener's own beats, so time in which the whole job was suspended
/// does not count.
const BEATS_PER_TIMEOUT: u32 = 10;
/// The most events that this thread handles in search of a beat.
const STEPS_PER_BEAT: u32 = 256;
/// How long the news of a loss may take to leave this rank.
const NEWS_PATIENCE: Duration = Duration::from_millis(100);
/// How long the launcher, which may be out of reach, has to take this rank's last words.
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(2);

/// The engine's part: what has come from the rank before this one.
#[derive(Default)]
pub(crate) struct Heard {
    /// The name of the sender's machine, if there was a beat since the last look.
    beat: Option<String>,
    /// What another rank has said of a loss.
    news: Option<String>,
    /// Wakes the thread before its next beat.
    alarm: Arc<Condvar>,
}

impl Heard {
    #[cold]
    pub(crate) fn on_beat(&mut self, host: &[u8]) -> Result<()> {
        self.beat = Some(String::from_utf8_lossy(host).into_owned());
        Ok(())
    }

    #[cold]
    pub(crate) fn on_news(&mut self, news: &[u8]) -> Result<()> {
        self.news = Some(String::from_utf8_lossy(news).into_owned());
        self.alarm.notify_one();
        Ok(())
    }
}

/// The thread, which runs for as long as the state holds this.
pub(super) struct Pulse {
    pub(super) thread: OwnThread,
    alarm: Arc<Condvar>,
}

impl Pulse {
    /// Starts listening to the first rank of `neighbours`, and beating for the second.
    pub(super) fn start(
        shared: Arc<Shared>,
        engine: &mut Engine,
        (before, next): (Rank, Rank),
        timeout: Duration,
    ) -> Result<Self> {
        // Beats to `next` wait behind our puts, and those from `before` behind what we get.
        engine.link.keep_responsive(next);
        engine.link.keep_responsive(before);
        let alarm = engine.heard.alarm.clone();
        let watch = Watch { shared: shared.clone(), alarm: alarm.clone(), before, next, timeout };
        Ok(Self {
            thread: OwnThread::start("farside-pulse", shared, move |_| watch.keep())?,
            alarm,
        })
    }

    /// Waits for the thread, after this has been taken from the state.
    pub(super) fn stop(self) {
        self.alarm.notify_one();
        self.thread.join();
    }
}

struct Watch {
    shared: Arc<Shared>,
    alarm: Arc<Condvar>,
    before: Rank,
    next: Rank,
    timeout: Duration,
}

impl Watch {
    fn keep(&self) {
        let own_host = rustix::system::uname().nodename().to_bytes().to_vec();
        let (mut host, mut missed) = (None, 0);
        let mut state = self.shared.lock();
        // The connection is made now, and not while the program may be reopening a standard stream.
        self.send(&mut state, kind::BEAT, &own_host);
        let news = loop {
            if state.pulse.is_none() {
                return;
            }
            if let Some(news) = state.engine().ok().and_then(|engine| engine.heard.news.take()) {
                break news;
            }
            if !self.alarm.wait_for(&mut state, self.timeout / BEATS_PER_TIMEOUT).timed_out() {
                continue;
            }
            match self.take_beat(&mut state) {
                None => missed += 1,
                beat => (host, missed) = (beat, 0),
            }
            if missed == BEATS_PER_TIMEOUT {
                break self.describe_loss(&state, host);
            }
            self.send(&mut state, kind::BEAT, &own_host);
        };
        self.end_job(state, &news);
    }

    /// The helper leaves the polling to a thread of the program's, which a signal handler may hold up.
    fn take_beat(&self, state: &mut State) -> Option<String> {
        for _ in 0..STEPS_PER_BEAT {
            if state.engine().ok()?.heard.beat.is_some() || self.shared.step(state) != Ok(true) {
                break;
            }
        }
        state.engine().ok()?.heard.beat.take()
    }

    fn send(&self, state: &mut State, kind: u8, text: &[u8]) {
        if let Ok(engine) = state.engine() {
            engine.link.send_first(self.next, [&[kind], text].concat());
            self.shared.hand_over_to_helper(state);
        }
    }

    fn describe_loss(&self, state: &State, host: Option<String>) -> String {
        let (rank, before, seconds) = (self.shared.rank, self.before, self.timeout.as_secs_f64());
        let host = host.map(|host| format!(" on {host}")).unwrap_or_default();
        match &state.engine {
            Ok(_) => format!(
                "rank {rank} has heard nothing from rank {before}{host} for {seconds} s: that rank \
                 is stopped, or its machine or a link on the way is down. FARSIDE_PEER_TIMEOUT \
                 sets this limit, and `off` lifts it"
            ),
            Err(error) => format!("rank {rank} can no longer communicate: {error}"),
        }
    }

    fn end_job(&self, mut state: MutexGuard<'_, State>, news: &str) -> ! {
        let _ = thread::Builder::new().spawn(|| {
            thread::sleep(LAUNCHER_PATIENCE);
            super::exit_at_once(LOST)
        });
        self.send(
            &mut state,
            kind::LOSS,
            &news.as_bytes()[..news.len().min(Caps::MIN_MESSAGE - 1)],
        );
        drop(state);
        console::tell(&format!("farside: {news}\n"));
        let is_sending = |engine: &Engine| {
            engine.link.is_congested(self.next) || !engine.link.transport.is_drained()
        };
        for _ in 0..NEWS_PATIENCE.as_millis() {
            if self.shared.lock().engine.as_ref().is_ok_and(is_sending) {
                thread::sleep(Duration::from_millis(1));
            }
        }
        self.shared.abort(LOST)
    }
}
