//! The simulation keeps the contract, repeats itself, and proves that the suite can fail.
#![allow(unsafe_code)]

use std::sync::Mutex;
use std::{panic, thread};

use farside_transport::sim::{Fault, Sim, SimOptions};
use farside_transport::{
    AtomicOp, Event, LocalSpan, Post, Posted, Rank, RemoteSpan, Result, Scalar, Ticket, Transport,
    Urgency, conformance,
};

fn run<T: Send>(sim: &mut Sim, program: impl Fn(Rank, &mut dyn Transport) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let program = &program;
        let ranks: Vec<_> = (sim.endpoints().into_iter().enumerate())
            .map(|(rank, mut transport)| scope.spawn(move || program(rank, &mut *transport)))
            .collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

fn with_fault(fault: Fault) -> SimOptions {
    let mut options = SimOptions::default();
    options.fault = Some(fault);
    options
}

#[test]
fn conforms() {
    let [plain, mut nic, mut narrow] = [SimOptions::default(); 3];
    nic.caps.offloaded = true;
    nic.supports_atomic =
        |scalar, op| scalar == Scalar::U64 && matches!(op, AtomicOp::Sum | AtomicOp::CompareSwap);
    (narrow.caps.max_transfer, narrow.caps.max_spans) = (256, 1);
    narrow.caps.reaches_registered = false;
    for (seed, options) in (1..).zip([plain, nic, narrow]) {
        conformance::check(|size| Sim::new(size, seed, options).endpoints());
        conformance::check_departure(|size| Sim::new(size, seed, options).endpoints());
    }
}

#[test]
fn the_suite_catches_a_broken_backend() {
    for (fault, check) in [
        (Fault::HastyFlush, "`flush`"),
        (Fault::TornAtomics, "`contended atomics`"),
        (Fault::UnorderedMessages, "`message order`"),
    ] {
        let job = |size| Sim::new(size, 1, with_fault(fault)).endpoints();
        let failure = panic::catch_unwind(|| conformance::check(job)).expect_err(check);
        let failure = failure.downcast::<String>().unwrap();
        assert!(failure.contains(check), "{fault:?}: {failure}");
    }
}

#[test]
fn the_seed_decides_the_run() {
    let trace = |seed| {
        let (mut sim, trace) = (Sim::new(4, seed, SimOptions::default()), Mutex::new(Vec::new()));
        run(&mut sim, |rank, transport| {
            // Rank 3 makes no call at all.
            for round in (0..100).filter(|_| rank < 3) {
                let posted = transport.send(round % 3, &[b"x"], Urgency::Quiet).unwrap();
                let event = transport.poll(&mut [0; 1024]).unwrap();
                trace.lock().unwrap().push(format!("{rank} {posted:?} {event:?}"));
            }
        });
        let trace = trace.into_inner().unwrap();
        let sent = trace.iter().filter(|line| line.starts_with("0 Done")).count() as u64;
        assert_eq!((sim.counts(0).messages, sim.counts(0).bytes, sim.steps()), (sent, sent, 600));
        trace
    };
    for seed in 0..10 {
        assert_eq!(trace(seed), trace(seed));
        assert_ne!(trace(seed), trace(seed + 1));
    }
}

#[test]
fn a_deadlock_is_an_error_on_every_rank() {
    let mut options = SimOptions::default();
    options.step_budget = 1000;
    let errors = run(&mut Sim::new(3, 0, options), |_, transport| {
        std::iter::repeat_with(|| transport.poll(&mut [])).find_map(Result::err).unwrap()
    });
    assert!(
        errors.iter().all(|error| error.to_string().contains("after 1000 steps")),
        "{errors:?}"
    );
}

/// Posts until the operation is accepted, and waits for its outcome.
fn complete(
    transport: &mut dyn Transport,
    post: impl Fn(&mut dyn Transport) -> Result<Posted>,
) -> Result<()> {
    loop {
        match post(transport)? {
            Posted::Done => return Ok(()),
            Posted::Pending => break,
            _ => {}
        }
    }
    loop {
        if let Some(Event::Completed { outcome, .. }) = transport.poll(&mut [])? {
            return outcome;
        }
    }
}

#[test]
fn a_failed_put_changes_nothing_and_fails_its_flush() {
    for seed in 0..20 {
        run(&mut Sim::new(1, seed, with_fault(Fault::FailedOperation(1))), |_, transport| {
            let region = transport.allocate(3).unwrap();
            let remote = transport.import(0, region.key()).unwrap();
            let flushed = [0, 1, 2].map(|offset| {
                let (from, to) =
                    ([LocalSpan::new(b"x".as_ptr(), 1)], [RemoteSpan { offset, len: 1 }]);
                // SAFETY: the source is static.
                let _ = complete(transport, |it| unsafe {
                    it.put(&from, &remote, &to, Post::new(Ticket(0)))
                });
                complete(transport, |it| it.flush(0, Ticket(1))).is_ok()
            });
            assert_eq!(flushed, [true, false, true]);
            // SAFETY: the region has three bytes, and nothing is in flight.
            assert_eq!(unsafe { region.memory().base.cast::<[u8; 3]>().read() }, *b"x\0x");
        });
    }
}
