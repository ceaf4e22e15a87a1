//! The types that remote arithmetic works on.

use bytemuck::Pod;
use farside_rma::datatype::{Buffer, Datatype, Element};

mod sealed {
    pub trait Sealed {
        const ELEMENT: super::Element;
    }
}
use sealed::Sealed;

/// A primitive integer or float, which accumulates and reductions take.
pub trait Number: Pod + Sealed {}

/// A primitive integer, which compare-and-swap takes.
pub trait Integer: Number {}

/// `u64` or `i64`, which [word windows](crate::Window::words) hold.
pub trait Word: Integer {}

macro_rules! numbers {
    ($($type:ty = $element:ident $(+ $more:ident)*;)*) => {$(
        impl Sealed for $type {
            const ELEMENT: Element = Element::$element;
        }
        impl Number for $type {}
        $(impl $more for $type {})*
    )*};
}

numbers! {
    i8 = I8 + Integer;
    u8 = U8 + Integer;
    i16 = I16 + Integer;
    u16 = U16 + Integer;
    i32 = I32 + Integer;
    u32 = U32 + Integer;
    i64 = I64 + Integer + Word;
    u64 = U64 + Integer + Word;
    f32 = F32;
    f64 = F64;
}

#[cfg(target_pointer_width = "64")]
numbers! {
    isize = I64 + Integer;
    usize = U64 + Integer;
}

pub(crate) const fn element_of<T: Number>() -> Element {
    T::ELEMENT
}

/// `values` as numbers. It may be written if `values` came from a mutable slice.
pub(crate) fn numbers<T: Number>(values: *const [T]) -> Buffer<'static> {
    Buffer {
        base: values.cast_mut().cast(),
        count: values.len(),
        datatype: Datatype::of(T::ELEMENT),
    }
}

/// `values` as bytes. It may be written if `values` came from a mutable slice.
pub(crate) fn bytes<T: Pod>(values: *const [T]) -> Buffer<'static> {
    Buffer::bytes(values.cast(), values.len() * size_of::<T>())
}
