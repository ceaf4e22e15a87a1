//! What a program hangs on communicators, windows and datatypes: attributes and a name.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex, Weak};

use crate::abi::*;
use crate::argument::{Out, OutText};
use crate::error::{self, Result, bail};
use crate::handle::{self, Object, Ref};
use crate::lock;

type Pointer = *mut c_void;
type Copy<H> = unsafe extern "C" fn(H, c_int, Pointer, Pointer, Pointer, *mut c_int) -> c_int;
type Delete<H> = unsafe extern "C" fn(H, c_int, Pointer, Pointer) -> c_int;

/// The predefined keys are below this.
const FIRST_KEY: c_int = 1024;

/// An object that has attributes and a name.
pub trait Attributed: Object {
    fn attributes(&self) -> &Attributes<Self>;

    /// The keys for this kind of object.
    fn keys() -> &'static Keys<Self>;

    /// The value of a predefined attribute, if `key` is one that this kind has and it is set.
    fn predefined(&self, key: c_int) -> Result<Option<Pointer>> {
        Err(unknown_key::<Self>(key))
    }
}

/// The error for a `key` that objects of kind `K` cannot have.
pub fn unknown_key<K: Object>(key: c_int) -> error::Error {
    let message = match key {
        MPI_KEYVAL_INVALID => "the key is MPI_KEYVAL_INVALID".into(),
        _ => format!("{key} is not a key that the program made for a {}", K::KIND.noun()),
    };
    error::Error::new(MPI_ERR_KEYVAL, message)
}

struct Key<K: Object> {
    number: c_int,
    copy: Option<Copy<K::Handle>>,
    delete: Option<Delete<K::Handle>>,
    extra_state: usize,
}

/// The keys of one kind of object. A key that was freed works while any attribute has it.
pub struct Keys<K: Object>(Mutex<BTreeMap<c_int, Registered<K>>>);

struct Registered<K: Object> {
    key: Weak<Key<K>>,
    until_freed: Option<Arc<Key<K>>>,
}

impl<K: Object> Keys<K> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    fn find(&self, number: c_int) -> Result<Arc<Key<K>>> {
        let key = lock(&self.0).get(&number).and_then(|registered| registered.key.upgrade());
        key.ok_or_else(|| unknown_key::<K>(number))
    }
}

/// One object's attributes, in the order in which they were set, and its name.
pub struct Attributes<K: Object> {
    values: Mutex<Vec<(Arc<Key<K>>, usize)>>,
    name: Mutex<Vec<u8>>,
}

impl<K: Object> Default for Attributes<K> {
    fn default() -> Self {
        Self::named("")
    }
}

impl<K: Object> Attributes<K> {
    pub fn named(name: &str) -> Self {
        Self { values: Mutex::default(), name: Mutex::new(name.into()) }
    }

    fn value(&self, number: c_int) -> Option<usize> {
        lock(&self.values).iter().find(|(key, _)| key.number == number).map(|&(_, value)| value)
    }

    /// Runs the delete callback of `key`, and removes its attribute unless that fails.
    fn delete(&self, handle: K::Handle, key: &Key<K>) -> Result<()> {
        let Some(value) = self.value(key.number) else { return Ok(()) };
        if let Some(delete) = key.delete {
            // SAFETY: the program gave this function for this use.
            let code = unsafe { delete(handle, key.number, value as _, key.extra_state as _) };
            error::from_callback(code, "delete")?;
        }
        lock(&self.values).retain(|(other, _)| other.number != key.number);
        Ok(())
    }
}

/// Deletes the attributes of `object`, the newest first, up to one whose callback fails.
pub fn delete_all<K: Attributed>(object: &Ref<K>) -> Result<()> {
    let object = object.retained();
    let newest = || lock(&object.attributes().values).last().map(|(key, _)| key.clone());
    while let Some(key) = newest() {
        object.attributes().delete(object.handle(), &key)?;
    }
    Ok(())
}

/// Gives a handle to `duplicate`, with the attributes that the callbacks copy from `original`.
pub fn insert_duplicate<K: Attributed>(original: &Ref<K>, duplicate: K) -> Result<K::Handle> {
    let duplicate = handle::get::<K>(handle::insert(duplicate)?, "the duplicate")?.retained();
    let values = lock(&original.attributes().values).clone();
    let copied = values.into_iter().try_for_each(|(key, value)| {
        if let Some(value) = copy_value(original.handle(), &key, value)? {
            lock(&duplicate.attributes().values).push((key, value));
        }
        Ok(())
    });
    if copied.is_err() {
        // The program hears of the first failure.
        let _ = delete_all(&duplicate);
        handle::remove::<K>(duplicate.handle(), "the duplicate")?;
    }
    copied.map(|()| duplicate.handle())
}

fn copy_value<K: Object>(from: K::Handle, key: &Key<K>, value: usize) -> Result<Option<usize>> {
    match key.copy {
        None => Ok(None),
        Some(copy) if copy as usize == MPI_DUP_FN => Ok(Some(value)),
        Some(copy) => {
            let (mut new, mut flag) = (0, 0);
            let (state, out) = (key.extra_state as _, ptr::from_mut(&mut new).cast());
            // SAFETY: the program gave this function for this use.
            let code = unsafe { copy(from, key.number, state, value as _, out, &mut flag) };
            error::from_callback(code, "copy")?;
            Ok((flag != 0).then_some(new))
        }
    }
}

pub fn create_key<K: Attributed>(
    copy: Option<Copy<K::Handle>>,
    delete: Option<Delete<K::Handle>>,
    out: Out<c_int>,
    extra_state: Pointer,
) -> Result<()> {
    // All kinds draw from one sequence, so that a key of the wrong kind is noticed.
    static NEXT: AtomicI32 = AtomicI32::new(FIRST_KEY);
    let Ok(number) = NEXT.try_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_add(1))
    else {
        bail!(MPI_ERR_NO_MEM, "the program has made all {} keys", c_int::MAX - FIRST_KEY)
    };
    let key = Arc::new(Key { number, copy, delete, extra_state: extra_state as usize });
    let registered = Registered { key: Arc::downgrade(&key), until_freed: Some(key) };
    lock(&K::keys().0).insert(number, registered);
    out.set(number);
    Ok(())
}

pub fn free_key<K: Attributed>(number: Out<c_int>) -> Result<()> {
    K::keys().find(number.get())?;
    let mut keys = lock(&K::keys().0);
    keys.entry(number.get()).and_modify(|registered| registered.until_freed = None);
    keys.retain(|_, registered| registered.key.strong_count() > 0);
    number.set(MPI_KEYVAL_INVALID);
    Ok(())
}

pub fn set<K: Attributed>(object: Ref<K>, number: c_int, value: Pointer) -> Result<()> {
    let (object, key) = (object.retained(), K::keys().find(number)?);
    object.attributes().delete(object.handle(), &key)?;
    lock(&object.attributes().values).push((key, value as usize));
    Ok(())
}

pub fn get<K: Attributed>(
    object: Ref<K>,
    number: c_int,
    value: Out<Pointer>,
    flag: Out<c_int>,
) -> Result<()> {
    let found = match object.attributes().value(number) {
        Some(value) => Some(value as Pointer),
        None if number < FIRST_KEY => object.predefined(number)?,
        None => K::keys().find(number).map(|_| None)?,
    };
    flag.set(found.is_some().into());
    if let Some(found) = found {
        value.set(found);
    }
    Ok(())
}

pub fn delete<K: Attributed>(object: Ref<K>, number: c_int) -> Result<()> {
    object.retained().attributes().delete(object.handle(), &*K::keys().find(number)?)
}

pub fn set_name<K: Attributed>(object: Ref<K>, name: &CStr) -> Result<()> {
    let name = &name.to_bytes()[..name.count_bytes().min(MPI_MAX_OBJECT_NAME as usize - 1)];
    *lock(&object.attributes().name) = name.trim_ascii_end().into();
    Ok(())
}

pub fn get_name<K: Attributed>(handle: K::Handle, name: OutText, len: Out<c_int>) -> Result<()> {
    let text = match handle.name() {
        Some(constant) if handle == K::NULL => constant.into(),
        _ => lock(&handle::get::<K>(handle, "the object")?.attributes().name).clone(),
    };
    // SAFETY: MPI asks for room for this many bytes.
    len.set(unsafe { name.set(&text, MPI_MAX_OBJECT_NAME) });
    Ok(())
}
