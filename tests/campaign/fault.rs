//! The faults of a campaign, and how each must end its job.

use std::fmt;

use fastrand::Rng;
use rustix::process::Signal;

/// What the victim is doing, in the order of `rounds.h`.
const PHASES: [&str; 5] = ["start", "lock", "transfer", "collective", "finalize"];
const ENDING: [(Signal, &str); 4] = [
    (Signal::TERM, "SIGTERM"),
    (Signal::INT, "SIGINT"),
    (Signal::HUP, "SIGHUP"),
    (Signal::QUIT, "SIGQUIT"),
];

/// One of the launcher's two processes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Process {
    Front,
    Supervisor,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    Kill,
    Segfault,
    Abort,
    /// `_exit`, in the middle of a call.
    Vanish(i32),
    Exit(i32),
    MpiAbort(i32),
    /// The rank is stopped, and goes on after so many milliseconds.
    Pause(u64),
    /// The rank is stopped for good, and then the launcher gets the signal.
    Freeze(Process, Signal),
    Launcher(Process, Signal),
}

pub struct Fault {
    /// An index into the campaign's backends.
    pub backend: usize,
    pub ranks: usize,
    pub victim: usize,
    /// An index into [`PHASES`].
    pub phase: usize,
    pub round: u32,
    /// How far into the phase it comes, from 0 to 1.
    pub share: f64,
    pub act: Act,
}

/// The faults that follow from `seed`. Each pass has every act in every phase on every backend, in a
/// random order.
pub fn series(seed: u64, backends: usize) -> impl Iterator<Item = Fault> {
    let mut random = Rng::with_seed(seed);
    std::iter::repeat_with(move || {
        let mut pass = Vec::new();
        for (backend, phase) in (0..backends).flat_map(|it| (0..PHASES.len()).map(move |n| (it, n)))
        {
            for act in acts(&mut random, phase) {
                let ranks = random.usize(3..=4);
                let (victim, round, share) = (random.usize(..ranks), random.u32(..8), random.f64());
                pass.push(Fault { backend, ranks, victim, phase, round, share, act });
            }
        }
        random.shuffle(&mut pass);
        pass
    })
    .flatten()
}

fn acts(random: &mut Rng, phase: usize) -> Vec<Act> {
    let (code, signal) = (random.i32(2..60), ENDING[random.usize(..ENDING.len())].0);
    let process = if random.bool() { Process::Front } else { Process::Supervisor };
    let mut acts = vec![
        Act::Kill,
        Act::Segfault,
        Act::Abort,
        Act::Vanish(0),
        Act::Vanish(code),
        Act::Pause(random.u64(..300)),
        Act::Freeze(process, if random.bool() { signal } else { Signal::KILL }),
    ];
    for process in [Process::Front, Process::Supervisor] {
        acts.extend([signal, Signal::KILL].map(|signal| Act::Launcher(process, signal)));
    }
    // The other two are one call each.
    if !matches!(PHASES[phase], "start" | "finalize") {
        acts.extend([Act::Exit(0), Act::Exit(code), Act::MpiAbort(code)]);
    }
    acts
}

impl Fault {
    pub fn phase_name(&self) -> &'static str {
        PHASES[self.phase]
    }

    pub fn ends_job(&self) -> bool {
        !matches!(self.act, Act::Pause(_))
    }

    /// The last two arguments of `victim.c`.
    pub fn orders(&self) -> (&'static str, i32) {
        match self.act {
            Act::Kill => ("raise", Signal::KILL.as_raw()),
            Act::Segfault => ("segfault", 0),
            Act::Abort => ("abort", 0),
            Act::Vanish(code) => ("_exit", code),
            Act::Exit(code) => ("exit", code),
            Act::MpiAbort(code) => ("MPI_Abort", code),
            Act::Pause(_) | Act::Freeze(..) => ("raise", Signal::STOP.as_raw()),
            Act::Launcher(Process::Front, signal) => ("front", signal.as_raw()),
            Act::Launcher(Process::Supervisor, signal) => ("supervisor", signal.as_raw()),
        }
    }

    /// The status that a shell must see, and how the launcher's last line must start.
    pub fn verdict(&self) -> (i32, String) {
        let rank = |status, what: &str| (status, format!("farside: rank {} {what}", self.victim));
        let killed =
            |signal, name| rank(128 + signal, &format!("was killed by signal {signal} ({name})"));
        match self.act {
            Act::Kill => killed(9, "SIGKILL"),
            Act::Segfault => killed(11, "SIGSEGV"),
            Act::Abort => killed(6, "SIGABRT"),
            // "without finalizing", or before its first word to the launcher, "while others wait".
            Act::Vanish(0) if self.phase_name() == "start" => rank(1, "exited w"),
            Act::Vanish(0) | Act::Exit(0) => rank(1, "exited without finalizing"),
            Act::Vanish(code) | Act::Exit(code) => {
                rank(code, &format!("exited with status {code}"))
            }
            Act::MpiAbort(code) => rank(code, &format!("aborted the job with code {code}")),
            Act::Pause(_) => (0, String::new()),
            Act::Freeze(process, signal) | Act::Launcher(process, signal) => {
                let message = match ENDING.iter().find(|(it, _)| *it == signal) {
                    Some((_, name)) => format!("ended the job on {name}"),
                    None if process == Process::Front => "ended the job on SIGKILL".into(),
                    None => "the job's supervisor was killed by signal 9".into(),
                };
                (128 + signal.as_raw(), format!("farside: {message}"))
            }
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ranks, victim, act, .. } = self;
        write!(f, "{act:?} with rank {victim} of {ranks} in {}", self.phase_name())
    }
}
