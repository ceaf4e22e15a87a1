//! Who gets in, to a transport and to an endpoint, on a machine that has only the test's sockets.
#![allow(unsafe_code)]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use farside_transport::bootstrap::Threads;
use farside_transport::endpoint::{Endpoint, Listener};
use farside_transport::ofi::{Ofi, OfiOptions};
use farside_transport::shm::Shm;
use farside_transport::{
    Backend, Direction, Identity, Job, Key, LocalSpan, Post, Posted, Settings, Ticket, Transport,
    conformance,
};
use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketType};
use rustix::process::Uid;

use crate::isolated::{ISOLATED, run_isolated};
use crate::{LONG, SHORT, assert_says, is_readable, libfabric_2, open, pattern};

#[test]
fn nobody_gets_in_unasked() {
    run_isolated("true", "strangers::on_", 4, &[]);
    if let Some(library) = libfabric_2() {
        run_isolated("true", "strangers::on_tcp", 2, &[("FARSIDE_LIBFABRIC", library.as_ref())]);
    }
}

fn assert_serves(listener: &Listener, backend: Backend) {
    let mut stream = open(backend).connect(&listener.address()).wait().unwrap();
    stream.write_all(b"x").unwrap();
    listener.accept().timeout(LONG).wait().unwrap().read_exact(&mut [0]).unwrap();
}

/// The `column` of the last row that has `text`, in one of the kernel's tables of sockets.
fn look_up(table: &str, text: &str, column: usize) -> String {
    let rows = fs::read_to_string(format!("/proc/net/{table}")).unwrap();
    let row = rows.lines().rfind(|row| row.contains(text)).unwrap();
    row.split_whitespace().nth(column).unwrap().into()
}

fn call_on_shm() -> OwnedFd {
    let name = SocketAddrUnix::new_abstract_name(&look_up("unix", "-links", 7).as_bytes()[1..]);
    let socket = net::socket(AddressFamily::UNIX, SocketType::SEQPACKET, None).unwrap();
    net::connect(&socket, &name.unwrap()).map(|()| socket).unwrap()
}

#[test]
#[ignore = "another test starts it"]
fn on_shm_stray_callers_are_dropped() {
    if env::var_os(ISOLATED).is_none() {
        return;
    }
    let listener = open(Backend::Shm).listen().unwrap();
    for len in [1, 8, 55, 56, 57, 5000] {
        let caller = call_on_shm();
        net::send(&caller, &pattern(1, len), SendFlags::NOSIGNAL).unwrap();
        assert!(is_readable(&caller, LONG));
        assert_eq!(rustix::io::read(&caller, &mut [0]), Ok(0));
    }
    let silent = Vec::from_iter((0..300).map(|_| call_on_shm()));
    assert_serves(&listener, Backend::Shm);
    assert!(silent.iter().filter(|it| !is_readable(it, Duration::ZERO)).count() <= 128);
}

#[test]
#[ignore = "another test starts it"]
fn on_shm_another_user_is_refused_even_with_the_address() {
    if env::var_os(ISOLATED).is_none() {
        return;
    }
    let endpoint = open(Backend::Shm);
    assert!(!is_readable(call_on_shm(), SHORT));
    let stranger = || {
        rustix::thread::set_thread_uid(Uid::from_raw(54321)).unwrap();
        assert!(is_readable(call_on_shm(), LONG), "the endpoint waits for a greeting");
        let refusal = open(Backend::Shm).peer(&endpoint.address()).wait().unwrap_err();
        assert_says(refusal, "another user's");
    };
    thread::scope(|scope| scope.spawn(stranger).join().unwrap());
}

#[test]
#[ignore = "another test starts it"]
fn on_tcp_stray_callers_do_not_stop_an_endpoint() {
    if env::var_os(ISOLATED).is_none() {
        return;
    }
    let listener = open(Backend::Ofi).listen().unwrap();
    let port = u16::from_str_radix(&look_up("tcp", " 0A ", 1)[9..], 16).unwrap();
    let call = |len| {
        let mut caller = TcpStream::connect(("127.0.0.1", port)).unwrap();
        // The provider may hang up first.
        let _ = caller.write(&pattern(len as u64, len));
        caller
    };
    let _callers = Vec::from_iter([0; 100].into_iter().chain(1..100).map(call));
    assert_serves(&listener, Backend::Ofi);
}

/// Has a process outside the job put `bytes` to a region of rank 0, or get them, with a key in which
/// `wrong_bits` are flipped. Returns the region's bytes afterwards.
fn intrude(provider: &str, direction: Direction, wrong_bits: u64, bytes: &mut [u8; 8]) -> [u8; 8] {
    let open = |identity: &Identity| {
        let mut settings = Settings::from_env().unwrap();
        settings.provider = Some(provider.into());
        Ok(Box::new(Ofi::open(identity, &OfiOptions::from(&settings))?) as Box<dyn Transport>)
    };
    let mut owner = conformance::connect(1, open).remove(0);
    let region = owner.allocate(8).unwrap();
    let mut key: [u64; 5] = bytemuck::cast(region.key());
    key[1] ^= wrong_bits;

    let mut stranger = open(&Identity::new(1, 2, 1)).unwrap();
    stranger.connect(&[(0, &owner.address())]).unwrap();
    let remote = stranger.import(0, bytemuck::cast::<_, Key>(key)).unwrap();
    let transfer = (LocalSpan::new(bytes.as_mut_ptr(), 8), &remote, 0);
    let (start, mut posted_at) = (Instant::now(), None::<Instant>);
    while posted_at.is_none_or(|it| it.elapsed() < SHORT) {
        assert!(start.elapsed() < LONG);
        if posted_at.is_none() {
            // SAFETY: `bytes` outlives the stranger.
            let posted = unsafe { direction.post(&mut *stranger, transfer, Post::new(Ticket(0))) };
            posted_at = (posted.unwrap() != Posted::QueueFull).then(Instant::now);
        }
        let _ = stranger.poll(&mut []);
        assert!(owner.poll(&mut []).expect("the job goes on").is_none());
    }
    // With the right key it must have arrived by now, however busy the machine is.
    for _ in 0..100 {
        assert!(owner.poll(&mut []).expect("the job goes on").is_none());
        let _ = stranger.poll(&mut []);
    }
    // SAFETY: the region has 8 bytes, and is changed only during a poll.
    unsafe { region.memory().base.cast::<[u8; 8]>().read() }
}

#[test]
#[ignore = "another test starts it"]
fn on_tcp_only_its_key_opens_a_region() {
    if env::var_os(ISOLATED).is_none() {
        return;
    }
    for provider in ["tcp", "tcp;ofi_rxm"] {
        for (wrong_bits, gets_in) in [(0, true), (1, false), (1 << 63, false)] {
            let is_written = intrude(provider, Direction::Put, wrong_bits, &mut [7; 8]) != [0; 8];
            let mut got = [7; 8];
            intrude(provider, Direction::Get, wrong_bits, &mut got);
            assert_eq!([is_written, got != [7; 8]], [gets_in; 2], "{provider}, {wrong_bits:#x}");
        }
    }
}

#[test]
fn every_bit_of_a_secret_varies() {
    let mut secrets = [Vec::new(), Vec::new()];
    for _ in 0..64 {
        let mut note = |kind: usize, identity: &Identity| {
            secrets[kind].push(identity.secret);
            Ok(Box::new(Shm::open(identity)?) as Box<dyn Transport>)
        };
        let launcher = Box::new(Threads::group(1).remove(0));
        Job::join_on(launcher, &Settings::default(), |identity| note(0, identity)).unwrap();
        Endpoint::over(|identity| note(1, identity)).unwrap();
    }
    for secrets in secrets {
        let bits = secrets.iter().fold((0, u64::MAX), |(any, all), it| (any | it, all & it));
        assert_eq!(bits, (u64::MAX, 0));
    }
}
