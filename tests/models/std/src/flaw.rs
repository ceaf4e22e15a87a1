//! Breaking the product's code on purpose, without changing it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;
use std::path::Path;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release};

/// What is wrong with the accesses of one function, which is named as `file::function`.
#[derive(Clone, Copy, Debug)]
pub enum Flaw {
    NoAcquire(&'static str),
    NoRelease(&'static str),
    /// Its fences, wakes, stores, subtractions and settings of bits do nothing.
    Omitted(&'static str),
}

thread_local! {
    pub(crate) static FLAW: Cell<Option<Flaw>> = const { Cell::new(None) };
    /// Whether any access has been given the flaw.
    pub(crate) static IS_APPLIED: Cell<bool> = const { Cell::new(false) };
    static FUNCTIONS: RefCell<BTreeMap<*const Location<'static>, String>> = RefCell::default();
}

#[track_caller]
pub(crate) fn weakened(order: Ordering) -> Ordering {
    match (FLAW.get(), order) {
        (Some(Flaw::NoAcquire(function)), Acquire) if is_called_by(function) => Relaxed,
        (Some(Flaw::NoAcquire(function)), AcqRel) if is_called_by(function) => Release,
        (Some(Flaw::NoRelease(function)), Release) if is_called_by(function) => Relaxed,
        (Some(Flaw::NoRelease(function)), AcqRel) if is_called_by(function) => Acquire,
        _ => order,
    }
}

#[track_caller]
pub(crate) fn is_omitted() -> bool {
    matches!(FLAW.get(), Some(Flaw::Omitted(function)) if is_called_by(function))
}

#[track_caller]
fn is_called_by(function: &str) -> bool {
    let caller = Location::caller();
    let is_it = FUNCTIONS.with_borrow_mut(|known| {
        known.entry(caller).or_insert_with(|| function_around(caller)) == function
    });
    IS_APPLIED.set(IS_APPLIED.get() || is_it);
    is_it
}

fn function_around(place: &Location) -> String {
    let file = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../..")).join(place.file());
    let source = std::fs::read_to_string(&file).expect("tests run beside their sources");
    let before = source.lines().take(place.line() as usize);
    let name = before.filter_map(|line| line.split_once("fn ")?.1.split(['(', '<']).next()).last();
    format!("{}::{}", file.file_stem().unwrap_or_default().display(), name.unwrap_or_default())
}
