//! The libfabric backend, on each version of the library.
#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, mem, ptr, thread};

use farside_transport::mixed::Mixed;
use farside_transport::ofi::{Ofi, OfiOptions};
use farside_transport::shm::Shm;
use farside_transport::{
    AtomicOp, ErrorKind, Event, Identity, Interest, LocalSpan, Post, Posted, RemoteSpan, Result,
    Scalar, Sleep, Ticket, Transport, Urgency, conformance,
};

/// Set in the process that runs one test on one library.
const LIBRARY: &str = "TEST_LIBFABRIC";

/// Without atomics, as jobs open it, and with them.
const TCP: [&str; 2] = ["tcp", "tcp;ofi_rxm"];

fn library() -> PathBuf {
    env::var_os(LIBRARY).unwrap().into()
}

/// Runs the test `name` again for each library, since two versions cannot share a process.
fn on_each_library(name: &str, test: fn()) {
    if env::var_os(LIBRARY).is_some() {
        return test();
    }
    let conda = env::var_os("TEST_CONDA_PREFIX").map(|prefix| Path::new(&prefix).join("lib"));
    if conda.is_none() {
        assert!(env::var("CI").as_deref() != Ok("true"), "TEST_CONDA_PREFIX is not set");
        eprintln!("skipping libfabric 2: TEST_CONDA_PREFIX is not set");
    }
    for folder in [PathBuf::new()].into_iter().chain(conda) {
        let output = Command::new("timeout")
            .arg("120")
            .arg(env::current_exe().unwrap())
            .args(["--exact", &format!("ofi::{name}"), "--nocapture"])
            .env(LIBRARY, folder.join("libfabric.so.1"))
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(
            output.status.success() && text.contains("1 passed"),
            "{folder:?}: {}\n{text}",
            output.status
        );
    }
}

macro_rules! tests {
    ($($(#[$doc:meta])* fn $name:ident() $body:block)*) => {$(
        $(#[$doc])*
        #[test]
        fn $name() {
            on_each_library(stringify!($name), || $body);
        }
    )*};
}

fn open_in(
    library: PathBuf,
    provider: Option<&str>,
    identity: &Identity,
) -> Result<Box<dyn Transport>> {
    let mut options = OfiOptions::default();
    (options.library, options.provider) = (Some(library), provider.map(Into::into));
    options.atomics_optional = provider == Some("tcp");
    Ok(Box::new(Ofi::open(identity, &options)?))
}

fn opener(provider: &str) -> impl Fn(&Identity) -> Result<Box<dyn Transport>> {
    move |identity| open_in(library(), Some(provider), identity)
}

/// Has every rank greet every other before any polls. Within one process, the `shm` provider of
/// libfabric 2.6 crashes a rank that is written to by a peer that it greeted one way only.
fn introduced(mut ranks: Vec<Box<dyn Transport>>) -> Vec<Box<dyn Transport>> {
    let size = ranks.len();
    for rank in &mut ranks {
        (0..size).for_each(|peer| {
            assert_eq!(rank.send(peer, &[], Urgency::Quiet), Ok(Posted::QueueFull))
        });
    }
    ranks.iter_mut().for_each(|rank| assert!(rank.poll(&mut []).unwrap().is_none()));
    ranks
}

/// Two ranks that have exchanged a message, so that the provider has connected them.
fn acquainted_pair(provider: &str) -> [Box<dyn Transport>; 2] {
    let Ok([mut first, mut second]) = <[_; 2]>::try_from(conformance::connect(2, opener(provider)))
    else {
        unreachable!()
    };
    let (mut is_sent, mut is_received) = (false, false);
    while !(is_received && first.is_drained()) {
        is_sent = is_sent || first.send(1, &[], Urgency::Quiet) == Ok(Posted::Done);
        assert!(first.poll(&mut []).unwrap().is_none());
        is_received |= second.poll(&mut []).unwrap().is_some();
    }
    [first, second]
}

/// How an idle `transport` sleeps, once it has settled.
fn idle_sleep(transport: &mut dyn Transport) -> Sleep {
    let mut sleep = Sleep::default();
    for _ in 0..5 {
        thread::sleep(Duration::from_millis(15));
        sleep = Sleep::default();
        transport.arm(Interest::Urgent, &mut sleep).unwrap();
    }
    sleep
}

fn signal_handlers() -> Vec<usize> {
    let handler = |signal| {
        // SAFETY: zeros are a valid `sigaction`, and the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            action.sa_sigaction
        }
    };
    (1..32).map(handler).collect()
}

/// Builds `strict_fabric.c` over the library under test.
fn strict_library() -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance");
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libstrict_fabric.so");
    let status = Command::new("cc")
        .current_dir(folder)
        .args(["-shared", "-fPIC", "-Wall", "-Werror", "-Wl,--version-script=strict_fabric.map"])
        .args(["strict_fabric.c", "-o"])
        .arg(&built)
        .status();
    assert!(status.unwrap().success());
    built
}

/// Posts more long puts than `strict_fabric.c` pins at once.
fn puts_wait_for_room_to_pin(alone: &mut dyn Transport) {
    static BYTES: [u8; 20_000] = [7; _];
    let key = alone.allocate(BYTES.len()).unwrap().key();
    let remote = alone.import(0, key).unwrap();
    let from = [LocalSpan::new(BYTES.as_ptr(), BYTES.len())];
    let to = [RemoteSpan { offset: 0, len: BYTES.len() }];
    let (mut accepted, mut completed, mut was_held_up) = (0, 0, false);
    while completed < 5 {
        // SAFETY: the source is static.
        if unsafe { alone.put(&from, &remote, &to, Post::new(Ticket(0))) }.unwrap()
            == Posted::Pending
        {
            accepted += 1;
            continue;
        }
        was_held_up |= accepted - completed == 2;
        if let Some(Event::Completed { outcome, .. }) = alone.poll(&mut []).unwrap() {
            outcome.unwrap();
            completed += 1;
        }
    }
    assert!(was_held_up);
}

tests! {
    fn tcp_conforms() {
        for (provider, has_atomics) in TCP.into_iter().zip([false, true]) {
            let alone = opener(provider)(&Identity::new(0, 1, 0)).unwrap();
            assert_eq!(alone.supports_atomic(0, Scalar::U64, AtomicOp::Sum), has_atomics);
            conformance::check(|size| conformance::connect(size, opener(provider)));
            conformance::check_departure(|size| conformance::connect(size, opener(provider)));
            conformance::check_secret(opener(provider));
        }
    }

    /// Endpoints in one process share their mappings, so one cannot leave before the others.
    fn shm_conforms() {
        conformance::check(|size| introduced(conformance::connect(size, opener("shm"))));
        conformance::check_secret(opener("shm"));
    }

    fn mixed_conforms() {
        let open = |identity: &Identity| -> Result<Box<dyn Transport>> {
            let is_near = (0..identity.size).map(|peer| peer / 2 == identity.rank / 2).collect();
            Ok(Box::new(Mixed::new(Shm::open(identity)?, opener(TCP[1])(identity)?, is_near)))
        };
        conformance::check(|size| conformance::connect(size, open));
    }

    fn conforms_under_every_registration_rule() {
        let strict = strict_library();
        let open = |identity: &Identity| open_in(strict.clone(), Some("verbs"), identity);
        conformance::check(|size| conformance::connect(size, open));
        // It is dropped with its region still exposed.
        let mut alone = open(&Identity::new(0, 1, 0)).unwrap();
        puts_wait_for_room_to_pin(&mut *alone);

        // SAFETY: the test's other threads have ended.
        unsafe { env::set_var("FI_OFI_RXM_NUM_MSG_EPS", "4") };
        let error = open(&Identity::new(0, 1, 0)).err().unwrap();
        assert!(error.to_string().contains("FI_OFI_RXM_NUM_MSG_EPS=4"), "{error}");
    }

    fn a_forked_child_that_drops_its_endpoints_leaves_the_parents_connected() {
        for provider in TCP {
            let mut pair = acquainted_pair(provider);
            // SAFETY: the child only drops its copies, and glibc's allocator works after a fork.
            unsafe {
                let child = libc::fork();
                if child == 0 {
                    drop(pair);
                    libc::_exit(0);
                }
                let mut status = -1;
                assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
            }
            let ([first, second], start) = (&mut pair, Instant::now());
            assert_eq!(first.send(1, &[], Urgency::Quiet), Ok(Posted::Done));
            while second.poll(&mut []).unwrap().is_none() {
                assert!(first.poll(&mut []).unwrap().is_none());
                assert!(start.elapsed() < Duration::from_secs(10), "the message is lost");
            }
        }
    }

    fn the_default_listens_on_loopback_with_random_keys() {
        let mut transport = open_in(library(), None, &Identity::new(0, 1, 0)).unwrap();
        assert_eq!(transport.name(), "ofi (tcp;ofi_rxm)");
        let address = transport.address();
        assert_eq!(address[transport.name().len() + 4..][..4], [127, 0, 0, 1]);
        let keys = (0..64).map(|_| transport.allocate(1).unwrap().key().words()[0]);
        assert_eq!(keys.fold((0, u64::MAX), |(any, all), key| (any | key, all & key)), (u64::MAX, 0));
    }

    fn the_process_is_left_as_it_was() {
        let mut identity = Identity::new(0, 1, 0);
        identity.job = format!("farside-test{}", std::process::id());
        let files = || {
            let names = fs::read_dir("/dev/shm").unwrap().map(|file| file.unwrap().file_name());
            names.filter(|name| name.to_string_lossy().starts_with(&format!("{}-", identity.job))).count()
        };
        let handlers = signal_handlers();
        let transport = opener("shm")(&identity).unwrap();
        assert_eq!((signal_handlers(), files()), (handlers, 1));
        drop(transport);
        assert_eq!(files(), 0);
    }

    fn what_is_missing_is_named() {
        let identity = Identity::new(0, 2, 0);
        for (result, parts) in [
            (opener("warp")(&identity), ["`warp`", "shm, ", "tcp"]),
            (opener("udp")(&identity), ["`udp` is refused", "hang", "use `tcp`"]),
            (open_in("/nowhere/libfabric.so".into(), None, &identity), ["/nowhere", "install", "libfabric1"]),
        ] {
            let error = result.err().unwrap();
            assert_eq!(error.kind(), ErrorKind::Unavailable);
            assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
        }
        let [mut tcp, shm] = [" TCP ", "shm"].map(|provider| opener(provider)(&identity).unwrap());
        let own = tcp.address();
        for address in [&shm.address(), &own[..own.len() - 1], &[]] {
            assert_eq!(tcp.connect(&[(1, address)]).unwrap_err().kind(), ErrorKind::Invalid);
        }
    }

    fn an_idle_tcp_endpoint_sleeps_until_its_descriptor_fires() {
        for provider in TCP {
            let [mut first, mut second] = acquainted_pair(provider);
            let sleep = idle_sleep(&mut *second);
            assert!(sleep.limit() >= Some(Duration::from_millis(100)), "{sleep:?}");
            let mut watched = libc::pollfd { fd: sleep.descriptors()[0], events: libc::POLLIN, revents: 0 };
            // SAFETY: there is one `pollfd`.
            let mut readable_within = |millis| unsafe { libc::poll(&mut watched, 1, millis) } == 1;
            assert!(!readable_within(20));
            assert_eq!(first.send(1, &[], Urgency::Urgent), Ok(Posted::Done));
            assert!(readable_within(10_000));
        }
    }

    fn an_shm_endpoint_naps_longer_until_a_peer_uses_its_memory() {
        let [mut first, mut second] = acquainted_pair("shm");
        let remote = first.import(1, second.allocate(1).unwrap().key()).unwrap();
        let long = idle_sleep(&mut *second).limit().unwrap();
        assert!(long >= Duration::from_millis(2));
        let (from, to) = ([LocalSpan::new(b"x".as_ptr(), 1)], [RemoteSpan { offset: 0, len: 1 }]);
        // SAFETY: the source is static.
        assert_eq!(unsafe { first.put(&from, &remote, &to, Post::new(Ticket(0))) }, Ok(Posted::Done));
        assert!(second.poll(&mut []).unwrap().is_none());
        let mut sleep = Sleep::default();
        second.arm(Interest::Urgent, &mut sleep).unwrap();
        assert!(sleep.limit().unwrap() < long / 10, "{sleep:?}");
    }

    /// The peer ends with a put in flight, or before one is posted.
    fn a_dead_tcp_peer_is_an_error() {
        for (provider, is_in_flight) in TCP.into_iter().flat_map(|it| [(it, true), (it, false)]) {
            let [mut first, mut second] = acquainted_pair(provider);
            let remote = first.import(1, second.allocate(1).unwrap().key()).unwrap();
            let (from, to) = ([LocalSpan::new(b"x".as_ptr(), 1)], [RemoteSpan { offset: 0, len: 1 }]);
            let mut second = is_in_flight.then_some(second);
            let start = Instant::now();
            while !is_in_flight && start.elapsed() < Duration::from_millis(100) {
                assert!(first.poll(&mut []).unwrap().is_none());
            }
            let mut put_and_flush = || -> Result<()> {
                // SAFETY: the source is static.
                while unsafe { first.put(&from, &remote, &to, Post::new(Ticket(0))) }? == Posted::QueueFull {
                    first.poll(&mut [])?;
                    thread::sleep(Duration::from_millis(10));
                }
                assert_eq!(first.flush(1, Ticket(1))?, Posted::Pending);
                drop(second.take());
                loop {
                    if let Some(Event::Completed { outcome, .. }) = first.poll(&mut [])? {
                        return outcome;
                    }
                }
            };
            let error = put_and_flush().unwrap_err();
            assert!(error.kind() == ErrorKind::Failed && error.to_string().contains("rank 1"), "{error}");
            assert_eq!(first.send(1, &[], Urgency::Quiet), Err(error));
            assert!(first.is_drained());
        }
    }
}
