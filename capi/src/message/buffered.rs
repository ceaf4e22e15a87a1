//! The buffer for buffered sends. Only its size is used: the copies are on the heap.

use std::sync::atomic::{AtomicPtr, Ordering};

use crate::abi::*;
use crate::argument::{Out, OutCount, size};
use crate::environment::runtime;
use crate::error::{Result, bail};

static ATTACHED: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

pub fn attach(base: *mut c_void, bytes: i64) -> Result<()> {
    let room = if base == MPI_BUFFER_AUTOMATIC { usize::MAX } else { size(bytes, "size")? };
    if base.is_null() && room != 0 {
        bail!(MPI_ERR_BUFFER, "the buffer of {room} bytes is a null pointer");
    }
    runtime()?.attach_send_buffer(room)?;
    ATTACHED.store(base, Ordering::Relaxed);
    Ok(())
}

pub fn detach(base: Out<*mut c_void>, bytes: OutCount) -> Result<()> {
    let room = runtime()?.detach_send_buffer()?.unwrap_or(0);
    base.set(ATTACHED.swap(std::ptr::null_mut(), Ordering::Relaxed));
    bytes.set_or_undefined(Some(if base.get() == MPI_BUFFER_AUTOMATIC { 0 } else { room }));
    Ok(())
}

pub fn flush() -> Result<()> {
    let runtime = runtime()?;
    Ok(runtime.detach_send_buffer()?.map_or(Ok(()), |room| runtime.attach_send_buffer(room))?)
}
