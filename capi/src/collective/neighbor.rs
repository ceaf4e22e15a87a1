//! Collectives among the neighbors in a topology.

use farside_rma::{Blocks, Collective};

use super::buffers::{Data, Datatypes, Side, Varied};
use super::{Call, collectives};
use crate::abi::*;
use crate::argument::{Array, Integers};
use crate::error::Result;
use crate::handle::Ref;

fn exchange_varied<T: Datatypes>(call: &Call, send: Side<T>, receive: Side<T>) -> Result<()> {
    let [outgoing, incoming] = call.comm.comm.degrees()?;
    // SAFETY: MPI asks for a block for each neighbor.
    let (send, receive) =
        unsafe { (Varied::new(outgoing, send)?, Varied::new(incoming, receive)?) };
    let (send, receive) = (Blocks::Each(&send.buffers()?), Blocks::Each(&receive.buffers()?));
    call.make(&Collective::NeighborAllToAll { send, receive })
}

collectives! {
    fn neighbor_all_gather(
        call, send: *const c_void, send_count: i64, send_type: MPI_Datatype,
        receive: *mut c_void, receive_count: i64, receive_type: MPI_Datatype,
    ) {
        let [outgoing, incoming] = call.comm.comm.degrees()?;
        let send = Data::new(outgoing > 0, send, send_count, send_type)?;
        let receive = Data::new(incoming > 0, receive, receive_count, receive_type)?;
        let (send, receive) = (send.buffer()?, receive.blocks()?);
        call.make(&Collective::NeighborAllGather { send, receive })
    }

    fn neighbor_all_gather_v(
        call, send: *const c_void, send_count: i64, send_type: MPI_Datatype, receive: *mut c_void,
        counts: Integers, displacements: Integers, receive_type: MPI_Datatype,
    ) {
        let [outgoing, incoming] = call.comm.comm.degrees()?;
        let send = Data::new(outgoing > 0, send, send_count, send_type)?;
        // SAFETY: MPI asks for a block for each neighbor.
        let all = unsafe { Varied::new(incoming, (receive, counts, displacements, receive_type)) }?;
        let (send, receive) = (send.buffer()?, Blocks::Each(&all.buffers()?));
        call.make(&Collective::NeighborAllGather { send, receive })
    }

    fn neighbor_all_to_all(
        call, send: *const c_void, send_count: i64, send_type: MPI_Datatype,
        receive: *mut c_void, receive_count: i64, receive_type: MPI_Datatype,
    ) {
        let [outgoing, incoming] = call.comm.comm.degrees()?;
        let send = Data::new(outgoing > 0, send, send_count, send_type)?;
        let receive = Data::new(incoming > 0, receive, receive_count, receive_type)?;
        let (send, receive) = (send.blocks()?, receive.blocks()?);
        call.make(&Collective::NeighborAllToAll { send, receive })
    }

    fn neighbor_all_to_all_v(
        call, send: *const c_void, send_counts: Integers, send_at: Integers,
        send_type: MPI_Datatype, receive: *mut c_void, receive_counts: Integers,
        receive_at: Integers, receive_type: MPI_Datatype,
    ) {
        let send = (send, send_counts, send_at, send_type);
        exchange_varied(call, send, (receive, receive_counts, receive_at, receive_type))
    }

    fn neighbor_all_to_all_w(
        call, send: *const c_void, send_counts: Integers, send_at: Integers,
        send_types: Array<MPI_Datatype>, receive: *mut c_void, receive_counts: Integers,
        receive_at: Integers, receive_types: Array<MPI_Datatype>,
    ) {
        let send = (send, send_counts, send_at, send_types);
        exchange_varied(call, send, (receive, receive_counts, receive_at, receive_types))
    }
}
