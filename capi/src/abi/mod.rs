//! The MPI-5 standard ABI in Rust.
//!
//! The files beside this one are tables. Here their macros make Rust definitions, `export.rs` makes
//! the library's symbols from `functions.rs`, and `tests/abi/header.rs` makes `mpi.h` from them all.
#![allow(non_camel_case_types, non_snake_case)]
#![allow(dead_code, reason = "the ABI is stated whole, whatever Farside uses of it")]

pub use std::ffi::{c_char, c_int, c_void};

/// A handle of any kind.
pub trait Handle: Copy + Eq {
    /// The handle that C sees as `bits`.
    fn from_bits(bits: usize) -> Self;
    /// The value that C sees.
    fn bits(self) -> usize;
    /// Its name, if it is a constant.
    fn name(self) -> Option<&'static str>;
}

macro_rules! aliases {
    ($($name:ident = $meaning:ty,)*) => { $(pub type $name = $meaning;)* };
}

macro_rules! structure {
    ($name:ident { $($field:ident: $type:ty,)* }) => {
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type,)* }
    };
}

macro_rules! integers {
    ($($name:ident = $value:literal,)*) => { $(pub const $name: c_int = $value;)* };
}

macro_rules! enumerations {
    ($($name:ident { $($values:tt)* })*) => { $(pub type $name = c_int; integers!($($values)*);)* };
}

macro_rules! typed_constants {
    ($($name:ident: $type:ty = $value:literal,)*) => {
        $(pub const $name: $type = ($value as isize) as $type;)*
    };
}

macro_rules! error_classes {
    ($($name:ident = $value:literal => $meaning:literal,)*) => {
        integers!($($name = $value,)*);
        /// The name and the meaning of each predefined class, by its value.
        pub const ERROR_CLASSES: &[(&str, &str)] = &[$((stringify!($name), $meaning)),*];
    };
}

macro_rules! handles {
    ($($type:ident: $tag:ident { $($name:ident = $value:literal,)* })*) => {$(
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $type(pub usize);

        $(pub const $name: $type = $type($value);)*

        impl Handle for $type {
            #[inline(always)]
            fn from_bits(bits: usize) -> Self {
                Self(bits)
            }

            #[inline(always)]
            fn bits(self) -> usize {
                self.0
            }

            fn name(self) -> Option<&'static str> {
                let names: &[(usize, &str)] = &[$(($value, stringify!($name))),*];
                names.iter().find(|(bits, _)| *bits == self.0).map(|(_, name)| *name)
            }
        }
    )*};
}

macro_rules! callbacks {
    ($(fn $name:ident $parameters:tt $(-> $result:ident)? $(and $more:ident)?;)*) => {
        $(callbacks!(@one $name $parameters $(-> $result)? $($more)?);)*
    };
    (@one $name:ident ($($argument:ident: $type:ty),* $(,)?) more) => {
        pub type $name = unsafe extern "C" fn($($type,)* ...);
    };
    (@one $name:ident ($($argument:ident: $type:ty),* $(,)?) $(-> $result:ident)?) => {
        pub type $name = unsafe extern "C" fn($($type),*) $(-> $result)?;
    };
}

/// These are small numbers in the place of addresses, and are never called.
macro_rules! predefined_callbacks {
    ($($name:ident: $type:ident = $value:literal,)*) => { $(pub const $name: usize = $value;)* };
}

include!("types.rs");
include!("handles.rs");
include!("constants.rs");
include!("error_classes.rs");
include!("callbacks.rs");
