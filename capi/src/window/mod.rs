//! Windows: making, describing and freeing them.

pub mod access;
pub mod epoch;
pub mod fast;
mod hints;

use std::sync::Arc;

use farside_rma::Comm;
use farside_rma::window::{self as rma, Flavor, Options};
use farside_transport::LocalSpan;

use crate::abi::*;
use crate::argument::{self, Out, OutCount, Size, conversions};
use crate::attribute::{self, Attributed, Attributes, Keys};
use crate::communicator::Communicator;
use crate::error::handler::{Handled, HandlerSlot, Recipient};
use crate::error::{Error, Result, bail};
use crate::group;
use crate::handle::{self, Ref, object};
use crate::info::Info;
use hints::Hints;

/// What an `MPI_Win` stands for.
pub struct Window {
    inner: rma::Window,
    /// The values that predefined attributes point to.
    size: MPI_Aint,
    unit: c_int,
    flavor: c_int,
    hints: Hints,
    errhandler: HandlerSlot,
    attributes: Attributes<Self>,
}

object!(Window, Window, MPI_Win, MPI_WIN_NULL);

impl Handled for Window {
    fn errhandler(&self) -> &HandlerSlot {
        &self.errhandler
    }
}

impl Attributed for Window {
    fn attributes(&self) -> &Attributes<Self> {
        &self.attributes
    }

    fn keys() -> &'static Keys<Self> {
        static KEYS: Keys<Window> = Keys::new();
        &KEYS
    }

    fn predefined(&self, key: c_int) -> Result<Option<*mut c_void>> {
        fn address<T>(value: &T) -> *mut c_void {
            std::ptr::from_ref(value).cast_mut().cast()
        }
        Ok(Some(match key {
            MPI_WIN_BASE => base_of(&self.inner),
            MPI_WIN_SIZE => address(&self.size),
            MPI_WIN_DISP_UNIT => address(&self.unit),
            MPI_WIN_CREATE_FLAVOR => address(&self.flavor),
            MPI_WIN_MODEL => address::<c_int>(const { &MPI_WIN_UNIFIED }),
            _ => return Err(attribute::unknown_key::<Self>(key)),
        }))
    }
}

/// A rank of a window, or none for `MPI_PROC_NULL`.
#[derive(Clone, Copy)]
pub struct Target(Option<usize>);

conversions! {
    [] c_int => Target = |rank, name| {
        (rank != MPI_PROC_NULL).then(|| argument::rank(rank, name)).transpose().map(Target)
    };
}

/// An empty part of a shared window is at null, as in MPICH. DASH detaches any other address.
fn base_of(window: &rma::Window) -> *mut c_void {
    let LocalSpan { base, len } = window.memory();
    if len == 0 && window.flavor() == Flavor::Shared { std::ptr::null_mut() } else { base.cast() }
}

/// Makes a window with `construct`. `base` is where the program wants its memory's address.
fn make(
    (size, unit): (i64, i64),
    info: Result<Option<Ref<Info>>>,
    comm: &Comm,
    (base, out): (Option<Result<Out<*mut c_void>>>, Result<Out<MPI_Win>>),
    construct: impl FnOnce(&Comm, usize, usize, &Options) -> farside_rma::Result<rma::Window>,
) -> Result<()> {
    let check = || {
        let len = argument::size(size, "size")?;
        if unit <= 0 {
            bail!(MPI_ERR_DISP, "disp_unit is {unit}, and must be positive");
        }
        let info = info?;
        Ok((len, hints::options(info.as_deref())?, info, base.transpose()?, out?))
    };
    // The other ranks are waiting for this one, and a unit of zero fails on them all.
    let refuse = |_: &Error| drop(rma::Window::allocate(comm, 0, 0, &Options::default()));
    let (len, options, info, base, out) = check().inspect_err(refuse)?;
    let inner = construct(comm, len, unit as usize, &options)?;
    base.inspect(|base| base.set(base_of(&inner)));
    out.set(handle::insert(Window {
        size: size as MPI_Aint,
        unit: unit.try_into().unwrap_or(MPI_UNDEFINED),
        flavor: match inner.flavor() {
            Flavor::Allocated => MPI_WIN_FLAVOR_ALLOCATE,
            Flavor::Shared => MPI_WIN_FLAVOR_SHARED,
            Flavor::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
            _ => MPI_WIN_FLAVOR_CREATE,
        },
        hints: Hints::new(&inner, info.as_deref()),
        inner,
        errhandler: HandlerSlot::default(),
        attributes: Attributes::default(),
    })?);
    Ok(())
}

pub fn allocate(
    size: i64,
    unit: i64,
    info: Result<Option<Ref<Info>>>,
    comm: Ref<Communicator>,
    base: Result<Out<*mut c_void>>,
    win: Result<Out<MPI_Win>>,
) -> Result<()> {
    make((size, unit), info, &comm.comm, (Some(base), win), rma::Window::allocate)
}

pub fn allocate_shared(
    size: i64,
    unit: i64,
    info: Result<Option<Ref<Info>>>,
    comm: Ref<Communicator>,
    base: Result<Out<*mut c_void>>,
    win: Result<Out<MPI_Win>>,
) -> Result<()> {
    make((size, unit), info, &comm.comm, (Some(base), win), rma::Window::allocate_shared)
}

pub fn create(
    base: *mut c_void,
    size: i64,
    unit: i64,
    info: Result<Option<Ref<Info>>>,
    comm: Ref<Communicator>,
    win: Result<Out<MPI_Win>>,
) -> Result<()> {
    make((size, unit), info, &comm.comm, (None, win), |comm, len, unit, options| {
        // SAFETY: MPI has the program keep the memory until it frees the window.
        unsafe { rma::Window::create(comm, LocalSpan::new(base.cast(), len), unit, options) }
    })
}

pub fn create_dynamic(
    info: Result<Option<Ref<Info>>>,
    comm: Ref<Communicator>,
    win: Result<Out<MPI_Win>>,
) -> Result<()> {
    make((0, 1), info, &comm.comm, (None, win), |comm, _, _, options| {
        rma::Window::dynamic(comm, options)
    })
}

pub fn attach(win: Ref<Window>, base: *mut c_void, size: Size) -> Result<()> {
    // SAFETY: MPI has the program keep the memory until it detaches it or frees the window.
    Ok(unsafe { win.inner.attach(LocalSpan::new(base.cast(), size.0)) }?)
}

pub fn detach(win: Ref<Window>, base: *const c_void) -> Result<()> {
    Ok(win.inner.detach(base.cast())?)
}

pub fn free(win: Out<MPI_Win>) -> Result<()> {
    let window = handle::get::<Window>(win.get(), "win")?;
    window.inner.check_idle()?;
    attribute::delete_all(&window)?;
    let recipient = Recipient::of(&window);
    drop(window);
    let window = Arc::into_inner(handle::remove::<Window>(win.get(), "win")?);
    win.set(MPI_WIN_NULL);
    let outcome = match window {
        Some(window) => window.inner.free().map_err(Error::from),
        None => Err(Error::new(MPI_ERR_WIN, "another thread is still in a call on the window")),
    };
    outcome.map_err(|error| error.to(recipient))
}

pub fn group(win: Ref<Window>, out: Out<MPI_Group>) -> Result<()> {
    group::hand_out(win.inner.group().clone(), &out)
}

pub fn shared_query(
    win: Ref<Window>,
    rank: Target,
    size: Out<MPI_Aint>,
    unit: OutCount,
    base: Out<*mut c_void>,
) -> Result<()> {
    let (memory, its_unit) = win.inner.shared_query(rank.0)?;
    unit.set(its_unit as i64)?;
    size.set(memory.len as MPI_Aint);
    // An empty part has a place only in a contiguous block, where programs find its neighbours
    // from it.
    let is_nowhere = memory.len == 0 && win.hints.is_noncontiguous();
    base.set(if is_nowhere { std::ptr::null_mut() } else { memory.base.cast() });
    Ok(())
}

pub fn get_info(win: Ref<Window>, out: Out<MPI_Info>) -> Result<()> {
    win.hints.in_effect().hand_out(&out)
}

pub fn set_info(win: Ref<Window>, info: Option<Ref<Info>>) -> Result<()> {
    win.hints.update(&win.inner, info.as_deref());
    Ok(())
}
