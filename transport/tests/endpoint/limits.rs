//! Endpoints that meet the system's limits, or whose transport panics.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs, iter};

use farside_transport::endpoint::{Doorbell, Endpoint};
use farside_transport::{
    Atomic, AtomicOp, Backend, Caps, Event, Interest, Key, LinkEvent, LocalSpan, Post, Posted,
    Rank, Region, Remote, RemoteSpan, Result, Scalar, Sleep, Ticket, Transport, Urgency,
};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::processes::{ROLE, playing};
use crate::{LONG, SHORT, assert_says, libfabric_2, open, try_open};

fn limit(resource: Resource, number: u64) {
    setrlimit(resource, Rlimit { current: Some(number), maximum: Some(number) }).unwrap();
}

/// Uses a stream and some memory between two endpoints under a limit, and says how that went.
#[test]
#[ignore = "another test starts it"]
fn limited() {
    let Ok(orders) = env::var(ROLE) else { return };
    let [backend, option, number] = Vec::from_iter(orders.split(' '))[..] else {
        panic!("{orders}")
    };
    let (backend, number) = (backend.parse().unwrap(), number.parse::<u64>().unwrap());
    let statm = fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = statm.split(' ').next().unwrap().parse().unwrap();
    match option {
        "n" => limit(Resource::Nofile, number),
        "f" => limit(Resource::Fsize, number << 10),
        _ => limit(Resource::As, pages * rustix::param::page_size() as u64 + (number << 20)),
    }
    let work = || -> io::Result<()> {
        let (server, client) = (try_open(backend)?, try_open(backend)?);
        client.set_patience(SHORT);
        let (listener, memory) = (server.listen()?, server.allocate(1 << 20)?);
        let mut stream = client.connect(&listener.address()).wait()?;
        stream.write_all(b"x")?;
        listener.accept().wait()?.read_exact(&mut [0])?;
        let remote = client.peer(&server.address()).wait()?.import(&memory.key()).wait()?;
        Ok(remote.put_notify(0, b"x", 0).wait()?)
    };
    println!("\n{}", work().map_or_else(|why| why.to_string(), |()| "it works".into()));
}

#[test]
fn an_endpoint_works_or_names_the_limit() {
    let on_shm = [("n", 3..=24, 1), ("f", 0..=6000, 400), ("v", 0..=24, 2)];
    let on_ofi = [("n", 3..=63, 15), ("v", 0..=600, 150)];
    let library = libfabric_2();
    let cases = iter::repeat("shm").zip(on_shm).chain(iter::repeat("ofi").zip(on_ofi));
    for (backend, (option, numbers, step)) in cases {
        let (least, most) = (*numbers.start(), *numbers.end());
        for number in numbers.step_by(step) {
            let mut limited = playing("limits::limited", format!("{backend} {option} {number}"));
            limited.envs(library.iter().map(|it| ("FARSIDE_LIBFABRIC", it)));
            let output = limited.env("MALLOC_ARENA_MAX", "1").output().unwrap();
            let text = String::from_utf8_lossy(&output.stdout);
            let names_it = text.contains("`ulimit -") && text.contains(&format!("-{option}`"));
            let is_right =
                if text.contains("it works") { number > least } else { names_it && number < most };
            assert!(is_right, "{backend} -{option} {number}: {output:?}");
        }
    }
}

#[test]
fn more_memory_than_the_machine_has_is_refused() {
    for backend in [Backend::Shm, Backend::Ofi] {
        assert_says(open(backend).allocate(1 << 50).unwrap_err(), "this machine has");
    }
}

/// Panics in most calls, and in `poll` once it is told to.
struct Brittle(Arc<AtomicBool>);

macro_rules! panicking {
    ($($($word:ident)+ ($($argument:ty),*) -> $result:ty;)*) => {$(
        $($word)+(&mut self, $(_: $argument),*) -> $result {
            panic!("it is brittle")
        }
    )*};
}

// SAFETY: it touches no memory.
unsafe impl Transport for Brittle {
    fn name(&self) -> &str {
        "brittle"
    }

    fn caps(&self, _: Rank) -> Caps {
        Caps::default()
    }

    fn supports_atomic(&self, _: Rank, _: Scalar, _: AtomicOp) -> bool {
        false
    }

    fn address(&self) -> Vec<u8> {
        Vec::new()
    }

    fn poll_links(&mut self) -> Result<Option<LinkEvent>> {
        Ok(None)
    }

    fn poll(&mut self, _: &mut [u8]) -> Result<Option<Event>> {
        assert!(!self.0.load(Relaxed), "it is brittle");
        Ok(None)
    }

    fn arm(&mut self, _: Interest, sleep: &mut Sleep) -> Result<()> {
        sleep.at_most(SHORT);
        Ok(())
    }

    panicking! {
        fn connect(&[(Rank, &[u8])]) -> Result<()>;
        fn allocate(usize) -> Result<Region>;
        unsafe fn register(LocalSpan) -> Result<Region>;
        fn release(Region) -> ();
        fn import(Rank, Key) -> Result<Remote>;
        unsafe fn put(&[LocalSpan], &Remote, &[RemoteSpan], Post) -> Result<Posted>;
        unsafe fn get(&[LocalSpan], &Remote, &[RemoteSpan], Post) -> Result<Posted>;
        unsafe fn atomic(&Remote, Atomic, Option<*mut u8>, Post) -> Result<Posted>;
        fn flush(Rank, Ticket) -> Result<Posted>;
        fn send(Rank, &[&[u8]], Urgency) -> Result<Posted>;
    }
}

#[test]
fn a_transport_that_panics_ends_every_wait() {
    crate::within_a_minute(|| {
        for is_on_the_helper in [true, false] {
            let breaks = Arc::new(AtomicBool::new(false));
            let endpoint = Endpoint::over(|_| Ok(Box::new(Brittle(breaks.clone())))).unwrap();
            let (listener, bell) = (endpoint.listen().unwrap(), Doorbell::new().unwrap());
            let mut waiting = listener.accept();
            assert!(waiting.try_wait(&bell).is_none());
            if is_on_the_helper {
                breaks.store(true, Relaxed);
            } else {
                assert_says(endpoint.allocate(8).unwrap_err(), "panicked: it is brittle");
            }
            assert!(crate::is_readable(&bell, LONG));
            assert_says(waiting.wait().unwrap_err(), "panicked: it is brittle");
        }
    });
}
