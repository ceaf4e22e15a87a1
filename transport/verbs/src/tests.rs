//! Tests on a device. `scripts/test-guest` runs them on Soft-RoCE, and `cargo test -p farside-verbs --
//! --ignored` on this machine's own.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use farside_transport::{
    Atomic, AtomicOp, Caps, Error, ErrorKind, Event, Identity, LocalSpan, Post, Posted, Region,
    Remote, RemoteSpan, Result, Scalar, Settings, Ticket, Transport, Urgency, conformance, memory,
};
use memmap2::{MmapMut, MmapOptions};

use crate::connection::Card;
use crate::endpoint::Verbs;
use crate::messages::RECEIVES;
use crate::staging::MOST_COPIED;

const PATIENCE: Duration = Duration::from_secs(30);
const POST: Ticket = Ticket(7);
/// Too long to be copied.
const LONG: usize = MOST_COPIED + 4096;

/// An endpoint that peers flush as they would a real adapter, with at most `inline` bytes inline.
fn like_hardware(identity: &Identity, inline: usize) -> Result<Verbs> {
    let mut verbs = Verbs::unconnected(identity, &Settings::from_env()?)?;
    verbs.card.set(Card::STORES_FIRST, false);
    verbs.capacity.inline = inline;
    verbs.connect_to_self().map(|()| verbs)
}

fn boxed(identity: &Identity) -> Result<Box<dyn Transport>> {
    crate::open(identity, &Settings::from_env()?)
}

fn span(bytes: &[u8]) -> LocalSpan {
    LocalSpan::new(bytes.as_ptr(), bytes.len())
}

fn contents(span: LocalSpan) -> Vec<u8> {
    let mut bytes = vec![0; span.len];
    // SAFETY: tests keep their memory until they end.
    unsafe { memory::copy(bytes.as_mut_ptr(), span.base, span.len) };
    bytes
}

/// Rank 0, which works on a region of rank 1.
struct Pair {
    origin: Verbs,
    /// It polls only while it is here.
    target: Option<Verbs>,
    region: Option<Region>,
    memory: LocalSpan,
    remote: Remote,
}

impl Pair {
    /// The target has yet to be told the origin's address.
    fn half_introduced() -> Self {
        let open =
            |rank| like_hardware(&Identity::new(rank, 2, 0x5ec2_e7ab_cdef_0123), 96).unwrap();
        let (mut origin, mut target) = (open(0), open(1));
        origin.connect(&[(1, &target.address())]).unwrap();
        let region = target.allocate(LONG).unwrap();
        let (memory, remote) = (region.memory(), origin.import(1, region.key()).unwrap());
        Self { origin, target: Some(target), region: Some(region), memory, remote }
    }

    fn introduce(&mut self) {
        let address = self.origin.address();
        self.target().connect(&[(0, &address)]).unwrap();
    }

    fn connected() -> Self {
        let mut pair = Self::half_introduced();
        pair.introduce();
        pair.put(span(&[0])).unwrap();
        pair
    }

    fn target(&mut self) -> &mut Verbs {
        self.target.as_mut().unwrap()
    }

    /// Posts until that is accepted, and waits for local completion.
    fn complete(&mut self, post: impl Fn(&mut Verbs, &Remote) -> Result<Posted>) -> Result<()> {
        let (start, mut posted) = (Instant::now(), Posted::QueueFull);
        while start.elapsed() < PATIENCE {
            if posted == Posted::QueueFull {
                posted = post(&mut self.origin, &self.remote)?;
            }
            if posted == Posted::Done {
                return Ok(());
            }
            if let Some(target) = &mut self.target {
                assert!(target.poll(&mut []).unwrap().is_none());
            }
            match self.origin.poll(&mut [])? {
                Some(Event::Completed { outcome, .. }) => return outcome,
                _ => std::thread::sleep(Duration::from_micros(200)),
            }
        }
        panic!("an operation has not ended");
    }

    fn flush(&mut self) -> Result<()> {
        self.complete(|origin, _| origin.flush(1, POST))
    }

    /// Puts to the start of the region, and flushes.
    fn put(&mut self, from: LocalSpan) -> Result<()> {
        let to = [RemoteSpan { offset: 0, len: from.len }];
        // SAFETY: the caller keeps the memory, and this waits.
        self.complete(|origin, remote| unsafe {
            origin.put(&[from], remote, &to, Post::new(POST))
        })?;
        self.flush()
    }

    fn get(&mut self, to: &mut [u8]) -> Result<()> {
        let from = [RemoteSpan { offset: 0, len: to.len() }];
        let to = [LocalSpan { base: to.as_mut_ptr(), len: to.len() }];
        // SAFETY: the caller keeps the memory, and this waits.
        self.complete(|origin, remote| unsafe { origin.get(&to, remote, &from, Post::new(POST)) })
    }

    /// Posts a put of `word` to the word `index`, and says that more follows.
    fn hold_word(&mut self, index: usize, word: u64) {
        let (to, mut post) = ([RemoteSpan { offset: 8 * index, len: 8 }], Post::new(POST));
        post.more = true;
        // SAFETY: a short put is locally complete at once.
        let posted =
            unsafe { self.origin.put(&[span(&word.to_ne_bytes())], &self.remote, &to, post) };
        assert_eq!(posted, Ok(Posted::Done));
    }

    fn try_put_word(&mut self, offset: usize, word: u64) -> bool {
        // SAFETY: the word outlives the call.
        unsafe { self.origin.try_put(span(&word.to_ne_bytes()), &self.remote, offset) }
    }

    fn requests(&self) -> u32 {
        self.origin.connections[1].as_ref().unwrap().one_sided.started
    }

    fn holds(&self, bytes: &[u8]) -> bool {
        contents(LocalSpan { len: bytes.len(), ..self.memory }) == bytes
    }
}

#[track_caller]
fn assert_fails(outcome: Result<impl Sized>, kind: ErrorKind, text: &str) {
    let error: Error = outcome.err().expect("it fails");
    assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
}

#[test]
#[ignore = "needs an RDMA device"]
fn conforms_with_the_flush_of_real_adapters_and_nothing_inline() {
    let open = |identity: &Identity| Ok(Box::new(like_hardware(identity, 0)?) as _);
    conformance::check(|size| conformance::connect(size, open));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_drained_rank_may_leave_and_a_stranger_is_not_heard() {
    conformance::check_departure(|size| conformance::connect(size, boxed));
    conformance::check_secret(boxed);
}

#[test]
#[ignore = "needs an RDMA device"]
fn ranks_connect_on_first_use_even_if_greetings_are_lost() {
    let mut pair = Pair::half_introduced();
    assert_eq!(pair.origin.flush(1, POST), Ok(Posted::Done));
    assert!(pair.origin.connections[1].is_none() && pair.origin.calls.is_empty());
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(100) {
        assert_eq!(pair.origin.send(1, &[], Urgency::Quiet), Ok(Posted::QueueFull));
        assert!(pair.target().poll(&mut []).unwrap().is_none());
    }
    pair.introduce();
    pair.put(span(b"at last")).unwrap();
    assert!(pair.holds(b"at last"));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_silent_peer_is_given_time_to_pin_its_memory_but_not_for_ever() {
    let mut pair = Pair::half_introduced();
    let mut send_after = |waited| {
        assert_eq!(pair.origin.send(1, &[], Urgency::Quiet), Ok(Posted::QueueFull));
        pair.origin.calls.get_mut(&1).unwrap().waited = waited;
        std::thread::sleep(pair.origin.redial_in().unwrap());
        pair.origin.send(1, &[], Urgency::Quiet)
    };
    let a_little_late = crate::dial::PATIENCE + Duration::from_millis(500);
    assert_eq!(send_after(a_little_late), Ok(Posted::QueueFull));
    assert_fails(send_after(Duration::from_secs(24 * 3600)), ErrorKind::Failed, "has not answered");
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_burst_asks_for_few_completions_and_its_flush_is_one_read() {
    let mut pair = Pair::connected();
    let before = pair.requests();
    assert!(!pair.try_put_word(LONG - 7, 0) && !pair.try_put_word(usize::MAX - 3, 0));
    assert!((0..100).all(|index| pair.try_put_word(8 * index, index as u64)));
    assert_eq!(pair.origin.queues.expected, 3);
    let start = Instant::now();
    while !pair.origin.try_flush(1, 100) {
        assert!(start.elapsed() < PATIENCE);
    }
    assert!(pair.holds(bytemuck::cast_slice(&(0..100).collect::<Vec<u64>>())));
    assert_eq!(pair.origin.flush(1, POST), Ok(Posted::Done));
    assert_eq!(pair.requests() - before, 101);
}

#[test]
#[ignore = "needs an RDMA device"]
fn held_puts_keep_their_data_and_leave_with_the_next_call() {
    let mut pair = Pair::connected();
    (0..3).for_each(|index| pair.hold_word(index, 5 + index as u64));
    std::thread::sleep(Duration::from_millis(20));
    assert!(pair.holds(&[0; 24]) && !pair.origin.is_drained());
    assert!(pair.origin.poll(&mut []).unwrap().is_none());
    let start = Instant::now();
    while !pair.holds(bytemuck::cast_slice(&[5u64, 6, 7])) {
        assert!(start.elapsed() < PATIENCE);
    }
}

#[test]
#[ignore = "needs an RDMA device"]
fn messages_that_nobody_takes_hold_up_no_put() {
    let mut pair = Pair::connected();
    let mut target = pair.target.take().unwrap();
    let send = |origin: &mut Verbs, _: &Remote| origin.send(1, &[b"unread"], Urgency::Quiet);
    (0..RECEIVES + 8).for_each(|_| pair.complete(send).unwrap());
    pair.put(span(b"passes")).unwrap();
    assert!(pair.holds(b"passes") && !pair.origin.is_drained());
    let (start, mut taken) = (Instant::now(), 0);
    while taken < RECEIVES + 8 {
        taken += target.poll(&mut [0; Caps::MIN_MESSAGE]).unwrap().iter().count();
        assert!(start.elapsed() < PATIENCE);
    }
}

#[test]
#[ignore = "needs an RDMA device"]
fn new_pages_at_an_old_address_are_the_ones_that_are_used() {
    let mut pair = Pair::connected();
    let mut buffer = MmapMut::map_anon(LONG).unwrap();
    let remap = |buffer: &mut MmapMut| {
        let (at, access) = (buffer.as_mut_ptr().cast(), libc::PROT_READ | libc::PROT_WRITE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: it unmaps the buffer's own pages, and puts as many in their place.
        assert_eq!(unsafe { libc::mmap(at, LONG, access, flags, -1, 0) }, at);
    };
    for (round, len) in (1..).zip([LONG, LONG, MOST_COPIED, 5000, 8, LONG]) {
        // A region's registration serves transfers too, but no longer than the region lasts.
        // SAFETY: it is released before the pages go.
        let region = unsafe { pair.origin.register(span(&buffer)) }.unwrap();
        pair.put(span(&buffer[..len])).unwrap();
        pair.origin.release(region);
        remap(&mut buffer);
        buffer.fill(round);
        pair.put(span(&buffer[..len])).unwrap();
        assert!(pair.holds(&vec![round; len]), "a put of {len} bytes");
        remap(&mut buffer);
        pair.get(&mut buffer[..len]).unwrap();
        assert!(buffer[..len] == vec![round; len], "a get of {len} bytes");
    }
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_file_that_is_mapped_for_reading_can_be_put() {
    let mut pair = Pair::connected();
    let file = std::fs::File::open(std::env::current_exe().unwrap()).unwrap();
    let mapped = MmapOptions::new().len(LONG).map_raw_read_only(&file).unwrap();
    let from = LocalSpan::new(mapped.as_ptr(), LONG);
    pair.put(from).unwrap();
    assert!(pair.holds(&contents(from)));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_write_to_a_read_only_region_is_refused_and_costs_nothing() {
    let mut pair = Pair::connected();
    let constant = MmapMut::map_anon(8).unwrap().make_read_only().unwrap();
    // SAFETY: it is released below.
    let region = unsafe { pair.target().register(span(&constant)) }.unwrap();
    pair.remote = pair.origin.import(1, region.key()).unwrap();
    assert!(!pair.try_put_word(0, 1));
    assert_fails(pair.put(span(&[1; 8])), ErrorKind::Invalid, "read-only");
    let sum = Atomic::new(0, Scalar::U64, AtomicOp::Sum, 1);
    // SAFETY: no buffer is lent.
    let posted = unsafe { pair.origin.atomic(&pair.remote, sum, None, Post::new(POST)) };
    assert_fails(posted, ErrorKind::Invalid, "read-only");
    let mut seen = [1; 8];
    pair.get(&mut seen).unwrap();
    assert_eq!(seen, [0; 8]);
    pair.target().release(region);
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_put_to_a_released_region_fails_its_flush() {
    let mut pair = Pair::connected();
    let region = pair.region.take().unwrap();
    pair.target().release(region);
    assert_fails(pair.put(span(b"late")), ErrorKind::Failed, "no longer exposes");
    assert!(!pair.origin.try_flush(1, 1));
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_peer_that_has_ended_is_noticed_and_stays_failed() {
    let mut pair = Pair::connected();
    pair.target = None;
    assert_fails(pair.get(&mut [0; 8]), ErrorKind::Failed, "rank 1 no longer answers");
    assert_fails(pair.flush(), ErrorKind::Failed, "rank 1 no longer answers");
    assert_fails(pair.origin.send(1, &[], Urgency::Quiet), ErrorKind::Failed, "no longer answers");
    assert!(pair.origin.is_drained());
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_queue_that_the_adapter_has_given_up_is_an_error() {
    let mut pair = Pair::connected();
    let mut target = pair.target.take().unwrap();
    assert!(target.poll(&mut []).unwrap().is_none());
    target.queues.shrink();
    for _ in 0..8 {
        // The overrun may end the connection before the last.
        let _ = pair.origin.send(1, &[], Urgency::Quiet);
    }
    let start = Instant::now();
    let mut watch = || -> Result<()> {
        while start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(200));
            // As if it had polled for long.
            target.idle_polls = u16::MAX;
            while target.poll(&mut [])?.is_some() {}
        }
        Ok(())
    };
    assert_fails(watch(), ErrorKind::Failed, "no longer reports completions");
}

#[test]
#[ignore = "needs an RDMA device"]
fn a_forked_child_takes_nothing_from_its_parent() {
    let mut pair = Pair::connected();
    // SAFETY: the child only drops its copy of the endpoints, and glibc's allocator works after a fork.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            drop(pair);
            libc::_exit(0);
        }
        // While the child may still share the page, so that it could be copied on this write.
        memory::store(pair.memory.base, *b"a parent");
        assert_eq!(libc::waitpid(child, std::ptr::null_mut(), 0), child);
    }
    let mut seen = [0; 8];
    pair.get(&mut seen).unwrap();
    assert_eq!(&seen, b"a parent");
}
