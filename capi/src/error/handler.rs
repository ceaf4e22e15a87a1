//! Error handlers, and which one gets an error.

use std::io::Write;
use std::sync::{Arc, Mutex, Once};

use super::{Error, Result, bail, code};
use crate::abi::*;
use crate::argument::{Out, required};
use crate::communicator::Communicator;
use crate::handle::{self, Kind, Object, Ref, object};
use crate::window::Window;
use crate::{environment, lock};

/// The owner of a call that returns its errors whatever the program has set.
pub const NO_HANDLER: Owner = Owner::Handler(MPI_ERRORS_RETURN);

/// Whose handler gets the errors of a call.
#[derive(Clone, Copy)]
pub enum Owner {
    /// The call is about no object.
    Library,
    Communicator(MPI_Comm),
    Window(MPI_Win),
    /// No file can be opened, so this is `MPI_FILE_NULL`.
    File,
    /// The call is given its handler.
    Handler(MPI_Errhandler),
}

impl From<MPI_Comm> for Owner {
    #[inline]
    fn from(comm: MPI_Comm) -> Self {
        Self::Communicator(comm)
    }
}

impl From<MPI_Win> for Owner {
    #[inline]
    fn from(win: MPI_Win) -> Self {
        Self::Window(win)
    }
}

impl From<MPI_File> for Owner {
    fn from(_: MPI_File) -> Self {
        Self::File
    }
}

impl From<MPI_Errhandler> for Owner {
    fn from(handler: MPI_Errhandler) -> Self {
        Self::Handler(handler)
    }
}

/// For the calls that free a handle.
impl<H: Handle + Into<Owner>> From<*mut H> for Owner {
    fn from(handle: *mut H) -> Self {
        // SAFETY: only rows convert pointers, and MPI has the caller vouch for one that is not null.
        unsafe { handle.as_ref() }.map_or(Self::Library, |&handle| handle.into())
    }
}

impl Owner {
    /// Who gets its errors at present.
    pub fn recipient(self) -> Recipient {
        let own = match self {
            Self::Library => None,
            Self::Communicator(comm) => Recipient::find::<Communicator>(comm),
            Self::Window(win) => Recipient::find::<Window>(win),
            Self::File => Some(Recipient { handler: FILES.get(), object: MPI_FILE_NULL.bits() }),
            Self::Handler(handler) => {
                Handler::predefined(handler).map(|handler| Recipient { handler, object: 0 })
            }
        };
        // MPI-4 moved errors without an object from `MPI_COMM_WORLD` to `MPI_COMM_SELF`. Programs
        // written for either get what they expect.
        let this_rank = || {
            let comm = handle::get::<Communicator>(MPI_COMM_SELF, "comm").ok()?;
            let handler = lock(&comm.errhandler.0).clone()?;
            Some(Recipient { handler, object: MPI_COMM_SELF.bits() })
        };
        own.or_else(this_rank)
            .or_else(|| Recipient::find::<Communicator>(MPI_COMM_WORLD))
            .unwrap_or(Recipient { handler: Handler::Fatal, object: 0 })
    }
}

/// An object that has an error handler.
pub trait Handled: Object {
    fn errhandler(&self) -> &HandlerSlot;
}

/// A handler, with the handle of the object that it is called for.
pub struct Recipient {
    handler: Handler,
    object: usize,
}

impl Recipient {
    /// The present handler of `object`.
    pub fn of<K: Handled>(object: &Ref<K>) -> Self {
        Self { handler: object.errhandler().get(), object: object.handle().bits() }
    }

    fn find<K: Handled>(handle: K::Handle) -> Option<Self> {
        handle::get::<K>(handle, "").ok().map(|object| Self::of(&object))
    }

    /// Runs the handler, and returns the code as it leaves it.
    fn handle(mut self, call: &str, message: &dyn std::fmt::Display, mut code: c_int) -> c_int {
        match &self.handler {
            Handler::Return => {}
            Handler::Fatal | Handler::Abort => {
                let (class, name) = code::classify(code);
                report(format_args!("{call}: {message} ({name})"));
                environment::abort_job(if (1..256).contains(&class) { class } else { 1 });
            }
            // SAFETY: the program gave this function for objects of this kind.
            Handler::Custom(custom) => unsafe { (custom.function)(&mut self.object, &mut code) },
        }
        code
    }
}

/// Writes one line to standard error, in one piece so that ranks do not interleave.
pub fn report(message: std::fmt::Arguments<'_>) {
    let rank = environment::world_rank().map(|rank| format!("rank {rank}: ")).unwrap_or_default();
    let _ = std::io::stderr().write_all(format!("farside: {rank}{message}\n").as_bytes());
}

/// Gives the failure of `call` to its handler, and returns the code for the program.
#[cold]
pub fn raise(call: &str, owner: Owner, mut error: Error) -> c_int {
    let recipient = error.0.recipient.take().unwrap_or_else(|| owner.recipient());
    if matches!(owner, Owner::File) && lock(&FILES.0).is_none() {
        // By default these errors are only returned, and few programs look: output would vanish.
        static WARNED: Once = Once::new();
        WARNED.call_once(|| report(format_args!("{call}: {error}")));
    }
    let code = error.code(call);
    recipient.handle(call, &error, code)
}

#[derive(Clone)]
enum Handler {
    Fatal,
    Abort,
    Return,
    Custom(Arc<Errhandler>),
}

impl Handler {
    fn predefined(handle: MPI_Errhandler) -> Option<Self> {
        match handle {
            MPI_ERRORS_ARE_FATAL => Some(Self::Fatal),
            MPI_ERRORS_ABORT => Some(Self::Abort),
            MPI_ERRORS_RETURN => Some(Self::Return),
            _ => None,
        }
    }

    /// The handler behind `handle`, which must suit objects of `kind`.
    fn find(handle: MPI_Errhandler, kind: &str) -> Result<Self> {
        if let Some(handler) = Self::predefined(handle) {
            return Ok(handler);
        }
        let custom = handle::get::<Errhandler>(handle, "errhandler")?;
        if custom.kind != kind {
            bail!(MPI_ERR_ERRHANDLER, "errhandler is for a {}, not for a {kind}", custom.kind);
        }
        Ok(Self::Custom(custom.shared()))
    }

    /// A handle that the program must free.
    fn issue(self) -> Result<MPI_Errhandler> {
        Ok(match self {
            Self::Fatal => MPI_ERRORS_ARE_FATAL,
            Self::Abort => MPI_ERRORS_ABORT,
            Self::Return => MPI_ERRORS_RETURN,
            Self::Custom(custom) => {
                let (handle, copies) = &mut *lock(&custom.issued);
                if *copies == 0 {
                    *handle = handle::insert_shared(custom.clone())?;
                }
                *copies += 1;
                *handle
            }
        })
    }
}

/// An object's handler: `None` until the program sets one.
#[derive(Default)]
pub struct HandlerSlot(Mutex<Option<Handler>>);

static FILES: HandlerSlot = HandlerSlot(Mutex::new(None));

impl HandlerSlot {
    fn get(&self) -> Handler {
        let default = if std::ptr::eq(self, &FILES) { Handler::Return } else { Handler::Fatal };
        lock(&self.0).clone().unwrap_or(default)
    }
}

impl Clone for HandlerSlot {
    fn clone(&self) -> Self {
        Self(Mutex::new(lock(&self.0).clone()))
    }
}

type Function<H> = unsafe extern "C" fn(*mut H, *mut c_int, ...);

/// A handler that the program made.
pub struct Errhandler {
    function: Function<usize>,
    kind: &'static str,
    /// Its handle, and how many copies of that the program has yet to free. They are all equal, as
    /// programs compare them.
    issued: Mutex<(MPI_Errhandler, usize)>,
}

object!(Errhandler, Errhandler, MPI_Errhandler, MPI_ERRHANDLER_NULL);

const FILE: &str = "file";

fn make<H: Handle>(kind: &'static str, function: Option<Function<H>>) -> Result<MPI_Errhandler> {
    let function = required(function, "the function")?;
    // SAFETY: the signatures differ in what a pointer points to, and a handle wraps a `usize`.
    let function = unsafe { std::mem::transmute::<Function<H>, Function<usize>>(function) };
    let issued = Mutex::new((MPI_ERRHANDLER_NULL, 0));
    Handler::Custom(Arc::new(Errhandler { function, kind, issued })).issue()
}

pub fn create<K: Handled>(
    function: Option<Function<K::Handle>>,
    handler: Out<MPI_Errhandler>,
) -> Result<()> {
    handler.set(make(K::KIND.noun(), function)?);
    Ok(())
}

pub fn set<K: Handled>(object: Ref<K>, handler: MPI_Errhandler) -> Result<()> {
    *lock(&object.errhandler().0) = Some(Handler::find(handler, K::KIND.noun())?);
    Ok(())
}

pub fn get<K: Handled>(object: Ref<K>, handler: Out<MPI_Errhandler>) -> Result<()> {
    handler.set(object.errhandler().get().issue()?);
    Ok(())
}

pub fn call<K: Handled>(object: Ref<K>, code: c_int) -> Result<()> {
    let call = match K::KIND {
        Kind::Window => "MPI_Win_call_errhandler",
        _ => "MPI_Comm_call_errhandler",
    };
    let message = format!("the program raised error {code}: {}", code::text(code));
    Recipient::of(&object).handle(call, &message, code);
    Ok(())
}

pub fn free(handler: Out<MPI_Errhandler>) -> Result<()> {
    if Handler::predefined(handler.get()).is_none() {
        let custom = handle::get::<Errhandler>(handler.get(), "errhandler")?.shared();
        let (handle, copies) = &mut *lock(&custom.issued);
        *copies -= 1;
        if *copies == 0 {
            handle::remove::<Errhandler>(*handle, "errhandler")?;
        }
    }
    handler.set(MPI_ERRHANDLER_NULL);
    Ok(())
}

pub fn create_for_files(
    function: Option<MPI_File_errhandler_function>,
    handler: Out<MPI_Errhandler>,
) -> Result<()> {
    handler.set(make(FILE, function)?);
    Ok(())
}

pub fn set_for_files(file: MPI_File, handler: MPI_Errhandler) -> Result<()> {
    *lock(&slot_of_file(file)?.0) = Some(Handler::find(handler, FILE)?);
    Ok(())
}

pub fn get_for_files(file: MPI_File, handler: Out<MPI_Errhandler>) -> Result<()> {
    handler.set(slot_of_file(file)?.get().issue()?);
    Ok(())
}

fn slot_of_file(file: MPI_File) -> Result<&'static HandlerSlot> {
    if file != MPI_FILE_NULL {
        bail!(MPI_ERR_FILE, "file ({:#x}) is not a handle of any file", file.bits());
    }
    Ok(&FILES)
}
