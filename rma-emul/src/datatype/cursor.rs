//! A place in a type map.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use smallvec::SmallVec;

use super::Datatype;
use super::layout::{Body, Part, Run, SHORT_INT, Scatter};

/// Walks the bytes of some items of a datatype, in the order of the type map.
#[derive(Clone)]
pub struct Cursor {
    /// Keeps alive all that the frames point to.
    root: Part,
    frames: SmallVec<[Frame; 3]>,
    /// The blocks in hand. When there are none, the frames have the next.
    run: Run,
    /// The bytes of the first block in hand that have been yielded.
    consumed: usize,
    remaining: usize,
}

// SAFETY: the pointers lead to immutable memory that `root` owns through `Arc`s, or to a static.
unsafe impl Send for Cursor {}
// SAFETY: as for `Send`.
unsafe impl Sync for Cursor {}

/// A list that is being walked some number of times.
#[derive(Clone, Copy)]
struct Frame {
    list: List,
    /// The next entry of the list.
    index: usize,
    /// The rounds still to finish, each as a block: the first is the current one.
    rounds: Run,
}

#[derive(Clone, Copy)]
enum List {
    /// The cursor's own part, which moves with it.
    Root,
    Parts(NonNull<[Part]>),
    Scatter(NonNull<Scatter>),
}

/// The entries of a list, from some index on.
#[derive(Clone, Copy)]
pub(super) enum Entries<'a> {
    Parts(&'a [Part]),
    /// The length and the offsets of equal blocks.
    Scatter(usize, &'a [isize]),
}

/// What lies ahead of a cursor in the innermost list, which starts with solid blocks.
pub(super) struct Ahead<'a> {
    pub(super) entries: Entries<'a>,
    /// Whether those are all of the list's entries.
    pub(super) is_whole: bool,
    /// This round of the list and those that follow. The entries' offsets count from a round's.
    pub(super) rounds: Run,
}

/// How far a cursor was moved through what lay [`Ahead`].
pub(super) enum Passed {
    Entries { count: usize, bytes: usize },
    Rounds(usize),
}

impl Frame {
    /// The entries that are left in this round. `root` is that of the frame's cursor.
    #[inline]
    fn entries<'a>(&self, root: &'a Part) -> Entries<'a> {
        match self.list {
            List::Root => Entries::Parts(&std::slice::from_ref(root)[self.index..]),
            // SAFETY: the list is static or owned by `root`, and never changes.
            List::Parts(parts) => Entries::Parts(&unsafe { parts.as_ref() }[self.index..]),
            List::Scatter(scatter) => {
                // SAFETY: as above.
                let scatter = unsafe { scatter.as_ref() };
                Entries::Scatter(scatter.len, &scatter.offsets[self.index..])
            }
        }
    }
}

/// Drops the first `count` blocks of `run`.
#[inline]
fn skip_blocks(run: &mut Run, count: usize) {
    run.offset = run.offset_of(count);
    run.count -= count;
}

impl Cursor {
    /// At the start of `count` items, whose size in bytes the caller knows to fit a `usize`.
    #[inline]
    pub fn new(datatype: &Datatype, count: usize) -> Self {
        let mut cursor = Self {
            root: datatype.layout.clone(),
            frames: SmallVec::new(),
            run: Run { count: 0, ..Run::block(0, 0) },
            consumed: 0,
            remaining: datatype.size.saturating_mul(count),
        };
        let root = &mut cursor.root;
        let mut rounds = Run { offset: 0, len: datatype.size, count, stride: datatype.extent() };
        if let Some(all) = root.run.repeated(count, rounds.stride, root.is_solid()) {
            if root.is_solid() {
                cursor.run = all;
                return cursor;
            }
            root.run = all;
            rounds = Run::block(0, cursor.remaining);
        }
        cursor.frames.push(Frame { list: List::Root, index: 0, rounds });
        cursor
    }

    /// The bytes that have not been yielded yet.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.remaining
    }

    /// The next blocks, with at most `max_bytes` of data, which is not zero. A block is split only
    /// if what remains of it exceeds `max_bytes`, and then at exactly `max_bytes`.
    #[inline]
    pub fn next(&mut self, max_bytes: usize) -> Option<Run> {
        debug_assert!(max_bytes > 0, "a cursor cannot advance by nothing");
        let mut run = self.peek()?;
        if run.len > max_bytes {
            run = Run::block(run.offset, max_bytes);
            self.consumed += max_bytes;
        } else {
            if run.bytes() > max_bytes {
                run.count = max_bytes / run.len;
            }
            if run.count == 1 {
                run = Run::block(run.offset, run.len);
            }
            self.consumed = 0;
            skip_blocks(&mut self.run, run.count);
        }
        self.remaining -= run.bytes();
        Some(run)
    }

    /// What `next` would yield without a limit.
    #[inline]
    pub(super) fn peek(&mut self) -> Option<Run> {
        if self.remaining == 0 {
            return None;
        }
        if self.run.count == 0 {
            self.run = self.descend();
            self.innermost().index += 1;
        }
        Some(match self.consumed {
            0 => self.run,
            done => Run::block(self.run.offset.wrapping_add(done as isize), self.run.len - done),
        })
    }

    /// Lets `pass` take many entries at once, if the cursor is between two and not at its end.
    /// Returns the bytes that it passed.
    #[inline]
    pub(super) fn pass_entries(&mut self, pass: impl FnOnce(Ahead<'_>) -> Passed) -> usize {
        if self.run.count > 0 || self.remaining == 0 {
            return 0;
        }
        self.descend();
        let frame = *self.innermost();
        let entries = frame.entries(&self.root);
        let bytes = match pass(Ahead { entries, is_whole: frame.index == 0, rounds: frame.rounds })
        {
            Passed::Entries { count, bytes } => {
                self.innermost().index += count;
                bytes
            }
            Passed::Rounds(count) => {
                self.finish_rounds(count);
                count * frame.rounds.len
            }
        };
        self.remaining -= bytes;
        bytes
    }

    #[inline]
    fn innermost(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("remaining bytes lie in some list")
    }

    #[inline]
    fn finish_rounds(&mut self, count: usize) {
        let frame = self.innermost();
        frame.index = 0;
        skip_blocks(&mut frame.rounds, count);
        if frame.rounds.count == 0 {
            self.frames.pop();
        }
    }

    /// Goes on until the next entry of the innermost list is solid, and returns that entry.
    fn descend(&mut self) -> Run {
        loop {
            let frame = *self.innermost();
            let base = frame.rounds.offset;
            match frame.entries(&self.root) {
                Entries::Parts([]) | Entries::Scatter(_, []) => self.finish_rounds(1),
                Entries::Scatter(len, [offset, ..]) => {
                    return Run::block(*offset, len).shifted(base);
                }
                Entries::Parts([part, ..]) => {
                    let rounds = part.run.shifted(base);
                    let list = match &part.body {
                        Body::Solid => return rounds,
                        Body::ShortInt => List::Parts(NonNull::from(&SHORT_INT[..])),
                        Body::List(parts) => List::Parts(NonNull::from(&parts[..])),
                        Body::Scatter(scatter) => List::Scatter(NonNull::from(&**scatter)),
                    };
                    self.innermost().index += 1;
                    self.frames.push(Frame { list, index: 0, rounds });
                }
            }
        }
    }
}
