//! A rank's datagram socket, over which it receives its peers' arenas and is woken.
//!
//! The name is abstract, so there is no file, and any process can list it and send to it. The kernel
//! discards what lacks the socket's *pass*, so strangers can neither fill its queue nor wake the rank.
//! A greeting also needs the job's secret, and must be this user's.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use bytemuck::{Pod, Zeroable};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use super::greeting::{Greeting, Hello};
use crate::{Error, Result, random_word};

/// What it takes to reach a socket.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Address {
    name: u64,
    /// Starts every datagram. It is not the job's secret, since whoever takes over the name of a
    /// socket that has closed would get it.
    pass: u64,
}

impl Address {
    /// The name of this socket, or with a `suffix` that of one beside it.
    pub(super) fn name(self, suffix: &str) -> SocketAddrUnix {
        let name = format!("farside-{:016x}{suffix}", self.name);
        SocketAddrUnix::new_abstract_name(name.as_bytes()).expect("the name is short")
    }
}

pub(super) struct Socket {
    descriptor: OwnedFd,
    pub(super) address: Address,
    /// Is closed to make way for a new socket, even if the program has used up its descriptors.
    spare: Option<OwnedFd>,
}

fn unbound() -> Result<OwnedFd, Errno> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)
}

/// Has the kernel discard the datagrams for `socket` that do not start with `pass`.
fn demand_pass(socket: BorrowedFd, pass: u64) {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let [first, second] = bytemuck::cast::<_, [u32; 2]>(pass).map(u32::from_be);
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, first, 3),
        step(BPF_LD | BPF_W | BPF_ABS, 4, 0),
        step(BPF_JMP | BPF_JEQ, second, 1),
        step(BPF_RET, u32::MAX, 0),
        step(BPF_RET, 0, 0),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (socket, len) = (socket.as_raw_fd(), size_of_val(&filter) as libc::socklen_t);
    // In a sandbox that has no filters, strangers' datagrams are read and dropped.
    // SAFETY: the kernel copies the filter and its steps, which are as long as they say.
    unsafe {
        libc::setsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_ATTACH_FILTER,
            (&raw const filter).cast(),
            len,
        )
    };
}

impl Socket {
    pub(super) fn open() -> Result<Self> {
        let address = Address { name: random_word()?, pass: random_word()? };
        let open = || {
            let descriptor = unbound()?;
            demand_pass(descriptor.as_fd(), address.pass);
            net::sockopt::set_socket_passcred(&descriptor, true)?;
            net::bind(&descriptor, &address.name(""))?;
            Ok(Self { descriptor, address, spare: Some(unbound()?) })
        };
        open().map_err(|why: Errno| Error::os("open a Unix socket", why))
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }

    /// Sends `arena` to the socket `to`. Returns false if it has no room yet.
    pub(super) fn greet(
        &self,
        to: Address,
        hello: Hello,
        arena: BorrowedFd,
    ) -> Result<bool, Errno> {
        match (Hello { pass: to.pass, ..hello }).send(arena, self.descriptor(), Some(&to.name("")))
        {
            Ok(()) => Ok(true),
            Err(Errno::AGAIN | Errno::TOOMANYREFS | Errno::INTR) => Ok(false),
            Err(why) => Err(why),
        }
    }

    /// Makes the socket `to` readable.
    pub(super) fn wake(&mut self, to: Address) {
        let (pass, name) = (to.pass.to_ne_bytes(), to.name(""));
        let send = |from: &OwnedFd| net::sendto(from, &pass, SendFlags::NOSIGNAL, &name);
        // Unread datagrams to other peers can fill this socket's buffer, but not a new one's. If
        // the peer's queue is full it is readable already, and if it is gone nobody is asleep.
        if send(&self.descriptor) == Err(Errno::AGAIN) {
            self.spare = None;
            self.spare = unbound().inspect(|fresh| _ = send(fresh)).ok();
        }
    }

    /// Reads until the socket is empty or a greeting with `secret` has come.
    pub(super) fn receive(&self, secret: u64) -> Result<Option<Greeting>> {
        let is_ours = |sender: libc::ucred| sender.uid == rustix::process::getuid().as_raw();
        loop {
            match Greeting::receive(self.descriptor(), secret) {
                Ok(Some(greeting)) if greeting.sender.is_some_and(is_ours) => {
                    return Ok(Some(greeting));
                }
                Ok(_) => {}
                Err(why) if why.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                Err(why) => return Err(Error::os("receive a peer's shared memory", why)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::process::Command;
    use std::{env, iter, thread};

    use rustix::net::RecvFlags;
    use rustix::process::Uid;

    use super::super::arena::Arena;
    use super::*;

    fn is_readable(socket: BorrowedFd) -> bool {
        net::recv(socket, &mut [0], RecvFlags::empty()).is_ok()
    }

    #[test]
    fn every_sleeper_of_a_large_node_is_woken_with_no_descriptor_left() {
        const LIMITED: &str = "TEST_LIMITED";
        if env::var_os(LIMITED).is_none() {
            let mut limited = Command::new("prlimit");
            limited.arg("--nofile=1000").arg(env::current_exe().unwrap());
            let output = limited.arg("every_sleeper").env(LIMITED, "1").output().unwrap();
            return assert!(
                String::from_utf8_lossy(&output.stdout).contains("1 passed"),
                "{output:?}"
            );
        }
        let mut waker = Socket::open().unwrap();
        let sleepers: Vec<_> = (0..400).map(|_| Socket::open().unwrap()).collect();
        let _rest = Vec::from_iter(iter::from_fn(|| File::open("/dev/null").ok()));
        sleepers.iter().for_each(|sleeper| waker.wake(sleeper.address));
        assert!(sleepers.iter().all(|sleeper| is_readable(sleeper.descriptor())));
    }

    #[test]
    fn what_lacks_the_pass_never_arrives() {
        let (socket, mut stranger) = (Socket::open().unwrap(), Socket::open().unwrap());
        let Address { name, pass } = socket.address;
        for bit in 0..64 {
            stranger.wake(Address { name, pass: pass ^ 1 << bit });
            let (cut, name) = (&pass.to_ne_bytes()[..bit % 8], socket.address.name(""));
            net::sendto(stranger.descriptor(), cut, SendFlags::empty(), &name).unwrap();
        }
        assert!(!is_readable(socket.descriptor()));
        stranger.wake(socket.address);
        assert!(is_readable(socket.descriptor()));
    }

    #[test]
    fn a_greeting_needs_the_secret_a_sealed_arena_and_this_user() {
        let (socket, arena) = (Socket::open().unwrap(), Arena::new().unwrap());
        let is_taken = |secret, file| {
            assert_eq!(
                socket.greet(socket.address, Hello { secret, ..Hello::zeroed() }, file),
                Ok(true)
            );
            socket.receive(7).unwrap().is_some()
        };
        let unsealed = tempfile::tempfile().unwrap();
        assert!(is_taken(7, arena.file()));
        assert!(!is_taken(8, arena.file()) && !is_taken(7, unsealed.as_fd()));

        let hello = Hello { secret: 7, ..Hello::zeroed() };
        let as_another_user = || {
            rustix::thread::set_thread_uid(Uid::from_raw(54321))?;
            socket.greet(socket.address, hello, arena.file())
        };
        match thread::scope(|scope| scope.spawn(as_another_user).join().unwrap()) {
            Ok(true) => assert!(socket.receive(7).unwrap().is_none()),
            refusal => {
                assert!(env::var("CI").as_deref() != Ok("true"), "{refusal:?}");
                eprintln!("skipping another user: only root can be one");
            }
        }
    }
}
