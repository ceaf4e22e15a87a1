//! What programs rely on because other libraries allow it, though MPI does not promise it.

use farside_transport::{LocalSpan, memory};

use super::{Bed, FLAVORS, words};
use crate::op::Op;
use crate::testing::{backends, on_backend, on_shm};
use crate::window::Flavor;

#[test]
fn a_locally_complete_put_arrives_with_no_further_call() {
    for settings in backends() {
        on_backend(&settings, 3, |runtime| {
            let bed = Bed::new(runtime, Flavor::Created, 2, false);
            let (window, next) = (&bed.window, (runtime.rank() + 1) % 3);
            window.lock_all(false).unwrap();
            for at in 0..2 {
                bed.put(next, at, &[1]).unwrap();
                match at {
                    0 => window.flush_local(next).unwrap(),
                    _ => drop(window.request(next).unwrap().wait().unwrap()),
                }
                // SAFETY: the word is in this rank's window.
                while unsafe { memory::load::<u64>(bed.memory.cast::<u64>().add(at).cast()) } == 0 {
                    std::thread::yield_now();
                }
            }
            window.unlock_all().unwrap();
            assert_eq!(bed.settled(), [1, 1]);
            bed.free();
        });
    }
}

#[test]
fn one_buffer_can_be_both_operand_and_result() {
    on_shm(2, |runtime| {
        for flavor in FLAVORS {
            let (bed, other) = (Bed::new(runtime, flavor, 2, false), 1 - runtime.rank());
            bed.window.lock_all(false).unwrap();
            for old in [[0, 0], [5, 7]] {
                let mut values = [5, 7];
                let buffer = words(&raw mut values);
                // SAFETY: `values` outlives the flush.
                unsafe {
                    bed.window
                        .get_accumulate(buffer, buffer, bed.place(other, 0, 2), Op::Sum)
                        .unwrap()
                };
                bed.window.flush(other).unwrap();
                assert_eq!(values, old);
            }
            bed.window.unlock_all().unwrap();
            assert_eq!(bed.settled(), [10, 14]);
            bed.free();
        }
    });
}

#[test]
fn empty_attachments_leave_the_others_alone() {
    on_shm(1, |runtime| {
        let bed = Bed::new(runtime, Flavor::Dynamic, 2, false);
        let start = bed.memory.cast::<u8>().cast_const();
        let bases = [start, start.wrapping_add(8), std::ptr::null(), std::ptr::null()];
        // SAFETY: no bytes are lent.
        bases
            .iter()
            .for_each(|&base| unsafe { bed.window.attach(LocalSpan::new(base, 0)).unwrap() });
        bases.iter().for_each(|&base| bed.window.detach(base).unwrap());
        assert!(bed.window.detach(std::ptr::null()).is_err());
        bed.window.lock_all(false).and_then(|()| bed.put(0, 0, &[1, 2])).unwrap();
        bed.window.unlock_all().unwrap();
        assert_eq!(bed.settled(), [1, 2]);
        bed.free();
    });
}
