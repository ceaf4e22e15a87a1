//! What the race checker sees of a C program besides its calls: loads, stores and threads.
//!
//! Nothing is preloaded and no symbol is exported for it. When a checked program starts the
//! library, its imports of the functions that matter are pointed at hooks, so an unchecked
//! run pays nothing and any launcher will do.
#![allow(unsafe_code, reason = "it reads and redirects the running program")]

mod atomics;
mod copies;
mod entry;
mod handlers;
mod hook;
mod object;
mod openmp;
mod order;
mod pthreads;
mod reuse;
mod runs;
mod sites;
mod trap;

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, MutexGuard, PoisonError};

use farside_rma::Runtime;
use farside_transport::Check;

use crate::native::{self, Hooks, Sight};
pub use entry::{Library, attach};
use object::Object;
pub use trap::Aside;

/// The starts of the names of files whose locks and threads are no part of the program.
const SYSTEM: &str = "ld-linux libc.so libfabric libgcc_s libibverbs libpthread linux-vdso";
const OPENMP: &str = "libgomp libiomp libomp";

static PROGRAM: Mutex<Program> = Mutex::new(Program {
    known: Vec::new(),
    followed: Vec::new(),
    instrumented: Vec::new(),
    shows_all_order: None,
});
/// The code of the followed files. Signal handlers read it, so an old list is never freed.
static CODE: AtomicPtr<Vec<Range<usize>>> = AtomicPtr::new(std::ptr::null_mut());
static TRAPS: AtomicBool = AtomicBool::new(false);

struct Program {
    /// Every file that was looked at, followed or not.
    known: Vec<Object>,
    followed: Vec<Object>,
    /// An address in each file that `farside cc --check` built.
    instrumented: Vec<usize>,
    /// Unknown until the program makes a thread.
    shows_all_order: Option<bool>,
}

/// The files that were loaded before the library started. Those that it loads are not followed.
pub struct Loaded {
    objects: Vec<Object>,
    was_alone: bool,
}

impl Loaded {
    /// To be called before the library starts.
    pub fn now() -> Self {
        Self { objects: Object::all(), was_alone: crate::threads::count() == Some(1) }
    }

    /// Follows the program from here on, if its races are being checked.
    pub fn follow(self, runtime: &Runtime) {
        let Some(check) = runtime.settings().check else { return };
        let is_instrumented = {
            let mut program = lock(&PROGRAM);
            program.known = Object::all();
            program.known.retain(|object| !self.objects.contains(object));
            !program.instrumented.is_empty()
        };
        let traps = check == Check::Trap;
        TRAPS.store(traps, Relaxed);
        let sight = match (traps, is_instrumented) {
            (true, _) => Sight::Trapped,
            (false, true) => Sight::Instrumented,
            (false, false) => Sight::None,
        };
        native::attach(Hooks { drain: sites::drain, watch: trap::watch, sight });
        extern "C" fn stop_in_child() {
            entry::turn(false);
            trap::turn_off();
        }
        // SAFETY: the handler only stores to atomics.
        unsafe { libc::pthread_atfork(None, None, Some(stop_in_child)) };
        sites::set_role(|role| sites::Role { is_first: true, ..role });
        entry::turn(true);
        follow_new_files();
        handlers::adopt();
        if traps {
            trap::start(self.was_alone);
        }
    }
}

/// To be called before the library ends.
pub fn stop() {
    if entry::is_on() {
        trap::stop();
        sites::drain();
        entry::turn(false);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Hooks the files that were loaded since the last call. The loader is never entered with the
/// lock held, as it runs constructors that come here.
fn follow_new_files() {
    let all = Object::all();
    let (mut new, instrumented) = {
        let mut program = lock(&PROGRAM);
        let new: Vec<_> = all.iter().filter(|it| !program.known.contains(it)).cloned().collect();
        program.known.extend(new.iter().cloned());
        (new, program.instrumented.clone())
    };
    if new.is_empty() {
        return;
    }
    let malloc = Object::find(c"malloc", &all).unwrap_or(0);
    new.retain(|object| {
        let is_named = |names: &str| names.split(' ').any(|it| object.file_name().starts_with(it));
        let is_ours = object.holds(stop as *const () as usize) || is_named(SYSTEM);
        let is_kept =
            !is_ours && (object.is_main() || !object.holds(malloc)) && object.keep_loaded();
        if is_kept && is_named(OPENMP) {
            // Its threads must be known to the traps, but its locks are not the program's.
            let mut hooks = pthreads::hooks();
            hooks.retain(|hook| hook.name == "pthread_create" && TRAPS.load(Relaxed));
            let _ = hook::install(&hooks, object, &all);
            return false;
        }
        is_kept
    });
    for object in &new {
        let mut hooks =
            [pthreads::hooks(), openmp::hooks(), reuse::hooks(&all), handlers::hooks()].concat();
        let is_instrumented = instrumented.iter().any(|&address| object.holds(address));
        if is_instrumented || TRAPS.load(Relaxed) {
            hooks.extend(copies::hooks());
        } else if !instrumented.is_empty() && object.calls_mpi() {
            native::note(&format!(
                "the loads and stores of {} went unseen; build it with `farside cc --check` too",
                object.file_name()
            ));
        }
        if let Err(error) = hook::install(&hooks, object, &all) {
            native::note(&format!("threads in {} went unseen: {error}", object.file_name()));
        }
    }
    let mut program = lock(&PROGRAM);
    program.followed.extend(new);
    program.shows_all_order = None;
    let code = program.followed.iter().flat_map(Object::code).collect();
    CODE.store(Box::into_raw(Box::new(code)), Release);
}

/// Whether `address` is in the program's code, and not in the C library's or ours.
fn is_programs(address: usize) -> bool {
    code_from(address).is_some()
}

/// The program's code from `address` on.
fn code_from(address: usize) -> Option<&'static [u8]> {
    // SAFETY: the list is null, or leaked and never changed, and its files are kept loaded.
    unsafe {
        let code = CODE.load(Acquire).as_ref()?.iter().find(|code| code.contains(&address))?;
        Some(std::slice::from_raw_parts(address as *const u8, code.end - address))
    }
}

/// Whether a thread that starts in `routine` may be a strand of its own. It may not if the program
/// could order it in a way that goes unseen, as that would be a false alarm.
fn may_fork(routine: usize) -> bool {
    if !entry::is_on() {
        return false;
    }
    let _aside = Aside::new();
    follow_new_files();
    let program = &mut *lock(&PROGRAM);
    let is_instrumented = |it: &Object| program.instrumented.iter().any(|&at| it.holds(at));
    let is_own = |object: &Object| object.is_main() || object.calls_mpi();
    let shows_all_order = *program.shows_all_order.get_or_insert_with(|| {
        let mut plain = program.followed.iter().filter(|it| !is_instrumented(it) && is_own(it));
        let hiding = plain.find(|object| atomics::are_in(object));
        if let Some(object) = hiding {
            native::note(&format!(
                "a rank's threads were taken as one, as {} may order them with atomics that go \
                 unseen; build it with `farside cc --check` to find races between them",
                object.file_name()
            ));
        }
        hiding.is_none()
    });
    // Any other library's pool of threads has its own ways of handing out work.
    let starts_std_threads = |it: &Object| it.file_name().contains("c++.so");
    let home = program.followed.iter().find(|object| object.holds(routine));
    shows_all_order
        && home.is_some_and(|it| is_instrumented(it) || starts_std_threads(it) || is_own(it))
}
