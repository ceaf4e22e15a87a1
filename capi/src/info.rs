//! Info objects: ordered pairs of strings.

use std::ffi::CStr;
use std::os::unix::ffi::OsStringExt;
use std::sync::Mutex;

use crate::abi::*;
use crate::argument::{Array, FromC, Out, OutText};
use crate::error::{Result, bail};
use crate::handle::{self, Ref, object};
use crate::lock;

/// Keys and values, in the order in which the keys were first set.
#[derive(Default)]
pub struct Info(Mutex<Vec<(Vec<u8>, Vec<u8>)>>);

object!(Info, Info, MPI_Info, MPI_INFO_NULL);

impl Clone for Info {
    fn clone(&self) -> Self {
        Self(Mutex::new(lock(&self.0).clone()))
    }
}

impl Info {
    /// Sets `key`, with as much of `value` as MPI allows.
    pub fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let (key, value) = (key.as_ref(), value.as_ref());
        let value = value[..value.len().min(MPI_MAX_INFO_VAL as usize)].to_vec();
        let mut pairs = lock(&self.0);
        match pairs.iter_mut().find(|(other, _)| other == key) {
            Some(pair) => pair.1 = value,
            None => pairs.push((key.into(), value)),
        }
    }

    fn bytes(&self, key: &[u8]) -> Option<Vec<u8>> {
        lock(&self.0).iter().find(|(other, _)| other == key).map(|(_, value)| value.clone())
    }

    /// The value of the hint `key`, without the spaces around it.
    pub fn hint(&self, key: &str) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes(key.as_bytes())?.trim_ascii()).into())
    }

    /// What is known of how a program with `arguments`, its name among them, was started.
    pub fn of_command(arguments: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let (info, mut arguments) = (Self::default(), arguments.into_iter());
        if let Some(command) = arguments.next() {
            info.set("command", command);
        }
        let arguments: Vec<_> = arguments.collect();
        if !arguments.is_empty() {
            info.set("argv", arguments.join(&b' '));
        }
        let system = rustix::system::uname();
        info.set("host", system.nodename().to_bytes());
        info.set("arch", system.machine().to_bytes());
        if let Ok(directory) = std::env::current_dir() {
            info.set("wdir", directory.into_os_string().into_vec());
        }
        info
    }

    /// Gives it a handle for the program to free.
    pub fn hand_out(self, out: &Out<MPI_Info>) -> Result<()> {
        out.set(handle::insert(self)?);
        Ok(())
    }
}

fn checked_key(key: &CStr) -> Result<&[u8]> {
    let (len, limit) = (key.count_bytes(), MPI_MAX_INFO_KEY as usize - 1);
    if !(1..=limit).contains(&len) {
        bail!(MPI_ERR_INFO_KEY, "the key has {len} bytes, and must have 1 to {limit}");
    }
    Ok(key.to_bytes())
}

pub fn create(info: Out<MPI_Info>) -> Result<()> {
    Info::default().hand_out(&info)
}

pub fn create_env(argc: usize, argv: *mut *mut c_char, info: Out<MPI_Info>) -> Result<()> {
    let argc = if argv.is_null() { 0 } else { argc };
    // SAFETY: MPI asks for `argc` strings in `argv`.
    let arguments = unsafe {
        let argument = |&text: &*mut c_char| <&CStr>::from_c(text.cast_const(), "an argument");
        Array::from_c(argv, "argv")?
            .items(argc)?
            .iter()
            .map(argument)
            .collect::<Result<Vec<_>>>()?
    };
    Info::of_command(arguments.iter().map(|text| text.to_bytes().into())).hand_out(&info)
}

pub fn dup(info: Ref<Info>, new: Out<MPI_Info>) -> Result<()> {
    Info::clone(&info).hand_out(&new)
}

pub fn free(info: Out<MPI_Info>) -> Result<()> {
    handle::remove::<Info>(info.get(), "info")?;
    info.set(MPI_INFO_NULL);
    Ok(())
}

pub fn set(info: Ref<Info>, key: &CStr, value: &CStr) -> Result<()> {
    let len = value.count_bytes();
    if len > MPI_MAX_INFO_VAL as usize {
        bail!(MPI_ERR_INFO_VALUE, "the value has {len} bytes, and the limit is {MPI_MAX_INFO_VAL}");
    }
    info.set(checked_key(key)?, value.to_bytes());
    Ok(())
}

pub fn delete(info: Ref<Info>, key: &CStr) -> Result<()> {
    let (bytes, mut pairs) = (checked_key(key)?, lock(&info.0));
    let Some(index) = pairs.iter().position(|(other, _)| other == bytes) else {
        bail!(MPI_ERR_INFO_NOKEY, "the key {key:?} is not set")
    };
    pairs.remove(index);
    Ok(())
}

/// The value of `key`, with `flag` set to whether there is one.
fn look_up(info: &Info, key: &CStr, flag: &Out<c_int>) -> Result<Option<Vec<u8>>> {
    let value = info.bytes(checked_key(key)?);
    flag.set(value.is_some().into());
    Ok(value)
}

pub fn get(info: Ref<Info>, key: &CStr, len: c_int, out: OutText, flag: Out<c_int>) -> Result<()> {
    if len < 0 {
        bail!(MPI_ERR_ARG, "valuelen is negative: {len}");
    }
    if let Some(value) = look_up(&info, key, &flag)? {
        // SAFETY: MPI asks for room for `valuelen` bytes and a terminator.
        unsafe { out.set(&value, len.saturating_add(1)) };
    }
    Ok(())
}

pub fn get_string(
    info: Ref<Info>,
    key: &CStr,
    capacity: Out<c_int>,
    out: *mut c_char,
    flag: Out<c_int>,
) -> Result<()> {
    let out = match capacity.get() {
        negative @ ..0 => bail!(MPI_ERR_ARG, "buflen is negative: {negative}"),
        0 => None,
        // SAFETY: it is the call's argument, which may be null only if there is no room.
        _ => Some(unsafe { OutText::from_c(out, "value") }?),
    };
    if let Some(value) = look_up(&info, key, &flag)? {
        if let Some(out) = out {
            // SAFETY: MPI asks for room for `buflen` bytes.
            unsafe { out.set(&value, capacity.get()) };
        }
        capacity.set(value.len() as c_int + 1);
    }
    Ok(())
}

pub fn get_valuelen(info: Ref<Info>, key: &CStr, len: Out<c_int>, flag: Out<c_int>) -> Result<()> {
    if let Some(value) = look_up(&info, key, &flag)? {
        len.set(value.len() as c_int);
    }
    Ok(())
}

pub fn get_nkeys(info: Ref<Info>, count: Out<c_int>) -> Result<()> {
    count.set(lock(&info.0).len() as c_int);
    Ok(())
}

pub fn get_nthkey(info: Ref<Info>, n: c_int, out: OutText) -> Result<()> {
    let pairs = lock(&info.0);
    let Some((key, _)) = usize::try_from(n).ok().and_then(|index| pairs.get(index)) else {
        bail!(MPI_ERR_ARG, "there is no key number {n} among {}", pairs.len())
    };
    // SAFETY: MPI asks for room for this many bytes.
    unsafe { out.set(key, MPI_MAX_INFO_KEY) };
    Ok(())
}
