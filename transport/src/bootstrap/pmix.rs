//! A client of PMIx, through libpmix.
#![allow(unsafe_code)]
#![allow(clippy::unnecessary_lazy_evaluations, reason = "a union is read only after its tag")]

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::PathBuf;
use std::ptr::{null, null_mut};

use farside_pmi_sys::pmix::{self as sys, Functions, pmix_info_t, pmix_proc_t, pmix_value_t};

use super::store::{Exchange, Store};
use super::{Bootstrap, failure, in_background, library};
use crate::{Rank, Result};

pub(super) struct Pmix {
    client: Client,
    exchange: Exchange,
    job: String,
}

/// A connection to the launcher. The library is safe to call from any thread.
struct Client {
    functions: Functions,
    own: pmix_proc_t,
}

/// Sites often keep the library where only their launcher finds it, and that one is sure to fit.
pub(super) fn load() -> Result<(Functions, PathBuf)> {
    let usual = library::in_use("libpmix.so").into_iter().chain([sys::SONAME.into()]);
    library::load("FARSIDE_LIBPMIX", usual, Functions::find, "use `srun --mpi=pmi2`")
}

impl Pmix {
    pub(super) fn start() -> Result<Self> {
        let (functions, path) = load()?;
        let mut client = Client { functions, own: pmix_proc_t { nspace: [0; 256], rank: 0 } };
        // SAFETY: it fills in `own`, and there are no attributes.
        let status = unsafe { (functions.PMIx_Init)(&mut client.own, null_mut(), 0) };
        client.check(&format!("PMIx_Init of {}", path.display()), status)?;
        // SAFETY: the tag says which member is set.
        let size = client.look_up(sys::PMIX_RANK_WILDCARD, sys::PMIX_JOB_SIZE, |value| unsafe {
            (value.r#type == sys::PMIX_UINT32).then(|| value.data.uint32)
        })?;
        let name = client.own.nspace.iter().take_while(|&&letter| letter != 0);
        // It starts the names of files, so it must be short and plain.
        let job = name
            .map(|&letter| char::from(letter.to_ne_bytes()[0]))
            .filter(char::is_ascii_alphanumeric);
        let job = job.take(24).collect();
        Ok(Self { exchange: Exchange::new(client.own.rank as usize, size as usize)?, client, job })
    }
}

impl Client {
    fn check(&self, call: &str, status: c_int) -> Result<()> {
        if status == sys::PMIX_SUCCESS {
            return Ok(());
        }
        // SAFETY: it gives a constant C string for any number.
        let why = unsafe { CStr::from_ptr((self.functions.PMIx_Error_string)(status)) };
        Err(failure(format_args!("{call} gave {}", why.to_string_lossy())))
    }

    /// What `read` makes of the value that `owner` has under `key`.
    fn look_up<T>(
        &self,
        owner: u32,
        key: &CStr,
        read: impl FnOnce(&pmix_value_t) -> Option<T>,
    ) -> Result<T> {
        let (owner, mut value) = (pmix_proc_t { rank: owner, ..self.own }, null_mut());
        // SAFETY: the key is a C string, there are no attributes, and it sets `value`.
        let status =
            unsafe { (self.functions.PMIx_Get)(&owner, key.as_ptr(), null(), 0, &mut value) };
        self.check(&format!("PMIx_Get of {key:?}"), status)?;
        // SAFETY: the value is ours. It and its bytes came from `malloc`; the function that would
        // free them is missing before PMIx 4.
        let found = unsafe {
            value.as_mut().and_then(|value| {
                let found = read(value);
                if value.r#type == sys::PMIX_BYTE_OBJECT {
                    libc::free(value.data.bo.bytes.cast());
                }
                libc::free(std::ptr::from_mut(value).cast());
                found
            })
        };
        found.ok_or_else(|| failure(format_args!("{key:?} has the wrong type")))
    }

    fn meet(&self, attributes: &[pmix_info_t]) -> Result<()> {
        let first = attributes.first().map_or(null(), std::ptr::from_ref);
        // SAFETY: no processes means all of the job's, and the attributes outlast the call.
        let status = unsafe { (self.functions.PMIx_Fence)(null(), 0, first, attributes.len()) };
        self.check("PMIx_Fence", status)
    }
}

impl Store for Client {
    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        // The first byte is spare, so that no value is empty.
        let (key, mut bytes) = (CString::new(key).map_err(failure)?, [&[0], value].concat());
        let bo = sys::pmix_byte_object_t { bytes: bytes.as_mut_ptr().cast(), size: bytes.len() };
        let mut value = pmix_value_t { r#type: sys::PMIX_BYTE_OBJECT, data: sys::Data { bo } };
        // SAFETY: the key is a C string, and the library copies it and the bytes.
        let status =
            unsafe { (self.functions.PMIx_Put)(sys::PMIX_GLOBAL, key.as_ptr(), &mut value) };
        self.check("PMIx_Put", status)?;
        // SAFETY: the library is initialised.
        self.check("PMIx_Commit", unsafe { (self.functions.PMIx_Commit)() })
    }

    /// Brings all values to every node, so that no get crosses the network.
    fn fence(&mut self) -> Result<()> {
        let value = pmix_value_t { r#type: sys::PMIX_BOOL, data: sys::Data { flag: true } };
        let mut collect = pmix_info_t { key: [0; 512], flags: 0, value };
        for (place, &letter) in collect.key.iter_mut().zip(sys::PMIX_COLLECT_DATA.to_bytes()) {
            *place = letter as c_char;
        }
        self.meet(&[collect])
    }

    fn get(&mut self, owner: Rank, key: &str) -> Result<Vec<u8>> {
        // SAFETY: the tag says which member is set, and that has `size` bytes.
        self.look_up(owner as u32, &CString::new(key).map_err(failure)?, |value| unsafe {
            let bo = (value.r#type == sys::PMIX_BYTE_OBJECT).then(|| value.data.bo)?;
            (bo.size > 0)
                .then(|| std::slice::from_raw_parts(bo.bytes.cast(), bo.size)[1..].to_vec())
        })
    }
}

impl Bootstrap for Pmix {
    fn rank(&self) -> Rank {
        self.exchange.rank
    }

    fn size(&self) -> usize {
        self.exchange.size
    }

    fn job(&self) -> &str {
        &self.job
    }

    fn all_gather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.exchange.next().all_gather(&mut self.client, mine)
    }

    fn barrier(&mut self, meanwhile: &mut dyn FnMut()) -> Result<()> {
        in_background(|| self.client.meet(&[]), meanwhile)?
    }

    fn finish(&mut self) -> Result<()> {
        // SAFETY: there are no attributes.
        let status = unsafe { (self.client.functions.PMIx_Finalize)(null(), 0) };
        self.client.check("PMIx_Finalize", status)
    }

    fn abort(&mut self, code: i32) {
        let message = c"a rank aborted the job";
        // SAFETY: the message is a C string, and no processes means all of the job's.
        unsafe { (self.client.functions.PMIx_Abort)(code, message.as_ptr(), null_mut(), 0) };
    }
}
