//! Communicators.

pub mod construct;
pub mod graph;
pub mod grid;

use std::sync::atomic::{AtomicI32, Ordering};

use farside_rma::{Comm, Group, Runtime, Topology};

use crate::abi::*;
use crate::argument::Out;
use crate::attribute::{self, Attributed, Attributes, Keys};
use crate::error::handler::{Handled, HandlerSlot};
use crate::error::{Result, bail, code};
use crate::group;
use crate::handle::{self, Ref, object};
use crate::info::Info;

/// The value of the attribute `MPI_UNIVERSE_SIZE`.
static UNIVERSE_SIZE: AtomicI32 = AtomicI32::new(0);

/// What an `MPI_Comm` stands for.
pub struct Communicator {
    pub comm: Comm,
    pub errhandler: HandlerSlot,
    attributes: Attributes<Self>,
}

object!(Communicator, Communicator, MPI_Comm, MPI_COMM_NULL);

impl Handled for Communicator {
    fn errhandler(&self) -> &HandlerSlot {
        &self.errhandler
    }
}

impl Attributed for Communicator {
    fn attributes(&self) -> &Attributes<Self> {
        &self.attributes
    }

    fn keys() -> &'static Keys<Self> {
        static KEYS: Keys<Communicator> = Keys::new();
        &KEYS
    }

    fn predefined(&self, key: c_int) -> Result<Option<*mut c_void>> {
        let value: *const c_int = match key {
            MPI_TAG_UB => &c_int::MAX,
            MPI_HOST => &MPI_PROC_NULL,
            MPI_IO => &MPI_ANY_SOURCE,
            MPI_WTIME_IS_GLOBAL => &0,
            // The launcher is not asked, and 0 would be wrong for all but a job's first program.
            MPI_APPNUM => return Ok(None),
            MPI_LASTUSEDCODE => code::LAST_USED.as_ptr(),
            MPI_UNIVERSE_SIZE => UNIVERSE_SIZE.as_ptr(),
            _ => return Err(attribute::unknown_key::<Self>(key)),
        };
        Ok(Some(value.cast_mut().cast()))
    }
}

impl Communicator {
    /// The object for `comm`, which was made from this one and so inherits its error handler.
    pub fn child(&self, comm: Comm) -> Self {
        Self { comm, errhandler: self.errhandler.clone(), attributes: Attributes::default() }
    }

    /// Gives the program a handle for `comm`, which was made from this one.
    pub fn hand_out(&self, comm: Option<Comm>, out: &Out<MPI_Comm>) -> Result<()> {
        out.set(comm.map_or(Ok(MPI_COMM_NULL), |comm| handle::insert(self.child(comm)))?);
        Ok(())
    }
}

/// Makes `MPI_COMM_WORLD`, `MPI_COMM_SELF` and `MPI_GROUP_EMPTY`.
pub fn predefine(runtime: &Runtime) {
    UNIVERSE_SIZE.store(runtime.size() as c_int, Ordering::Relaxed);
    for (handle, comm) in
        [(MPI_COMM_WORLD, Comm::world(runtime)), (MPI_COMM_SELF, Comm::alone(runtime))]
    {
        let attributes = Attributes::named(handle.name().unwrap_or_default());
        handle::predefine(
            handle,
            Communicator { comm, errhandler: Default::default(), attributes },
        );
    }
    handle::predefine(MPI_GROUP_EMPTY, group::Members(Default::default()));
}

pub fn rank(comm: Ref<Communicator>, rank: Out<c_int>) -> Result<()> {
    rank.set(comm.comm.rank() as c_int);
    Ok(())
}

pub fn size(comm: Ref<Communicator>, size: Out<c_int>) -> Result<()> {
    size.set(comm.comm.size() as c_int);
    Ok(())
}

pub fn group(comm: Ref<Communicator>, out: Out<MPI_Group>) -> Result<()> {
    group::hand_out(comm.comm.group().clone(), &out)
}

pub fn compare(one: Ref<Communicator>, other: Ref<Communicator>, result: Out<c_int>) -> Result<()> {
    result.set(group::likeness_code(one.comm.compare(&other.comm)));
    Ok(())
}

pub fn is_inter(comm: Ref<Communicator>, flag: Out<c_int>) -> Result<()> {
    flag.set(comm.comm.is_inter().into());
    Ok(())
}

fn remote(comm: &Communicator) -> Result<&Group> {
    match comm.comm.remote_group() {
        Some(group) => Ok(group),
        None => bail!(MPI_ERR_COMM, "only an intercommunicator has a remote group"),
    }
}

pub fn remote_size(comm: Ref<Communicator>, size: Out<c_int>) -> Result<()> {
    size.set(remote(&comm)?.size() as c_int);
    Ok(())
}

pub fn remote_group(comm: Ref<Communicator>, out: Out<MPI_Group>) -> Result<()> {
    group::hand_out(remote(&comm)?.clone(), &out)
}

pub fn topology(comm: Ref<Communicator>, kind: Out<c_int>) -> Result<()> {
    kind.set(match comm.comm.topology() {
        Some(Topology::Grid(_)) => MPI_CART,
        Some(Topology::Graph(_)) => MPI_GRAPH,
        Some(Topology::Adjacency(_)) => MPI_DIST_GRAPH,
        _ => MPI_UNDEFINED,
    });
    Ok(())
}

/// No hint changes how a communicator works, and MPI lets a library ignore those.
pub fn set_info(_comm: Ref<Communicator>, _hints: Option<Ref<Info>>) -> Result<()> {
    Ok(())
}

/// MPI has this report only the hints that are in use.
pub fn get_info(_comm: Ref<Communicator>, out: Out<MPI_Info>) -> Result<()> {
    Info::default().hand_out(&out)
}

pub fn free(comm: Out<MPI_Comm>) -> Result<()> {
    handle::check_removable::<Communicator>(comm.get(), "comm")?;
    attribute::delete_all(&handle::get::<Communicator>(comm.get(), "comm")?)?;
    handle::remove::<Communicator>(comm.get(), "comm")?;
    comm.set(MPI_COMM_NULL);
    Ok(())
}
