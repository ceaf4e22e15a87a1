//! Collectives that move data without combining it.

use farside_rma::{Blocks, Collective, Root};

use super::buffers::{Data, Datatypes, Side, Varied};
use super::{Call, collectives};
use crate::abi::*;
use crate::argument::{Array, Integers};
use crate::error::Result;
use crate::handle::Ref;

/// Whether this rank uses `buffer`, its own single block in a gather or a scatter.
fn has_block(root: Root, buffer: *const c_void) -> bool {
    matches!(root, Root::Rank(_)) && buffer != MPI_IN_PLACE
}

fn all_to_all_varied<T: Datatypes>(call: &Call, send: Side<T>, receive: Side<T>) -> Result<()> {
    let sends = send.0 != MPI_IN_PLACE;
    // SAFETY: MPI asks for a block for each peer, unless the side is in place.
    let (send, receive) = unsafe {
        (
            Varied::new(if sends { call.peers() } else { 0 }, send)?,
            Varied::new(call.peers(), receive)?,
        )
    };
    let (send, receive) = (send.buffers()?, receive.buffers()?);
    let (send, receive) = (sends.then_some(Blocks::Each(&send)), Blocks::Each(&receive));
    call.make(&Collective::AllToAll { send, receive })
}

collectives! {
    fn barrier(call) {
        call.make(&Collective::Barrier)
    }

    fn broadcast(call, base: *mut c_void, count: i64, datatype: MPI_Datatype, root: Root) {
        let data = Data::new(root != Root::Beside, base, count, datatype)?;
        call.make(&Collective::Broadcast { buffer: data.buffer()?, root })
    }

    fn gather(
        call, send: *const c_void, send_count: i64, send_type: MPI_Datatype,
        receive: *mut c_void, receive_count: i64, receive_type: MPI_Datatype, root: Root,
    ) {
        let send = Data::new(has_block(root, send), send, send_count, send_type)?;
        let receive = Data::new(call.is_root(root), receive, receive_count, receive_type)?;
        call.make(&Collective::Gather { send: send.optional()?, receive: receive.blocks()?, root })
    }

    fn gather_v(
        call, send: *const c_void, send_count: i64, send_type: MPI_Datatype, receive: *mut c_void,
        counts: Integers, displacements: Integers, receive_type: MPI_Datatype, root: Root,
    ) {
        let send = Data::new(has_block(root, send), send, send_count, send_type)?;
        let blocks = if call.is_root(root) { call.peers() } else { 0 };
        // SAFETY: MPI asks the root for a block for each peer.
        let all = unsafe { Varied::new(blocks, (receive, counts, displacements, receive_type)) }?;
        let (send, receive) = (send.optional()?, Blocks::Each(&all.buffers()?));
        call.make(&Collective::Gather { send, receive, root })
    }

    fn scatter(
        call, send: *const c_void, send_count: i64, send_type: MPI_Datatype,
        receive: *mut c_void, receive_count: i64, receive_type: MPI_Datatype, root: Root,
    ) {
        let send = Data::new(call.is_root(root), send, send_count, send_type)?;
        let receive = Data::new(has_block(root, receive), receive, receive_count, receive_type)?;
        call.make(&Collective::Scatter { send: send.blocks()?, receive: receive.optional()?, root })
    }

    fn scatter_v(
        call, send: *const c_void, counts: Integers, displacements: Integers,
        send_type: MPI_Datatype, receive: *mut c_void, receive_count: i64,
        receive_type: MPI_Datatype, root: Root,
    ) {
        let blocks = if call.is_root(root) { call.peers() } else { 0 };
        // SAFETY: MPI asks the root for a block for each peer.
        let all = unsafe { Varied::new(blocks, (send, counts, displacements, send_type)) }?;
        let receive = Data::new(has_block(root, receive), receive, receive_count, receive_type)?;
        let (send, receive) = (Blocks::Each(&all.buffers()?), receive.optional()?);
        call.make(&Collective::Scatter { send, receive, root })
    }

    fn all_gather(
        call, send: *const c_void, send_count: i64, send_type: MPI_Datatype,
        receive: *mut c_void, receive_count: i64, receive_type: MPI_Datatype,
    ) {
        let send = Data::new(send != MPI_IN_PLACE, send, send_count, send_type)?;
        let receive = Data::new(true, receive, receive_count, receive_type)?;
        call.make(&Collective::AllGather { send: send.optional()?, receive: receive.blocks()? })
    }

    fn all_gather_v(
        call, send: *const c_void, send_count: i64, send_type: MPI_Datatype, receive: *mut c_void,
        counts: Integers, displacements: Integers, receive_type: MPI_Datatype,
    ) {
        let send = Data::new(send != MPI_IN_PLACE, send, send_count, send_type)?;
        let receive = (receive.cast_const(), counts, displacements, receive_type);
        // SAFETY: MPI asks for a block for each peer.
        let all = unsafe { Varied::new(call.peers(), receive) }?;
        let (send, receive) = (send.optional()?, Blocks::Each(&all.buffers()?));
        call.make(&Collective::AllGather { send, receive })
    }

    fn all_to_all(
        call, send: *const c_void, send_count: i64, send_type: MPI_Datatype,
        receive: *mut c_void, receive_count: i64, receive_type: MPI_Datatype,
    ) {
        let send = Data::new(send != MPI_IN_PLACE, send, send_count, send_type)?;
        let receive = Data::new(true, receive, receive_count, receive_type)?;
        let (send, receive) = (send.optional()?.map(Blocks::Even), receive.blocks()?);
        call.make(&Collective::AllToAll { send, receive })
    }

    fn all_to_all_v(
        call, send: *const c_void, send_counts: Integers, send_at: Integers,
        send_type: MPI_Datatype, receive: *mut c_void, receive_counts: Integers,
        receive_at: Integers, receive_type: MPI_Datatype,
    ) {
        let send = (send, send_counts, send_at, send_type);
        all_to_all_varied(call, send, (receive, receive_counts, receive_at, receive_type))
    }

    fn all_to_all_w(
        call, send: *const c_void, send_counts: Integers, send_at: Integers,
        send_types: Array<MPI_Datatype>, receive: *mut c_void, receive_counts: Integers,
        receive_at: Integers, receive_types: Array<MPI_Datatype>,
    ) {
        let send = (send, send_counts, send_at, send_types);
        all_to_all_varied(call, send, (receive, receive_counts, receive_at, receive_types))
    }
}
