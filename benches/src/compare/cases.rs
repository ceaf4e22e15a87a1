//! The cases of `rmabench.c`.

use crate::results::Unit::{
    GigabytesPerSecond, Microseconds, MillionsPerSecond, ThousandsPerSecond,
};
use crate::results::{Subject, Unit, WindowKind};

/// Which summaries a case counts in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// One 8-byte operation and its completion. It counts as `Timed` too.
    Small,
    Timed,
    /// Its ratio would swamp a mean (`busy_*`), or its figures trade against each other.
    Apart,
}

/// A case, as `rmabench` names it on its command line.
#[derive(Debug, PartialEq, Eq)]
pub struct Case {
    pub name: &'static str,
    unit: Unit,
    pub class: Class,
}

const fn case(name: &'static str, unit: Unit, class: Class) -> Case {
    Case { name, unit, class }
}

pub const CASES: &[Case] = &[
    case("put8", Microseconds, Class::Small),
    case("get8", Microseconds, Class::Small),
    case("fop", Microseconds, Class::Small),
    case("cas", Microseconds, Class::Small),
    case("acc8", Microseconds, Class::Small),
    case("acc64k", Microseconds, Class::Timed),
    case("gacc4k", Microseconds, Class::Timed),
    case("put_rate", MillionsPerSecond, Class::Timed),
    case("put_bw", GigabytesPerSecond, Class::Timed),
    case("get_bw", GigabytesPerSecond, Class::Timed),
    case("put_strided", Microseconds, Class::Timed),
    case("lock_put", Microseconds, Class::Small),
    case("fence_put", Microseconds, Class::Timed),
    case("pscw_put", Microseconds, Class::Timed),
    case("busy_put8", Microseconds, Class::Apart),
    case("busy_fop", Microseconds, Class::Apart),
    case("win_cycle", Microseconds, Class::Timed),
    case("pingpong", Microseconds, Class::Timed),
    case("barrier", Microseconds, Class::Timed),
    case("allreduce", Microseconds, Class::Timed),
    case("snapshot", ThousandsPerSecond, Class::Apart),
];

impl Case {
    pub fn named(name: &str) -> Option<&'static Self> {
        CASES.iter().find(|case| case.name == name)
    }

    /// The figures that it prints, in order.
    pub fn subjects(&self, window: WindowKind) -> Vec<Subject> {
        let names = match self.name {
            "snapshot" => &["snap_scans", "snap_collects", "snap_updates"],
            _ => std::slice::from_ref(&self.name),
        };
        names.iter().map(|case| Subject { window, case, bytes: None, unit: self.unit }).collect()
    }
}
