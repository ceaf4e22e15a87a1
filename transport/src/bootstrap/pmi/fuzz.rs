//! A launcher that answers anything.

use std::io::Write;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use super::super::Bootstrap;
use super::super::store::{Exchange, bundle};
use super::{Line, Pmi};
use crate::fuzz::Input;

/// An all-gather brings every rank's value whole, or fails. That holds of a connection that ends
/// anywhere too.
pub(crate) fn replies(input: &mut Input) -> bool {
    // The last rank of a large job leads no group, and reads six bundles.
    let size = input.pick(&[1, 3, 36]);
    let values = Vec::from_iter((0..size).map(|_| input.bytes(4).to_vec()));
    let mut lines = vec!["put_result rc=0".to_owned(), "barrier_out".into()];
    let (mut stored, mut is_damaged) = (values.clone(), false);
    if size == 36 {
        lines.push("barrier_out".into());
        stored = values.chunks(6).map(bundle).collect();
        is_damaged = input.damage(&mut stored[0]);
    }
    lines.extend(stored.iter().map(|it| format!("get_result rc=0 value=x{}", hex::encode(it))));
    let greeting = GREETING.iter().copied().chain(lines.iter().map(String::as_str));
    let mut replies = String::from_iter(greeting.flat_map(|it| ["cmd=", it, "\n"])).into_bytes();
    is_damaged |= input.damage(&mut replies);
    let is_cut = input.one_in(4) && !replies.is_empty();
    replies.truncate(replies.len().saturating_sub(usize::from(is_cut) * (1 + input.below(20))));

    let (ours, mut theirs) = UnixStream::pair().unwrap();
    theirs.write_all(&replies).and_then(|()| theirs.shutdown(Shutdown::Write)).unwrap();
    let gathered = gather(ours, size);
    assert!(is_damaged || gathered.as_ref().ok() == (!is_cut).then_some(&values));
    gathered.map(|all| assert_eq!(all.len(), size)).is_ok()
}

fn gather(socket: UnixStream, size: usize) -> crate::Result<Vec<Vec<u8>>> {
    let descriptor = socket.as_raw_fd();
    let gathered = Pmi::greet(Line::new(socket), Exchange::new(size - 1, size).unwrap())
        .and_then(|mut pmi| pmi.all_gather(&[]));
    // SAFETY: a line never closes its socket, and this one is gone.
    drop(unsafe { OwnedFd::from_raw_fd(descriptor) });
    gathered
}

const GREETING: &[&str] =
    &["response_to_init rc=0", "maxes keylen_max=64 vallen_max=1024", "my_kvsname kvsname=job"];

#[test]
fn a_value_is_whole_or_an_error() {
    crate::fuzz::seeded(2000, replies);
}
