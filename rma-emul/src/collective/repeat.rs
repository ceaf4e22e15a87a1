//! Programs repeat their small collectives with the same arguments, and planning one costs about
//! as much as running it. So the latest few schedules are kept.

use super::{Blocks, Collective, Operands, Root};
use crate::datatype::{Buffer, Element};
use crate::op::{Op, Reduction};

/// Beyond this many bytes a rank, planning is a small share of the work.
const LONGEST: usize = 4096;

/// All that a schedule depends on besides its communicator, whose ids are never reused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Signature {
    Barrier,
    Broadcast { buffer: Stretch, root: Root },
    AllGather { send: Option<Stretch>, first: Stretch },
    AllReduce { send: Option<usize>, receive: Stretch, element: Element, op: Op },
}

/// An address and a length.
type Stretch = (usize, usize);

/// A short buffer whose items, and those of any blocks after it, are consecutive from its base.
#[inline(always)]
fn stretch(buffer: Buffer<'_>) -> Option<Stretch> {
    let (offset, item_len) = buffer.datatype.dense(2).map(|(offset, len)| (offset, len / 2))?;
    let len = item_len.checked_mul(buffer.count)?;
    (offset == 0 && len <= LONGEST).then_some((buffer.base.addr(), len))
}

impl Signature {
    #[inline(always)]
    pub(super) fn of(collective: &Collective<'_>) -> Option<Self> {
        Some(match *collective {
            Collective::Barrier => Self::Barrier,
            Collective::Broadcast { buffer, root } => {
                Self::Broadcast { buffer: stretch(buffer)?, root }
            }
            Collective::AllGather { send, receive: Blocks::Even(first) } => {
                let send = send.map_or(Some(None), |send| stretch(send).map(Some))?;
                Self::AllGather { send, first: stretch(first)? }
            }
            Collective::AllReduce(Operands {
                send,
                receive,
                reduction: &Reduction::Predefined(op),
            }) => {
                let element = receive.datatype.element().filter(|element| element.is_dense())?;
                let send = send.map(<*const u8>::addr);
                Self::AllReduce { send, receive: stretch(receive)?, element, op }
            }
            _ => return None,
        })
    }
}
