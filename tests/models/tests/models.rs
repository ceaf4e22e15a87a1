//! Each model holds, and fails with each flaw that is named beside it.

use std::model::Flaw::{NoAcquire, NoRelease, Omitted};
use std::model::check;

use farside_models::endpoint::stream::{self, Waiter};
use farside_models::shm;
use farside_models::window::{self, Epoch};
use transport::Interest;

#[test]
fn the_ring_delivers_across_its_end() {
    let flaws = [NoRelease("ring::push"), NoAcquire("ring::peek")];
    check(4, &flaws, shm::ring_wraps);
}

#[test]
fn the_ring_reuses_only_what_was_read() {
    check(4, &[NoRelease("ring::pop"), NoAcquire("ring::push")], shm::ring_is_full);
}

#[test]
fn an_urgent_message_wakes_its_receiver() {
    let flaws = [Omitted("mailbox::needs_waking"), Omitted("mailbox::fall_asleep")];
    for interest in [Interest::Urgent, Interest::Everything] {
        check(2, &flaws, move || shm::mailbox_wakes(interest));
    }
}

#[test]
fn a_new_writer_is_found() {
    let flaws = [NoRelease("mailbox::announce"), NoAcquire("mailbox::arrivals")];
    check(3, &flaws, shm::mailbox_names_arrivals);
}

#[test]
fn a_shared_copy_is_whole_on_return() {
    let flaws = [
        NoRelease("teamwork::open"),
        NoAcquire("teamwork::take"),
        NoRelease("teamwork::assist"),
        NoAcquire("teamwork::await_ended"),
    ];
    check(3, &flaws, || shm::copies_are_shared(1, false));
    check(3, &[Omitted("teamwork::assist")], || shm::copies_are_shared(1, true));
}

#[test]
fn origins_take_turns_at_a_board() {
    check(2, &[], || shm::copies_are_shared(2, false));
}

#[test]
fn a_stream_loses_no_byte_and_no_wake() {
    let flaws = [NoRelease("cells::swap"), NoAcquire("cells::load"), Omitted("cells::wake")];
    check(2, &flaws, || stream::bytes_flow(Waiter::Thread));
    check(2, &flaws[..2], || stream::bytes_flow(Waiter::Task));
}

#[test]
fn the_end_of_a_link_wakes_a_stream() {
    let flaws = [Omitted("cells::set_flags"), NoRelease("cells::set_flags")];
    check(2, &flaws, || stream::the_link_ends(Waiter::Thread));
    check(2, &[], || stream::the_link_ends(Waiter::Task));
}

#[test]
fn a_writer_excludes_every_other_lock() {
    use Epoch::*;
    for writer in [Exclusive, QuickExclusive, FurtherExclusive] {
        for other in [Exclusive, QuickExclusive, Shared, DeferredShared, All] {
            check(3, &[], move || window::locks_exclude(&[writer, other], false));
        }
    }
}

#[test]
fn locks_need_their_orderings() {
    use Epoch::*;
    for (epochs, flaw) in [
        ([Exclusive, Shared], NoRelease("atomics::atomic")),
        ([Exclusive, Shared], NoAcquire("control::read")),
        ([Exclusive, All], NoAcquire("atomics::atomic")),
        ([QuickExclusive, Shared], NoRelease("lock::unlock_exclusive_mapped")),
        ([QuickExclusive, All], NoRelease("lock::unlock_exclusive_mapped")),
        ([QuickExclusive, All], NoAcquire("lock::try_lock_exclusive")),
        ([QuickExclusive, All], Omitted("lock::try_lock_exclusive")),
    ] {
        check(2, &[flaw], move || window::locks_exclude(&epochs, false));
    }
}

#[test]
fn three_ranks_pass_the_gate_whoever_loses_patience() {
    use Epoch::*;
    for epochs in
        [[All, Exclusive, All], [QuickExclusive, All, Exclusive], [Shared, Exclusive, Shared]]
    {
        check(2, &[], move || window::locks_exclude(&epochs, true));
    }
}

#[test]
fn accumulates_exclude_one_another() {
    let flaws = [
        NoAcquire("accumulate_lock::try_take"),
        NoRelease("accumulate_lock::drop"),
        Omitted("accumulate_lock::wait_for"),
    ];
    check(3, &flaws, window::accumulates_exclude);
}
