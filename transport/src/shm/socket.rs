//! A rank's datagram socket, over which it receives its peers' arenas and is woken.
//!
//! The name is abstract, so there is no file, and any process can send to it. What the kernel does
//! not vouch for as this user's, and what lacks the job's secret, is dropped.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bytemuck::{Pod, Zeroable};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

use crate::{Error, Result};

/// What comes with an arena.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Hello {
    pub(super) secret: u64,
    pub(super) rank: u64,
    /// Where in the sender's arena the receiver may write its messages.
    pub(super) ring: u64,
    /// The address, in the sender, of a word that holds the secret.
    pub(super) probe: u64,
}

pub(super) struct Greeting {
    pub(super) hello: Hello,
    pub(super) arena: OwnedFd,
    /// The sender as this process would name it, or zero if it cannot.
    pub(super) process: i32,
}

pub(super) struct Socket {
    descriptor: OwnedFd,
    pub(super) name: u64,
}

fn address(name: u64) -> rustix::io::Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(format!("farside-{name:016x}").as_bytes())
}

fn unbound() -> rustix::io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)
}

impl Socket {
    pub(super) fn open() -> Result<Self> {
        let name = crate::random_word()?;
        let open = || {
            let descriptor = unbound()?;
            net::sockopt::set_socket_passcred(&descriptor, true)?;
            net::bind(&descriptor, &address(name)?)?;
            Ok(Self { descriptor, name })
        };
        open().map_err(|why: Errno| Error::os("open a Unix socket", why))
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }

    /// Sends `arena` to the socket `to`. Returns false if it has no room yet.
    pub(super) fn greet(
        &self,
        to: u64,
        hello: Hello,
        arena: BorrowedFd,
    ) -> rustix::io::Result<bool> {
        let (mut room, arena) =
            ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [arena]);
        let mut control = SendAncillaryBuffer::new(&mut room);
        control.push(SendAncillaryMessage::ScmRights(&arena));
        let data = [IoSlice::new(bytemuck::bytes_of(&hello))];
        match net::sendmsg_addr(
            &self.descriptor,
            &address(to)?,
            &data,
            &mut control,
            SendFlags::NOSIGNAL,
        ) {
            Ok(_) => Ok(true),
            Err(Errno::AGAIN | Errno::TOOMANYREFS | Errno::INTR) => Ok(false),
            Err(why) => Err(why),
        }
    }

    /// Makes the socket `to` readable.
    pub(super) fn wake(&self, to: u64) {
        let send = |from: BorrowedFd| net::sendto(from, &[0], SendFlags::NOSIGNAL, &address(to)?);
        // Unread datagrams to other peers can fill this socket's buffer, but not a new one's. If
        // the peer's queue is full it is readable already, and if it is gone nobody is asleep.
        if send(self.descriptor()) == Err(Errno::AGAIN) {
            let _ = unbound().and_then(|fresh| send(fresh.as_fd()));
        }
    }

    /// Reads until the socket is empty or a greeting with `secret` has come.
    pub(super) fn receive(&self, secret: u64) -> Result<Option<Greeting>> {
        loop {
            let mut room =
                [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1), ScmCredentials(1))];
            let mut control = RecvAncillaryBuffer::new(&mut room);
            let mut hello = Hello::zeroed();
            let data = &mut [IoSliceMut::new(bytemuck::bytes_of_mut(&mut hello))];
            let received =
                match net::recvmsg(&self.descriptor, data, &mut control, RecvFlags::CMSG_CLOEXEC) {
                    Ok(received) => received,
                    Err(Errno::AGAIN) => return Ok(None),
                    Err(why) => return Err(Error::os("read a Unix socket", why)),
                };
            let (mut arena, mut sender) = (None, None);
            for message in control.drain() {
                match message {
                    RecvAncillaryMessage::ScmRights(mut files) => arena = files.next(),
                    RecvAncillaryMessage::ScmCredentials(credentials) => sender = Some(credentials),
                    _ => {}
                }
            }
            let Some(sender) = sender.filter(|sender| sender.uid == rustix::process::getuid())
            else {
                continue;
            };
            if received.bytes != size_of::<Hello>() || hello.secret != secret {
                continue;
            }
            if let Some(arena) = arena {
                return Ok(Some(Greeting { hello, arena, process: sender.pid.as_raw_pid() }));
            }
            if received.flags.contains(ReturnFlags::CTRUNC) {
                return Err(Error::os("receive a peer's shared memory", Errno::MFILE));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sleeper_of_a_large_node_is_woken() {
        let waker = Socket::open().unwrap();
        let sleepers: Vec<_> = (0..400).map(|_| Socket::open().unwrap()).collect();
        sleepers.iter().for_each(|sleeper| waker.wake(sleeper.name));
        for sleeper in &sleepers {
            assert!(net::recv(sleeper.descriptor(), &mut [0], RecvFlags::empty()).is_ok());
        }
    }
}
