//! Providers that run short of descriptors or memory, which they take when a peer is first used.
//!
//! Mostly they do not say so. They try again for ever while a peer waits, or crash.

use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{Resource, getrlimit};

use super::Ofi;
use super::peer::Contact;
use super::traits::Traits;
use crate::system::map_zeros;
use crate::{Error, Result, limits};

/// Beside two for each peer, as both sides may dial at once.
const OWN_DESCRIPTORS: u64 = 32;
/// Twice what the pools of `tcp` take in libfabric 2.6.
const OWN_BYTES: usize = 48 << 20;
/// The C library sets so much aside for the heap of our helper thread.
const THREAD_BYTES: usize = 64 << 20;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// The program may be about to free what is lacking.
const PATIENCE: Duration = Duration::from_secs(1);
/// So many polls that find nothing share one look at the clock.
const POLLS_PER_LOOK: u32 = 1024;

pub(super) fn allow_descriptors(ranks: usize) {
    limits::allow_descriptors(OWN_DESCRIPTORS + 2 * ranks as u64);
}

/// Returns whether a provider that has run out can have some more.
pub(super) fn allow_more_descriptors() -> bool {
    limits::raise_descriptors(OWN_DESCRIPTORS)
}

/// Refuses to open a provider that would run short of memory in a job of `ranks`.
pub(super) fn check_room(traits: Traits, ranks: usize) -> Result<()> {
    let file = traits.file_bytes;
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < file as u64) {
        return Err(Error::os("make the provider's file", Errno::FBIG));
    }
    check_free(OWN_BYTES + if file == 0 { 0 } else { THREAD_BYTES + ranks * file })
}

fn check_free(bytes: usize) -> Result<()> {
    let lacks = |why: Error| Error::new(why.kind(), format_args!("libfabric has no room: {why}"));
    map_zeros(bytes).map(drop).map_err(lacks)
}

/// Since when something has been so without a break.
#[derive(Default)]
struct Spell(Option<(Instant, Instant)>);

impl Spell {
    /// It is so now. Returns true once for each [`PATIENCE`] that it has lasted.
    fn outlasts_patience(&mut self) -> bool {
        let now = Instant::now();
        let unbroken = self.0.filter(|&(_, last)| now - last < PATIENCE / 2);
        let since = unbroken.map_or(now, |(since, _)| since);
        let outlasts = now - since > PATIENCE;
        self.0 = Some((if outlasts { now } else { since }, now));
        outlasts
    }
}

/// The signs of a shortage.
#[derive(Default)]
pub(super) struct Signs {
    idle_polls: u32,
    looked_at: Option<Instant>,
    cannot_accept: Spell,
    refuses_posts: Spell,
}

impl Ofi {
    /// The provider has refused a post, though it holds none for that peer.
    pub(super) fn note_idle_refusal(&mut self) -> Result<()> {
        if self.signs.refuses_posts.outlasts_patience() { check_free(OWN_BYTES) } else { Ok(()) }
    }

    /// A poll has found nothing.
    #[inline]
    pub(super) fn note_idle_poll(&mut self) -> Result<()> {
        self.signs.idle_polls = self.signs.idle_polls.wrapping_add(1);
        let is_due = self.signs.idle_polls.is_multiple_of(POLLS_PER_LOOK);
        if is_due { self.look_for_callers() } else { Ok(()) }
    }

    /// Fails if a rank of the job may be calling, and cannot be accepted.
    pub(super) fn look_for_callers(&mut self) -> Result<()> {
        let is_recent = |time: Instant| time.elapsed() < LOOK_EVERY;
        let Traits { has_sockets, file_bytes, .. } = self.endpoint.traits;
        if !has_sockets && file_bytes == 0 || self.signs.looked_at.is_some_and(is_recent) {
            return Ok(());
        }
        self.signs.looked_at = Some(Instant::now());
        let may_call = |rank: usize| {
            rank != self.rank && matches!(self.peers[rank].contact, Contact::NeverMade)
        };
        let fails = is_out_of_descriptors()
            // A provider that must open its caller's file shows no sign of one.
            && (!has_sockets || has_callers(&self.endpoint_name))
            && !allow_more_descriptors()
            // Whoever dials a stand-alone endpoint gives up in time.
            && self.links.is_none()
            && (0..self.peers.len()).any(may_call)
            && self.signs.cannot_accept.outlasts_patience();
        if fails { Err(Error::os("accept a connection", Errno::MFILE)) } else { Ok(()) }
    }
}

/// It never takes the number of a standard stream, which the program may be about to reopen.
fn is_out_of_descriptors() -> bool {
    fcntl_dupfd_cloexec(std::io::stderr(), 3).err() == Some(Errno::MFILE)
}

/// Whether connections wait at this process's socket that listens at `address`. libfabric does not
/// say which that is.
#[cold]
fn has_callers(address: &[u8]) -> bool {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or_default();
    (0..limit as RawFd).any(|socket| {
        let (mut name, mut listens) = ([0u8; size_of::<libc::sockaddr_storage>()], 0i32);
        let mut lens = [name.len(), size_of_val(&listens)].map(|len| len as libc::socklen_t);
        let mut readable = libc::pollfd { fd: socket, events: libc::POLLIN, revents: 0 };
        let (level, option) = (libc::SOL_SOCKET, libc::SO_ACCEPTCONN);
        // SAFETY: the calls change no descriptor, and each buffer is as long as they are told.
        unsafe {
            libc::getsockname(socket, name.as_mut_ptr().cast(), &mut lens[0]) == 0
                && name.starts_with(address)
                && libc::getsockopt(socket, level, option, (&raw mut listens).cast(), &mut lens[1])
                    == 0
                && listens != 0
                && libc::poll(&mut readable, 1, 0) == 1
        }
    })
}
