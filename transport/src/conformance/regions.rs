//! Capabilities, the life of a region, and what must be refused.

use memmap2::MmapOptions;

use super::buffer::{Buffer, assert_holds, noise, part, write};
use super::member::Member;
use super::window::Kind;
use crate::{
    Atomic, AtomicOp, Caps, ErrorKind, LocalSpan, Post, Posted, RemoteSpan, Result, Scalar, Ticket,
    Urgency,
};

pub(super) fn capabilities(me: &mut Member) {
    let mine: Vec<_> = (0..me.size).map(|peer| me.caps(peer)).collect();
    let longest: Vec<_> = mine.iter().map(|caps| caps.max_message).collect();
    for (theirs, caps) in me.share_all(&longest).iter().zip(mine) {
        assert!((Caps::MIN_MESSAGE..=Caps::MAX_MESSAGE).contains(&caps.max_message), "{caps:?}");
        assert_eq!(caps.max_message, theirs[me.rank]);
        assert!(caps.max_spans >= 1 && caps.max_transfer >= 1, "{caps:?}");
    }
}

/// New memory is aligned and zeroed, even where used memory has just been released.
pub(super) fn allocation(me: &mut Member) {
    for len in [0, 1, 4097, 4097, 1 << 20, 1] {
        let region = me.transport().allocate(len).unwrap();
        let memory = region.memory();
        assert_eq!((memory.len, region.key().region_len()), (len, len));
        assert!(len == 0 || memory.base.addr().is_multiple_of(rustix::param::page_size()));
        assert_holds(memory, &vec![0; len], "new memory");
        write(memory, &noise(me.rank, len));
        let window = me.window_of(region);
        for (peer, remote) in window.remotes.iter().enumerate().filter(|_| len > 0) {
            assert_eq!(remote.base().is_some(), me.caps(peer).maps_memory);
            if let Some(base) = remote.base() {
                assert_holds(LocalSpan::new(base, len), &noise(peer, len), "mapped memory");
            }
        }
        me.free(window);
    }
    assert!(
        me.transport().allocate(usize::MAX / 2).is_err(),
        "half of all addresses were allocated"
    );
}

/// Empty memory, read-only memory, and an unaligned part of a region that is exposed already.
pub(super) fn unusual_memory(me: &mut Member) {
    const LEN: usize = 20_000;
    let peer = me.next();
    let mut read_only = MmapOptions::new().len(LEN).map_anon().unwrap();
    read_only.copy_from_slice(&noise(0, LEN));
    // A failed check leaks it, as peers may still be reading.
    let read_only = std::mem::ManuallyDrop::new(read_only.make_read_only().unwrap());
    let outer = me.window(Kind::Allocated, &[&[0; 3], &read_only[..]].concat());
    let is_reached = me.kinds().contains(&Kind::Registered);
    let constant = LocalSpan::new(read_only.as_ptr(), LEN);
    for memory in [LocalSpan::new(std::ptr::null(), 0), constant, part(outer.memory(), 3, LEN)] {
        // SAFETY: the memory outlives the window.
        let region = unsafe { me.transport().register(memory) }.unwrap();
        let window = me.window_of(region);
        if is_reached {
            let len = memory.len.min(me.caps(peer).max_transfer);
            assert!(
                me.fetch(&window.remotes[peer], RemoteSpan { offset: 0, len }) == read_only[..len]
            );
        }
        me.free(window);
    }
    let len = LEN.min(me.caps(peer).max_transfer);
    me.put(&[part(constant, 0, len)], &outer.remotes[peer], &[RemoteSpan { offset: 0, len }]);
    me.flush(peer);
    me.assert_at(&outer, peer, &read_only[..len], "a put from read-only memory");
    me.free(outer);
    drop(std::mem::ManuallyDrop::into_inner(read_only));
}

/// Regions come and go, and each key keeps reaching its own.
pub(super) fn release(me: &mut Member) {
    let (peer, all) = (me.next(), RemoteSpan { offset: 0, len: 64 });
    let (kinds, mut live) = (me.kinds(), Vec::new());
    for serial in 0..12 {
        let contents = noise(serial * me.size + me.rank, 64);
        live.push((serial, me.window(kinds[serial % kinds.len()], &contents)));
        if serial % 3 == 2 {
            me.free(live.swap_remove(serial % live.len()).1);
        }
        for (serial, window) in &live {
            assert_eq!(me.fetch(&window.remotes[peer], all), noise(serial * me.size + peer, 64));
        }
    }
    live.into_iter().for_each(|(_, window)| me.free(window));
}

/// Gives `span` new pages, by a system call that no hook in the C library hears of.
fn replace_pages(span: LocalSpan) {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    let [access, kind, no_file, start] = [access, kind, -1, 0].map(libc::c_long::from);
    // SAFETY: the span is a whole mapping of the caller's, which holds no reference into it.
    let base =
        unsafe { libc::syscall(libc::SYS_mmap, span.base, span.len, access, kind, no_file, start) };
    assert_eq!(base as usize, span.base.addr());
}

/// A buffer or a region that has the address of one that was unmapped is not mistaken for it.
pub(super) fn reused_addresses(me: &mut Member) {
    const LEN: usize = 256 << 10;
    let peer = me.next();
    let there = RemoteSpan { offset: 0, len: LEN.min(me.caps(peer).max_transfer) };
    // A failed check leaks it, as it may still be in use.
    let mapping = std::mem::ManuallyDrop::new(crate::system::map_zeros(LEN).unwrap());
    let memory = LocalSpan::new(mapping.as_ptr(), LEN);
    let (here, window) = (part(memory, 0, there.len), me.window(Kind::Allocated, &[0; LEN]));
    for round in 0..3 {
        let data = noise(round, LEN);
        replace_pages(memory);
        write(memory, &data);
        me.put(&[here], &window.remotes[peer], &[there]);
        me.flush(peer);
        replace_pages(memory);
        me.get(&[here], &window.remotes[peer], &[there]);
        assert_holds(here, &data[..there.len], "a put from new pages, then a get into others");
    }
    me.free(window);
    if me.kinds().contains(&Kind::Registered) {
        for round in 3..6 {
            replace_pages(memory);
            write(memory, &noise(round, LEN));
            // SAFETY: the pages stay until the window is freed.
            let region = unsafe { me.transport().register(memory) }.unwrap();
            let window = me.window_of(region);
            let seen = me.fetch(&window.remotes[peer], there);
            assert!(seen == noise(round, LEN)[..there.len], "a region has an earlier one's pages");
            me.free(window);
        }
    }
    drop(std::mem::ManuallyDrop::into_inner(mapping));
}

#[track_caller]
fn assert_invalid(posted: Result<Posted>, what: &str) {
    assert_eq!(posted.map_err(|error| error.kind()), Err(ErrorKind::Invalid), "{what}");
}

/// A wrong call is an error at once, changes no byte, and leaves the transport usable.
pub(super) fn refusals(me: &mut Member) {
    let (peer, size, post) = (me.next(), me.size, Post::new(Ticket(0)));
    let span = |offset, len| RemoteSpan { offset, len };
    for &kind in me.kinds() {
        let (window, buffer) = (me.window(kind, &[1; 100]), Buffer::new(&[2; 16]));
        let (remote, here) = (&window.remotes[peer], [buffer.all()]);
        let transport = me.transport();
        for (there, what) in [
            (&[span(85, 16)][..], "one byte past the end"),
            (&[span(4096, 16)], "far past the end"),
            (&[span(usize::MAX - 7, 16)], "an offset that wraps"),
            (&[span(0, 8), span(96, 8)], "a second span past the end"),
            (&[span(0, 8)], "sides of different lengths"),
        ] {
            // SAFETY: the buffer is leaked if an operation is accepted.
            unsafe {
                assert_invalid(transport.put(&here, remote, there, post), what);
                assert_invalid(transport.get(&here, remote, there, post), what);
            }
        }
        let has_atomics =
            kind == Kind::Allocated && transport.supports_atomic(peer, Scalar::U64, AtomicOp::Sum);
        for (offset, op, what) in [
            (96, AtomicOp::Sum, "an atomic past the end"),
            (4, AtomicOp::Sum, "an unaligned atomic"),
            (0, AtomicOp::Read, "a read with nowhere to go"),
        ] {
            if has_atomics {
                let atomic = Atomic::new(offset, Scalar::U64, op, 1);
                // SAFETY: no buffer is lent.
                assert_invalid(unsafe { transport.atomic(remote, atomic, None, post) }, what);
            }
        }
        let too_long = vec![0; transport.caps(peer).max_message];
        assert_invalid(transport.send(peer, &[&too_long, &[0]], Urgency::Quiet), "a long message");
        assert_invalid(transport.send(size, &[], Urgency::Quiet), "a message to no rank");
        assert_invalid(transport.flush(size, post.ticket), "a flush of no rank");
        assert!(transport.import(size, remote.key()).is_err(), "an import from no rank");

        me.flush(peer);
        assert_holds(buffer.all(), &[2; 16], "the buffer of a refused get");
        assert_eq!(me.fetch(remote, span(0, 100)), [1; 100]);
        me.free(window);
    }
}
