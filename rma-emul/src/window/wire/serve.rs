//! Carrying out a peer's orders.
#![allow(unsafe_code)]

use bytemuck::Zeroable;
use farside_transport::{Atomic, AtomicOp, Rank, Scalar, Urgency};

use super::super::apply::{self, Value, is_word, whole};
use super::super::control::Layout;
use super::super::exposure::{Exposure, Exposures, Memory, region_with};
use super::super::lock;
use super::super::walk::{gather, scatter};
use super::{
    ANSWER_WANTED, Action, Attached, FAULT, GRANTED, Order, PREAMBLE, REFUSED, SKIPPED, preamble,
};
use crate::Result;
use crate::datatype::{Element, Run};
use crate::engine::kind;
use crate::error::bail;
use crate::link::Link;
use crate::observe::Mode;
use crate::op::{Kernel, Op};

/// Why an order was not carried out.
enum Unserved {
    /// It is for memory that is not exposed: the origin's program is wrong.
    Refused,
    /// No origin sends such a thing.
    Malformed,
}

/// Carries out the orders in `message`, and answers if `from` wants that. `answer` is scratch
/// room for the longest message.
pub(crate) fn serve(
    exposures: &Exposures,
    link: &mut Link,
    from: Rank,
    message: &[u8],
    answer: &mut [u8],
) -> Result<()> {
    let answer = &mut answer[..link.caps(from).max_message];
    match serve_all(exposures, link, from, message, answer) {
        Some(()) => Ok(()),
        None => bail!(
            Other,
            "rank {from} sent orders that make no sense, or for a window that is freed"
        ),
    }
}

fn serve_all(
    exposures: &Exposures,
    link: &mut Link,
    from: Rank,
    mut message: &[u8],
    answer: &mut [u8],
) -> Option<()> {
    let answer_wanted = message.split_off(..PREAMBLE)?[1] == ANSWER_WANTED;
    answer[..PREAMBLE].copy_from_slice(&preamble(kind::WINDOW_ANSWERS, 0));
    let (mut answered, mut is_skipping) = (PREAMBLE, false);
    while !message.is_empty() {
        let order: Order = bytemuck::pod_read_unaligned(message.split_off(..size_of::<Order>())?);
        let action = *Action::ALL.get(usize::from(order.action))?;
        // So that no size below overflows, and no loop is longer than the bytes that it moves.
        u32::try_from(order.run().bytes()).ok().filter(|&bytes| bytes > 0 || order.count <= 1)?;
        let (payload, fetched) = order.sizes(action);
        let payload = message.split_off(..payload)?;
        let verdict_len = usize::from(action.fetches());
        let (verdict, fetched) =
            answer.get_mut(answered..answered + verdict_len + fetched)?.split_at_mut(verdict_len);
        answered += verdict_len + fetched.len();
        if is_skipping {
            verdict.fill(SKIPPED);
            continue;
        }
        let exposure = exposures.get(order.window)?;
        match carry_out(exposure, exposures.blocks.layout, action, order, payload, fetched) {
            Ok(()) => verdict.fill(GRANTED),
            Err(Unserved::Refused) => {
                verdict.fill(REFUSED);
                let preamble = preamble(kind::WINDOW_ANSWERS, FAULT);
                link.send(from, &[&preamble, bytemuck::bytes_of(&order)], Urgency::Quiet);
            }
            Err(Unserved::Malformed) => return None,
        }
        is_skipping = action == Action::TryLock && fetched[0] == 0;
    }
    if answer_wanted {
        link.send(from, &[&answer[..answered]], Urgency::Quiet);
    }
    Some(())
}

/// `payload` and `fetched` have the lengths that [`Order::sizes`] gives.
#[inline]
fn carry_out(
    exposure: &Exposure,
    layout: Layout,
    action: Action,
    order: Order,
    payload: &[u8],
    fetched: &mut [u8],
) -> Result<(), Unserved> {
    let run = order.run();
    let base = || exposure.locate(run).ok_or(Unserved::Refused);
    match action {
        Action::Put if payload.len() == run.bytes() => {
            // SAFETY: the run is exposed, and the payload is as long.
            unsafe { scatter(base()?, run, payload.as_ptr()) };
        }
        // SAFETY: the run is exposed, and `fetched` is as long.
        Action::Get => unsafe { gather(fetched.as_mut_ptr(), base()?, run) },
        Action::Accumulate | Action::GetAccumulate => {
            let kernel = kernel_of(exposure, action, order, payload).ok_or(Unserved::Malformed)?;
            let fetched = action.fetches().then_some(fetched.as_mut_ptr());
            // SAFETY: the run is exposed and suits the kernel and the window, and both the payload,
            // if the operation reads it, and `fetched` are as long.
            unsafe {
                apply::accumulate_all(
                    exposure.exclusion(),
                    kernel,
                    (base()?, run),
                    payload.as_ptr(),
                    fetched,
                )
            };
        }
        Action::CompareSwap if is_swap(exposure, run, payload) => {
            let [mut compare, mut new] = [Value::default(); 2];
            let (first, second) = payload.split_at(payload.len() / 2);
            compare[..first.len()].copy_from_slice(first);
            new[..second.len()].copy_from_slice(second);
            let at = (base()?.wrapping_offset(run.offset), run.len);
            // SAFETY: the element is exposed, and `is_swap` checked its size and alignment.
            let old = unsafe { apply::compare_and_swap(exposure.exclusion(), at, &compare, &new) };
            fetched.copy_from_slice(&old[..run.len]);
        }
        Action::Check => drop(base()?),
        Action::LookUp => fetched.copy_from_slice(bytemuck::bytes_of(&look_up(exposure, run))),
        Action::Signal | Action::FetchSignal => {
            let atomic = signal_of(layout, order, payload).ok_or(Unserved::Malformed)?;
            let old = exposure.control.block.apply(layout, atomic).to_ne_bytes();
            fetched.copy_from_slice(&old[..fetched.len()]);
        }
        Action::TryLock => {
            let block = exposure.control.block;
            fetched[0] = u8::from(match (order.op, order.element) {
                (0, _) => lock::try_lock_rank(block, Mode::Shared),
                (_, 0) => lock::try_lock_rank(block, Mode::Exclusive),
                _ => lock::try_lock_exclusive([block; 2]),
            });
        }
        Action::Put | Action::CompareSwap => return Err(Unserved::Malformed),
    }
    Ok(())
}

fn kernel_of(exposure: &Exposure, action: Action, order: Order, payload: &[u8]) -> Option<Kernel> {
    let (op, element, run) =
        (Op::from_code(order.op)?, Element::from_code(order.element)?, order.run());
    let fits = whole(run.len, element) == run.len
        && run.len > 0
        && (op == Op::NoOp && action.fetches() || payload.len() == run.bytes())
        && (!exposure.words || is_word(element) && run.offset % 8 == 0 && run.stride % 8 == 0);
    Kernel::new(op, element).ok().filter(|_| fits)
}

fn is_swap(exposure: &Exposure, run: Run, payload: &[u8]) -> bool {
    run.count == 1
        && run.len <= size_of::<Value>()
        && !payload.is_empty()
        && (!exposure.words || run.len == 8 && run.offset % 8 == 0)
}

fn signal_of(layout: Layout, order: Order, payload: &[u8]) -> Option<Atomic> {
    // The engine waits for the accumulate lock, so an order that took it would be the last.
    let word = layout.word_at(order.offset as usize).filter(|word| !word.guards_accumulates())?;
    let op = *AtomicOp::ALL.get(usize::from(order.op))?;
    let mut atomic =
        Atomic::new(word.offset(), Scalar::U64, op, u64::from_ne_bytes(payload.try_into().ok()?));
    atomic.compare = order.stride as u64;
    Some(atomic)
}

fn look_up(exposure: &Exposure, run: Run) -> Attached {
    let start = run.offset as usize;
    let region = match &exposure.memory {
        Memory::Attached(attached) => {
            region_with(&attached.regions, start..start.saturating_add(run.stride as usize))
        }
        _ => None,
    };
    region.map_or(Attached::zeroed(), |region| Attached {
        key: region.key(),
        start: region.memory().base.addr() as u64,
    })
}
