//! Stand-alone endpoints as their users see them, on `shm` and on `ofi` over loopback.

mod isolated;
mod limits;
mod memory;
mod names;
mod processes;
mod slow;
mod strangers;
mod streams;

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, panic, thread};

use farside_transport::endpoint::{Endpoint, Stream};
use farside_transport::{Backend, Settings};
use rustix::event::{PollFd, PollFlags, Timespec};

/// Long enough for a busy machine, where something should happen.
const LONG: Duration = Duration::from_secs(20);
/// For where nothing should.
const SHORT: Duration = Duration::from_millis(30);

fn open(backend: Backend) -> Endpoint {
    try_open(backend).unwrap()
}

fn try_open(backend: Backend) -> farside_transport::Result<Endpoint> {
    if backend == Backend::Shm {
        return Endpoint::open(backend);
    }
    let mut settings = Settings::from_env().unwrap();
    if settings.provider.get_or_insert("tcp".into()).starts_with("tcp") {
        settings.device = Some("lo".into());
    }
    Endpoint::with_settings(&settings)
}

/// Both ends of a stream, each with an endpoint of its own.
fn stream_pair(backend: Backend) -> (Stream, Stream) {
    let listener = open(backend).listen().unwrap();
    let client = open(backend).connect(&listener.address()).wait().unwrap();
    (client, listener.accept().wait().unwrap())
}

fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn is_readable(descriptor: impl AsFd, within: Duration) -> bool {
    let limit = Timespec::try_from(within).unwrap();
    rustix::event::poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], Some(&limit)) == Ok(1)
}

#[track_caller]
fn assert_says(error: impl ToString, words: &str) {
    let text = error.to_string();
    assert!(text.contains(words), "{text:?} does not say {words:?}");
}

/// Fails a test that hangs.
fn within_a_minute(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || (test(), drop(running)));
    let limit = if env::var_os("TEST_LONG").is_some() { 30 * LONG } else { 3 * LONG };
    assert_eq!(ended.recv_timeout(limit), Err(mpsc::RecvTimeoutError::Disconnected));
    thread.join().map_err(panic::resume_unwind).ok();
}

/// Makes two tests of each function, `name::shm` and `name::ofi`.
macro_rules! on_each_backend {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn shm() {
                crate::within_a_minute(|| super::$name(farside_transport::Backend::Shm));
            }

            #[test]
            fn ofi() {
                crate::within_a_minute(|| super::$name(farside_transport::Backend::Ofi));
            }
        }
    )*};
}
use on_each_backend;

/// Says why a test leaves something out, or fails it in CI.
fn skip(reason: &str) {
    assert!(env::var("CI").as_deref() != Ok("true"), "CI may skip nothing: {reason}");
    eprintln!("skipping: {reason}");
}

fn libfabric_2() -> Option<PathBuf> {
    let prefix = env::var_os("TEST_CONDA_PREFIX");
    if prefix.is_none() {
        skip("TEST_CONDA_PREFIX names no prefix with libfabric 2");
    }
    Some(Path::new(&prefix?).join("lib/libfabric.so.1"))
}

/// `proof` in their output shows that `tests` were run.
fn assert_passes(tests: &mut Command, proof: &str) {
    let output = tests.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains(proof), "{text}");
}

/// Two versions of libfabric cannot share a process.
#[test]
fn all_holds_on_libfabric_2() {
    let Some(library) = libfabric_2() else { return };
    let mut tests = Command::new("timeout");
    tests.args(["600".as_ref(), env::current_exe().unwrap().as_os_str(), "::ofi".as_ref()]);
    assert_passes(tests.env("FARSIDE_LIBFABRIC", library), "::ofi ... ok");
}
