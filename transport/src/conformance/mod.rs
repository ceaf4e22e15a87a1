//! One suite that holds any backend to the promises of [`Transport`].
//!
//! Except in [`check_job`], ranks are threads of this process, and a function panics at the first
//! broken promise, after every rank has stopped. No wait is unlimited.
//!
//! ```no_run
//! use farside_transport::{conformance, shm::Shm};
//!
//! conformance::check(|size| conformance::connect(size, |rank| Ok(Box::new(Shm::open(rank)?))));
//! ```
#![allow(unsafe_code)]

mod atomics;
mod buffer;
mod member;
mod messages;
mod regions;
mod team;
mod transfers;
mod window;

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use self::member::Member;
use self::team::{Launched, Threads};
use crate::{Error, ErrorKind, Identity, Job, Posted, Result, Transport, Urgency};

const SECRET: u64 = 0x5ec2_e70f_7e57_0001;

type Check = (&'static str, fn(&mut Member));

const CHECKS: &[Check] = &[
    ("capabilities", regions::capabilities),
    ("allocation", regions::allocation),
    ("flush", transfers::flush),
    ("placement", transfers::placement),
    ("sizes and alignments", transfers::sizes_and_alignments),
    ("scatter and gather", transfers::scatter_and_gather),
    ("many in flight", transfers::many_in_flight),
    ("offload", transfers::offload),
    ("unusual memory", regions::unusual_memory),
    ("release", regions::release),
    ("reused addresses", regions::reused_addresses),
    ("refusals", regions::refusals),
    ("every atomic", atomics::every_operation),
    ("contended atomics", atomics::contention),
    ("message order", messages::order),
    ("back-pressure", messages::back_pressure),
    ("fairness", messages::fairness),
    ("waking", messages::waking),
];

/// Checks the transports that `job` gives: as many as it is asked for, by rank, all connected.
pub fn check(job: impl FnOnce(usize) -> Vec<Box<dyn Transport>>) {
    Threads::run(job(3), CHECKS);
}

/// Collective: the checks of [`check`], on a job of two or more processes. They cannot look into
/// each other's memory, so they read it with gets, and owners check what they can themselves.
///
/// After an error the job is of no more use, and other ranks may be waiting for this one.
pub fn check_job(job: &mut Job) -> Result<()> {
    let rank = job.launcher.rank();
    if job.launcher.size() < 2 {
        return Err(Error::new(
            ErrorKind::Invalid,
            "the conformance suite needs two ranks or more",
        ));
    }
    let team = Launched::new(&mut *job.launcher);
    Member::new(&team, rank, &mut *job.transport).run(CHECKS).map_err(|failure| {
        let name = job.transport.name();
        Error::new(ErrorKind::Failed, format_args!("{name} fails the check {failure}"))
    })
}

/// Checks that a rank whose transport [is drained](Transport::is_drained) can drop it without a
/// peer missing a message. `job` is as for [`check`].
pub fn check_departure(job: impl FnOnce(usize) -> Vec<Box<dyn Transport>>) {
    Threads::run(job(2), &[("departure", messages::departure)]);
}

/// Checks that a transport with the wrong secret gets no message through. `open` is as for
/// [`connect`].
pub fn check_secret(open: impl Fn(&Identity) -> Result<Box<dyn Transport>>) {
    let mut stranger = open(&Identity::new(1, 2, !SECRET)).unwrap();
    let ranks = open_all(2, open);
    let (address, (report, sent)) = (ranks[0].address(), mpsc::channel());
    // It is not waited for, as a backend may well keep a stranger waiting in `connect`.
    thread::spawn(move || {
        let mut inbox = vec![0; crate::Caps::MAX_MESSAGE];
        if stranger.connect(&[(0, &address)]).is_ok() {
            let mut is_sent = false;
            for _ in 0..1000 {
                is_sent =
                    is_sent || stranger.send(0, &[b"forged"], Urgency::Urgent) == Ok(Posted::Done);
                if stranger.poll(&mut inbox).is_err() || is_sent && stranger.is_drained() {
                    break;
                }
                thread::sleep(Duration::from_millis(1));
            }
        }
        // It stays open until the others have ended.
        let _ = report.send(stranger);
    });
    Threads::run(connect_all(ranks), &[("secret", messages::only_from_the_job)]);
    drop(sent);
}

/// A job of `size` connected ranks, each made by `open`.
pub fn connect(
    size: usize,
    open: impl Fn(&Identity) -> Result<Box<dyn Transport>>,
) -> Vec<Box<dyn Transport>> {
    connect_all(open_all(size, open))
}

fn open_all(
    size: usize,
    open: impl Fn(&Identity) -> Result<Box<dyn Transport>>,
) -> Vec<Box<dyn Transport>> {
    (0..size).map(|rank| open(&Identity::new(rank, size, SECRET)).unwrap()).collect()
}

fn connect_all(mut ranks: Vec<Box<dyn Transport>>) -> Vec<Box<dyn Transport>> {
    let addresses: Vec<_> = ranks.iter().map(|rank| rank.address()).collect();
    let peers: Vec<_> = addresses.iter().map(Vec::as_slice).enumerate().collect();
    thread::scope(|scope| {
        for rank in &mut ranks {
            scope.spawn(|| rank.connect(&peers).unwrap());
        }
    });
    ranks
}
