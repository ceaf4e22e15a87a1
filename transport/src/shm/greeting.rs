//! The message with which a process hands its arena to a peer, over a Unix socket.
#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use bytemuck::{Pod, Zeroable};
use rustix::fs::{self, SealFlags};
use rustix::io::Errno;
use rustix::net::{self, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix};

use super::socket::Address;

/// What comes with an arena.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Hello {
    /// That of the receiver's [`Address`], if this is a datagram.
    pub(super) pass: u64,
    /// The job's, or that of the endpoint that was dialled.
    pub(super) secret: u64,
    pub(super) rank: u64,
    /// Wakes the sender.
    pub(super) socket: Address,
    /// Where in the sender's arena the receiver may write its messages.
    pub(super) ring: u64,
    /// The address, in the sender, of a word that holds the secret.
    pub(super) probe: u64,
}

pub(super) struct Greeting {
    pub(super) hello: Hello,
    /// It cannot shrink under a mapping.
    pub(super) arena: OwnedFd,
    /// The kernel's word for who sent it, if the socket asks for that. A process of another PID
    /// namespace has the number zero, which is why rustix's type for this will not do.
    pub(super) sender: Option<libc::ucred>,
}

impl Hello {
    /// Sends this with `arena`, `to` a name unless `socket` is connected.
    pub(super) fn send(
        self,
        arena: BorrowedFd,
        socket: BorrowedFd,
        to: Option<&SocketAddrUnix>,
    ) -> Result<(), Errno> {
        let (mut room, arena) =
            ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [arena]);
        let mut control = SendAncillaryBuffer::new(&mut room);
        control.push(SendAncillaryMessage::ScmRights(&arena));
        let (data, flags) = ([IoSlice::new(bytemuck::bytes_of(&self))], SendFlags::NOSIGNAL);
        let sent = match to {
            Some(to) => net::sendmsg_addr(socket, to, &data, &mut control, flags),
            None => net::sendmsg(socket, &data, &mut control, flags),
        };
        sent.map(drop)
    }
}

impl Greeting {
    /// Reads one message, and returns it if it is a greeting with `secret`.
    pub(super) fn receive(socket: BorrowedFd, secret: u64) -> io::Result<Option<Self>> {
        let (mut hello, mut control) = (Hello::zeroed(), [0u64; 8]);
        let mut data =
            libc::iovec { iov_base: (&raw mut hello).cast(), iov_len: size_of::<Hello>() };
        // SAFETY: zeros are a valid header.
        let mut header: libc::msghdr = unsafe { mem::zeroed() };
        (header.msg_iov, header.msg_iovlen) = (&raw mut data, 1);
        header.msg_control = control.as_mut_ptr().cast();
        header.msg_controllen = size_of_val(&control) as _;
        // SAFETY: the header describes `hello`, for which any bytes are valid, and `control`.
        let len = unsafe { libc::recvmsg(socket.as_raw_fd(), &mut header, libc::MSG_CMSG_CLOEXEC) };
        let len = usize::try_from(len).map_err(|_| io::Error::last_os_error())?;
        // SAFETY: the kernel has just filled in the header, and `control` is still here.
        let (mut files, sender) = unsafe { attachments(&header) };
        if len != size_of::<Hello>() || hello.secret != secret {
            return Ok(None);
        }
        let is_sealed = |file: &OwnedFd| {
            fs::fcntl_get_seals(file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK))
        };
        match files.pop() {
            None if header.msg_flags & libc::MSG_CTRUNC != 0 => Err(Errno::MFILE.into()),
            file => Ok(file.filter(is_sealed).map(|arena| Self { hello, arena, sender })),
        }
    }
}

/// The descriptors and the credentials that have come with a message.
///
/// # Safety
/// `recvmsg` has filled in `header`, whose buffers are valid, and nothing has taken the descriptors.
unsafe fn attachments(header: &libc::msghdr) -> (Vec<OwnedFd>, Option<libc::ucred>) {
    let (mut files, mut sender) = (Vec::new(), None);
    // SAFETY: the kernel writes each part aligned, with its true length, and credentials first and
    // whole. Each descriptor is new.
    unsafe {
        let mut next = libc::CMSG_FIRSTHDR(header);
        while let Some(part) = next.as_ref() {
            let data = libc::CMSG_DATA(next);
            let len = part.cmsg_len - libc::CMSG_LEN(0) as usize;
            match part.cmsg_type {
                libc::SCM_RIGHTS => {
                    let numbers = std::slice::from_raw_parts(data.cast::<i32>(), len / 4);
                    files.extend(numbers.iter().map(|&number| OwnedFd::from_raw_fd(number)));
                }
                libc::SCM_CREDENTIALS => sender = Some(data.cast::<libc::ucred>().read()),
                _ => {}
            }
            next = libc::CMSG_NXTHDR(header, next);
        }
    }
    (files, sender)
}

/// Whether the kernel vouches that the other end of `connection` is this user's.
pub(super) fn is_same_user(connection: BorrowedFd) -> bool {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (socket, mut len) = (connection.as_raw_fd(), size_of_val(&peer) as libc::socklen_t);
    // SAFETY: `peer` has room for `len` bytes.
    let status = unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut len,
        )
    };
    status == 0 && peer.uid == rustix::process::geteuid().as_raw()
}
