//! Checks the arguments of a C call, and converts them to what its body asks for.
//!
//! | C | Body | Refused |
//! |---|---|---|
//! | anything | the same | |
//! | an integer | `usize`, a count; [`Size`] | a negative one |
//! | an integer | `i64`, `isize`, `bool` | |
//! | a handle | [`Ref`](crate::handle::Ref), or an `Option` of one | a null, freed or foreign one |
//! | `T *` | [`Out<T>`], or an `Option` of one; [`OutCount`] for integers of any width | null |
//! | `const T *` | `&T`, `&CStr` | null |
//! | an array | [`Array`], [`ArrayMut`]; [`Integers`] for integers of any width | null, unless empty |
//! | `char *` | [`OutText`] | null |
//! | any of these | a `Result` of it | nothing: the body gets the error |
//!
//! MPI makes the caller vouch for every pointer that is not null, until the call returns. A body
//! relies on that, and keeps none of these values longer.

use std::ffi::CStr;
use std::ptr::NonNull;

use crate::abi::*;
use crate::error::{Error, Result, bail};

/// What a body may ask for where C passes a `C`.
pub trait FromC<C>: Sized {
    /// Converts the argument that the standard calls `name`.
    ///
    /// # Safety
    /// `value` is what MPI allows for that argument, or else is null or not a pointer. The result
    /// is not used after the C call returns.
    unsafe fn from_c(value: C, name: &'static str) -> Result<Self>;
}

/// Implements [`FromC`], with expressions that may rely on its contract.
macro_rules! conversions {
    ($([$($generics:tt)*] $($from:ty),+ => $to:ty = |$value:ident, $name:pat_param| $convert:expr;)*) => {
        $(conversions!(@each [$($generics)*] [$($from),+] $to, $value, $name, $convert);)*
    };
    (@each $generics:tt [$($from:ty),+] $to:ty, $value:ident, $name:pat_param, $convert:expr) => {
        $(conversions!(@one $generics $from, $to, $value, $name, $convert);)+
    };
    (@one [$($generics:tt)*] $from:ty, $to:ty, $value:ident, $name:pat_param, $convert:expr) => {
        impl<$($generics)*> $crate::argument::FromC<$from> for $to {
            #[inline(always)]
            unsafe fn from_c($value: $from, $name: &'static str) -> $crate::error::Result<Self> {
                $convert
            }
        }
    };
}
pub(crate) use conversions;

conversions! {
    [] c_int => c_int = |value, _| Ok(value);
    [] c_int, i64, isize => i64 = |value, _| Ok(value as _);
    [] c_int, i64, isize => isize = |value, _| Ok(value as _);
    [] c_int, i64, isize => usize = |value, name| count(value as _, name);
    [] c_int, i64, isize => Size = |value, name| size(value as _, name).map(Size);
    [] c_int => bool = |value, _| Ok(value != 0);
    [H: Handle] H => H = |handle, _| Ok(handle);
    [F] Option<F> => Option<F> = |callback, _| Ok(callback);
    [T] *const T => *const T = |pointer, _| Ok(pointer);
    [T] *mut T => *mut T = |pointer, _| Ok(pointer);

    [T] *mut T => Out<T> = |pointer, name| non_null(pointer, name).map(Out);
    [T] *mut T => Option<Out<T>> = |pointer, _| Ok(NonNull::new(pointer).map(Out));
    // The standard declares `void *` where the library stores a pointer.
    [] *mut c_void => Out<*mut c_void> = |pointer, name| non_null(pointer.cast(), name).map(Out);
    [] *mut c_int => OutCount = |pointer, name| Ok(OutCount::Int(Out(non_null(pointer, name)?), name));
    [] *mut i64, *mut isize => OutCount =
        |pointer, name| Ok(OutCount::Wide(Out(non_null(pointer.cast(), name)?)));
    [] *mut c_char => OutText = |pointer, name| non_null(pointer, name).map(OutText);

    // SAFETY: the caller vouches for a pointer that is not null.
    [T] *const T => &T = |pointer, name| Ok(unsafe { non_null(pointer.cast_mut(), name)?.as_ref() });
    [] *const c_char => &CStr = |pointer, name| {
        let text = non_null(pointer.cast_mut(), name)?;
        // SAFETY: the caller vouches for a string that is not null.
        Ok(unsafe { CStr::from_ptr(text.as_ptr()) })
    };

    [T] *const T, *mut T => Array<T> = |start, name| Ok(Array { start: start as _, name });
    [T] *mut T => ArrayMut<T> = |start, name| Ok(ArrayMut { start, name });
    [T] *mut T => Option<ArrayMut<T>> =
        |start, name| Ok((!start.is_null()).then_some(ArrayMut { start, name }));
    [] *const c_int => Integers = |start, name| Ok(Integers::Int(Array { start, name }));
    [] *const i64, *const isize => Integers =
        |start, name| Ok(Integers::Wide(Array { start: start.cast(), name }));
}

/// For a collective body that must tell the other ranks before it fails.
impl<C, T: FromC<C>> FromC<C> for Result<T> {
    unsafe fn from_c(value: C, name: &'static str) -> Result<Self> {
        // SAFETY: the contracts are the same.
        Ok(unsafe { T::from_c(value, name) })
    }
}

/// `value` as a count, or an error about the argument `name`.
#[inline(always)]
pub fn count(value: i64, name: &str) -> Result<usize> {
    usize::try_from(value).map_err(|_| negative(MPI_ERR_COUNT, value, name))
}

/// A number of bytes.
pub struct Size(pub usize);

/// `value` as a number of bytes, or an error about the argument `name`.
pub fn size(value: i64, name: &str) -> Result<usize> {
    usize::try_from(value).map_err(|_| negative(MPI_ERR_SIZE, value, name))
}

/// `value` as a rank, or an error about the argument `name`.
#[inline(always)]
pub fn rank(value: c_int, name: &str) -> Result<usize> {
    usize::try_from(value).map_err(|_| negative(MPI_ERR_RANK, value.into(), name))
}

/// The error of `class` for an argument `name` that may not be negative.
#[cold]
pub fn negative(class: c_int, value: i64, name: &str) -> Error {
    Error::new(class, format_args!("{name} is negative: {value}"))
}

/// The callback `name`, which may not be null.
pub fn required<F>(callback: Option<F>, name: &str) -> Result<F> {
    callback.ok_or_else(|| null(name))
}

#[inline(always)]
fn non_null<T>(pointer: *mut T, name: &str) -> Result<NonNull<T>> {
    NonNull::new(pointer).ok_or_else(|| null(name))
}

#[cold]
fn null(name: &str) -> Error {
    Error::new(MPI_ERR_ARG, format_args!("{name} is a null pointer"))
}

/// A variable of the caller's.
pub struct Out<T>(NonNull<T>);

impl<T: Copy> Out<T> {
    /// Its value, for an argument that is input as well.
    #[inline]
    pub fn get(&self) -> T {
        // SAFETY: `from_c` was promised a valid pointer.
        unsafe { self.0.read() }
    }

    /// Stores `value`.
    #[inline]
    pub fn set(&self, value: T) {
        // SAFETY: `from_c` was promised a valid pointer.
        unsafe { self.0.write(value) }
    }

    /// The variable itself.
    #[inline]
    pub fn as_mut(&mut self) -> &mut T {
        // SAFETY: `from_c` was promised a valid pointer, and MPI forbids outputs to overlap.
        unsafe { self.0.as_mut() }
    }

    /// Its address.
    #[inline]
    pub fn as_ptr(&self) -> *mut T {
        self.0.as_ptr()
    }
}

/// A variable that is an `int` in one form of a call and 64 bits wide in the other.
pub enum OutCount {
    Int(Out<c_int>, &'static str),
    Wide(Out<i64>),
}

impl OutCount {
    /// Stores `value`, or fails if it does not fit.
    pub fn set(&self, value: i64) -> Result<()> {
        match (self, c_int::try_from(value)) {
            (Self::Wide(out), _) => out.set(value),
            (Self::Int(out, _), Ok(value)) => out.set(value),
            (Self::Int(_, name), Err(_)) => {
                bail!(MPI_ERR_VALUE_TOO_LARGE, "{name} is {value}, which needs the call's _c form")
            }
        }
        Ok(())
    }

    /// Stores `value`, or `MPI_UNDEFINED` if there is none or it does not fit.
    pub fn set_or_undefined(&self, value: Option<usize>) {
        let value = value.and_then(|value| i64::try_from(value).ok());
        match self {
            Self::Wide(out) => out.set(value.unwrap_or(MPI_UNDEFINED.into())),
            Self::Int(out, _) => {
                out.set(value.and_then(|value| value.try_into().ok()).unwrap_or(MPI_UNDEFINED));
            }
        }
    }
}

/// The caller's room for a string.
pub struct OutText(NonNull<c_char>);

impl OutText {
    /// Stores as much of `text` as fits `capacity` bytes with a terminator, and returns its length.
    ///
    /// # Safety
    /// There is room for `capacity` bytes.
    pub unsafe fn set(&self, text: &[u8], capacity: c_int) -> c_int {
        let Ok(room) = usize::try_from(capacity.saturating_sub(1)) else { return 0 };
        let len = text.len().min(room);
        // SAFETY: `len + 1` is at most `capacity`.
        unsafe {
            self.0.as_ptr().copy_from_nonoverlapping(text.as_ptr().cast(), len);
            self.0.add(len).write(0);
        }
        len as c_int
    }
}

/// An array of the caller's to read, whose length other arguments give.
pub struct Array<T> {
    start: *const T,
    name: &'static str,
}

impl<T> Array<T> {
    /// Its items.
    ///
    /// # Safety
    /// MPI says that it has `len` items.
    #[inline]
    pub unsafe fn items(&self, len: usize) -> Result<&[T]> {
        // SAFETY: the caller vouches for the length.
        Ok(unsafe { slice(self.start.cast_mut(), len, self.name)?.as_ref() })
    }
}

/// An array of the caller's to change, whose length other arguments give.
pub struct ArrayMut<T> {
    start: *mut T,
    name: &'static str,
}

impl<T> ArrayMut<T> {
    /// Its items.
    ///
    /// # Safety
    /// MPI says that it has `len` items.
    #[inline]
    pub unsafe fn items(&mut self, len: usize) -> Result<&mut [T]> {
        // SAFETY: the caller vouches for the length, and MPI forbids outputs to overlap.
        Ok(unsafe { slice(self.start, len, self.name)?.as_mut() })
    }
}

#[inline]
fn slice<T>(start: *mut T, len: usize, name: &str) -> Result<NonNull<[T]>> {
    let start = if len == 0 { NonNull::dangling() } else { non_null(start, name)? };
    Ok(NonNull::slice_from_raw_parts(start, len))
}

/// An array of `int` in one form of a call and of 64-bit integers in the other.
pub enum Integers {
    Int(Array<c_int>),
    Wide(Array<i64>),
}

impl Integers {
    /// Its items.
    ///
    /// # Safety
    /// MPI says that it has `len` items.
    pub unsafe fn values(&self, len: usize) -> Result<Vec<isize>> {
        // SAFETY: the caller vouches for the length.
        Ok(unsafe {
            match self {
                Self::Int(array) => array.items(len)?.iter().map(|&item| item as isize).collect(),
                Self::Wide(array) => array.items(len)?.iter().map(|&item| item as isize).collect(),
            }
        })
    }

    /// Its items, of which none may be negative.
    ///
    /// # Safety
    /// MPI says that it has `len` items.
    pub unsafe fn counts(&self, len: usize) -> Result<Vec<usize>> {
        let (Self::Int(Array { name, .. }) | Self::Wide(Array { name, .. })) = self;
        let checked = |(index, value): (usize, isize)| {
            usize::try_from(value)
                .map_err(|_| negative(MPI_ERR_COUNT, value as i64, &format!("{name}[{index}]")))
        };
        // SAFETY: the caller vouches for the length.
        unsafe { self.values(len) }?.into_iter().enumerate().map(checked).collect()
    }
}
