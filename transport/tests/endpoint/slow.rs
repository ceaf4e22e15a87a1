//! A network that is slower than its users, so that queues are long.

use std::io::{Read, Write};
use std::time::Duration;
use std::{env, process, thread};

use farside_transport::Backend;

use crate::isolated::run_isolated;
use crate::processes::{ROLE, playing};
use crate::{SHORT, open, pattern};

const SHAPE: &str =
    "ip link set lo mtu 9000 && tc qdisc add dev lo root tbf rate 200mbit burst 256k latency 20ms";
const LAST_WORDS: usize = 1 << 20;

#[test]
fn all_holds_on_a_slow_network() {
    run_isolated(SHAPE, "slow::when_", 3, &[]);
}

#[test]
#[ignore = "another test starts it"]
fn when_a_transfer_outlasts_the_patience_nobody_counts_as_silent() {
    // Four seconds' worth.
    const LEN: usize = 100 << 20;
    let [owner, client] = [(); 2].map(|()| open(Backend::Ofi));
    [&owner, &client].iter().for_each(|it| it.set_patience(Duration::from_secs(3)));
    let memory = owner.allocate(LEN).unwrap();
    let [busy, idle] = [(); 2].map(|()| {
        client.peer(&owner.address()).wait().unwrap().import(&memory.key()).wait().unwrap()
    });
    let bytes = vec![1; LEN];
    busy.put_notify(0, &bytes, 0).wait().unwrap();
    assert!(busy.get(0, LEN).wait().unwrap() == bytes);
    idle.flush().wait().unwrap();
}

#[test]
#[ignore = "another test starts it"]
fn when_many_streams_are_busy_each_has_its_turn() {
    let (listener, client) = (open(Backend::Ofi).listen().unwrap(), open(Backend::Ofi));
    let pair = || {
        let near = client.connect(&listener.address()).wait().unwrap();
        (near, listener.accept().wait().unwrap())
    };
    let (busy, (mut near, mut far)) = ([(); 12].map(|()| pair()), pair());
    thread::scope(|scope| {
        for (near, far) in &busy {
            scope.spawn(move || while (&*near).write(&[0; 1 << 16]).is_ok() {});
            scope.spawn(move || while (&*far).read(&mut [0; 1 << 16]).unwrap() > 0 {});
        }
        thread::sleep(10 * SHORT);
        far.set_read_timeout(Some(Duration::from_secs(5)));
        let outcome = near.write_all(b"x").and_then(|()| far.read_exact(&mut [0]));
        busy.iter().for_each(|(near, _)| near.close_write());
        outcome.unwrap();
    });
}

#[test]
#[ignore = "another test starts it"]
fn when_a_writer_exits_after_closing_and_flushing_no_byte_is_lost() {
    let listener = open(Backend::Ofi).listen().unwrap();
    let mut writer = playing("slow::writer", listener.address().to_string()).spawn().unwrap();
    let (stream, mut bytes) = (listener.accept().wait().unwrap(), Vec::new());
    thread::scope(|scope| {
        // A socket that has closed answers these with a reset, and discards what it has not sent.
        scope.spawn(|| {
            while (&stream).write(&[0]).is_ok() {
                thread::sleep(SHORT / 10)
            }
        });
        let outcome = (&stream).read_to_end(&mut bytes);
        stream.close_write();
        outcome.unwrap();
    });
    assert!(bytes == pattern(1, LAST_WORDS) && writer.wait().unwrap().success());
}

#[test]
#[ignore = "another test starts it"]
fn writer() {
    let Ok(address) = env::var(ROLE) else { return };
    let mut stream = open(Backend::Ofi).connect(&address.parse().unwrap()).wait().unwrap();
    stream.write_all(&pattern(1, LAST_WORDS)).unwrap();
    stream.close_write();
    stream.flush().unwrap();
    process::exit(0);
}
