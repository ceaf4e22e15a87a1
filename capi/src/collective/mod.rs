//! Collectives. Each is written once, and [`collectives!`] makes its three forms.

mod buffers;
mod movement;
mod neighbor;
mod reduction;

use farside_rma::{Collective, Root};
pub use movement::*;
pub use neighbor::*;
pub use reduction::*;

use crate::abi::*;
use crate::argument::{Out, conversions, negative};
use crate::communicator::Communicator;
use crate::error::Result;
use crate::handle::Ref;
use crate::request::{hand_out, hand_out_persistent};

conversions! {
    [] c_int => Root = |root, name| match root {
        MPI_ROOT => Ok(Root::Here),
        MPI_PROC_NULL => Ok(Root::Beside),
        ..0 => Err(negative(MPI_ERR_ROOT, root.into(), name)),
        _ => Ok(Root::Rank(root as usize)),
    };
}

/// The last arguments of a collective.
struct Call {
    comm: Ref<Communicator>,
    form: Form,
}

enum Form {
    Blocking,
    Started(Out<MPI_Request>),
    Persistent(Out<MPI_Request>),
}

impl Call {
    #[inline(always)]
    fn make(&self, collective: &Collective<'_>) -> Result<()> {
        let comm = &self.comm;
        // SAFETY: the buffers are those of the C call, which lends them whenever it is under way.
        unsafe {
            match &self.form {
                Form::Blocking => Ok(comm.comm.run(collective)?),
                Form::Started(out) => hand_out(comm.comm.start(collective)?, comm, out),
                Form::Persistent(out) => {
                    hand_out_persistent(comm.comm.prepare(collective)?, comm, out)
                }
            }
        }
    }

    /// The number of blocks in a buffer that has one for each rank.
    fn peers(&self) -> usize {
        self.comm.comm.peers().size()
    }

    fn is_root(&self, root: Root) -> bool {
        let comm = &self.comm.comm;
        root == Root::Here || !comm.is_inter() && root == Root::Rank(comm.rank())
    }
}

/// For each function, a module of its name with the bodies `run`, `start` and `prepare`.
macro_rules! collectives {
    ($(fn $name:ident($call:ident $(, $arg:ident: $type:ty)* $(,)?) $body:block)*) => {$(
        pub mod $name {
            use super::*;
            use $crate::argument::Out;
            use $crate::collective::{Call, Form};
            use $crate::communicator::Communicator;
            use $crate::info::Info;

            #[inline(always)]
            fn make($call: &Call, $($arg: $type),*) -> Result<()> $body

            #[inline]
            pub fn run($($arg: $type,)* comm: Ref<Communicator>) -> Result<()> {
                make(&Call { comm, form: Form::Blocking }, $($arg),*)
            }

            pub fn start(
                $($arg: $type,)* comm: Ref<Communicator>, out: Out<MPI_Request>,
            ) -> Result<()> {
                make(&Call { comm, form: Form::Started(out) }, $($arg),*)
            }

            pub fn prepare(
                $($arg: $type,)* comm: Ref<Communicator>, _hints: Option<Ref<Info>>,
                out: Out<MPI_Request>,
            ) -> Result<()> {
                make(&Call { comm, form: Form::Persistent(out) }, $($arg),*)
            }
        }
    )*};
}
use collectives;
