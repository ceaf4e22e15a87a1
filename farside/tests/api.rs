//! The typed API on a job of one rank, which is what a program with no launcher gets.

use farside::{
    Address, Comm, DynamicWindow, ErrorClass, Op, Pending, Result, Strided, View, Window,
};

fn alone(test: impl FnOnce(&Comm) -> Result<()>) {
    farside::run(test).unwrap();
}

#[track_caller]
fn refused<T>(outcome: Result<T>, class: ErrorClass, text: &str) {
    let error = outcome.err().expect("it is refused");
    assert!(error.class() == class && error.to_string().contains(text), "{error:?}");
}

#[test]
fn handles_can_be_shared_by_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Comm, Window<u8>, DynamicWindow<u8>, Pending<u8>, View<u8>, farside::AllLocked<u8>)>(
    );

    alone(|world| {
        let window = Window::<u32>::allocate(world, 1)?;
        let epoch = window.lock_all()?;
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    (0..10_000).for_each(|_| epoch.at(0).accumulate(0, &[1], Op::Sum).unwrap())
                });
            }
        });
        assert_eq!(epoch.at(0).load(0)?, 40_000);
        epoch.unlock()?;
        window.free()
    });
}

#[test]
fn a_column_is_written_and_read_by_stride() {
    alone(|world| {
        let matrix = Window::create(world, vec![0u16; 9])?;
        let (own, column) = (matrix.lock(0)?, Strided::new(1, 3));
        own.put_strided(1, column, &[1, 2, 3])?;
        let mut read = [0; 4];
        own.get_strided(0, Strided::new(2, 6), &mut read)?;
        assert_eq!(read, [0, 1, 0, 3]);
        refused(own.put_strided(1, column, &[7; 4]), ErrorClass::RmaRange, "bytes 2..22");
        refused(own.put_strided(0, Strided::new(2, 3), &[7; 3]), ErrorClass::Type, "3 elements");
        own.unlock()?;
        assert_eq!(matrix.local().to_vec(), [0, 1, 0, 0, 2, 0, 0, 3, 0]);
        matrix.free()
    });
}

#[test]
#[allow(unsafe_code)]
fn elements_are_lent_in_place() {
    alone(|world| {
        let window = Window::create(world, vec![1u32, 2, 3])?;
        let view = window.local();
        // SAFETY: there is no peer, and each slice ends with its statement.
        unsafe {
            view.slice_mut(1..3)?.reverse();
            assert_eq!(*view.slice(0..2)?, [1, 3]);
            refused(view.slice_mut(2..4), ErrorClass::RmaRange, "elements 2..4");
        }
        window.free()
    });
}

#[test]
fn mistakes_are_errors_that_change_nothing() {
    alone(|world| {
        refused(Window::<u64>::allocate(world, usize::MAX), ErrorClass::NoMem, "bytes");
        let window = Window::<u64>::allocate(world, 4)?;
        let epoch = window.fence()?;
        refused(
            epoch.at(0).put(3, &[1, 1]),
            ErrorClass::RmaRange,
            "bytes 24..40 exceed its 32-byte window",
        );
        refused(epoch.at(0).put(usize::MAX, &[1]), ErrorClass::RmaRange, "32-byte window");
        refused(epoch.at(1).get_one(0), ErrorClass::Rank, "no rank 1");
        refused(
            epoch.at(0).get_accumulate(0, &[1], Op::Sum, &mut [0; 2]),
            ErrorClass::Count,
            "room for 2",
        );
        refused(window.local().set(4, 1), ErrorClass::RmaRange, "elements 4..5");
        epoch.close()?;
        assert_eq!(window.local().to_vec(), [0; 4]);
        window.free()
    });
}

#[test]
fn dropping_a_lock_releases_it() {
    alone(|world| {
        let window = Window::<u8>::allocate(world, 1)?;
        let first = window.lock(0)?;
        refused(window.lock(0), ErrorClass::RmaSync, "already");
        drop(first);
        drop(window.lock_all()?);
        window.free()
    });
}

#[test]
fn attached_memory_is_reached_until_it_is_detached() {
    alone(|world| {
        let window = DynamicWindow::<i64>::dynamic(world)?;
        let address = window.attach(&[1, 2, 3])?;
        let own = window.lock_shared(0)?;
        assert_eq!(own.compare_and_swap(address.offset(1), 2, -2)?, 2);
        assert_eq!(own.start_get(address, vec![0; 3])?.wait()?, [1, -2, 3]);
        assert_eq!(window.attached(address)?.get(1)?, -2);
        refused(own.get_one(address.offset(3)), ErrorClass::RmaRange, "not attached");
        refused(own.get_one(Address::NULL), ErrorClass::RmaRange, "not attached");

        window.detach(address)?;
        refused(own.get_one(address), ErrorClass::RmaRange, "not attached");
        refused(window.detach(address), ErrorClass::Base, "nothing attached");
        assert_eq!(window.attach(&[9])?, address, "detached memory is used again");

        std::mem::forget(own.start_get(address, vec![0])?);
        own.unlock()?;
        window.free()
    });
}

#[test]
fn messages_and_collectives_carry_typed_values() {
    alone(|world| {
        world.send(0, 5, &[1.5f32, 2.5])?;
        let mut room = [0f32; 3];
        let received = world.receive(None, None, &mut room)?;
        assert_eq!((received.from, received.tag, received.len, room), (0, 5, 2, [1.5, 2.5, 0.0]));
        world.send(0, 5, &[1u8; 6])?;
        refused(world.receive(Some(0), Some(5), &mut room), ErrorClass::Type, "6 bytes");

        let node = world.split(3)?.split_by_node()?;
        assert_eq!(node.all_gather([1u8, 2])?, [[1, 2]]);
        refused(node.broadcast(1, &mut room), ErrorClass::Root, "1");
        let shared = Window::<u8>::allocate_shared(&node, 2)?;
        shared.view(0)?.set(1, 7)?;
        assert_eq!(shared.local().to_vec(), [0, 7]);
        shared.free()
    });
}

#[test]
fn a_snapshot_holds_values_or_slices() {
    use farside::snapshot::{Algorithm, Counter, Snapshot};

    alone(|world| {
        refused(Snapshot::<()>::new(world), ErrorClass::Size, "not 0");
        let too_long = Snapshot::<[u64]>::with_len(world, usize::MAX, Algorithm::WaitFree);
        refused(too_long, ErrorClass::Size, "a segment has 1 to");

        let rows = Snapshot::<[u16]>::with_len(world, 3, Algorithm::LockFree)?;
        rows.update(&[1, 2, 3])?;
        refused(rows.update(&[1, 2]), ErrorClass::Size, "4 bytes: a segment has 6");
        refused(rows.scan_into(&mut [0; 4]), ErrorClass::Size, "take 6");
        refused(rows.start_scan_ranks(&[1]), ErrorClass::Rank, "no rank 1");
        assert_eq!((rows.scan_ranks(&[])?, rows.start_scan()?.wait()?), (vec![], vec![1, 2, 3]));

        let file = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("rows");
        rows.save(&file)?;
        rows.update(&[0; 3])?;
        assert_eq!((rows.restore(&file)?, rows.scan()?), (Some(vec![1, 2, 3]), vec![1, 2, 3]));
        rows.free()?;

        let word = Snapshot::<u64>::with_algorithm(world, Algorithm::LockFree)?;
        assert_eq!(word.algorithm(), Algorithm::LockFree);
        assert!(word.start_scan()?.is_finished(), "a short scan of near ranks needs no thread");
        word.free()?;

        let counter = Counter::new(world)?;
        std::thread::scope(|scope| {
            for amount in [3, -1] {
                let counter = &counter;
                scope.spawn(move || (0..10_000).for_each(|_| counter.add(amount).unwrap()));
            }
        });
        assert_eq!(counter.read()?, 20_000);
        counter.free()
    });
}
