#![allow(unsafe_code)]

use std::marker::PhantomData;

use bytemuck::Pod;
use farside_transport::{LocalSpan, memory};

use crate::{Error, ErrorClass, Result};

/// Window memory that this process can load from and store to.
///
/// Peers may write it at any time, so it is reached by copies and never lent as a slice. A copy
/// that races with a peer's operation yields unspecified values.
#[derive(Clone, Copy)]
pub struct View<'w, T> {
    memory: LocalSpan,
    window: PhantomData<&'w [T]>,
}

impl<T: Pod> View<'_, T> {
    /// # Safety
    /// `memory` is readable and writable, and not borrowed, for the view's lifetime.
    pub(crate) unsafe fn new(memory: LocalSpan) -> Self {
        Self { memory, window: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.memory.len / size_of::<T>()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The element `at`.
    #[inline]
    pub fn get(&self, at: usize) -> Result<T> {
        // SAFETY: `locate` checked that the element is inside the view.
        Ok(unsafe { memory::load(self.locate(at, 1)?) })
    }

    /// Replaces the element `at`.
    #[inline]
    pub fn set(&self, at: usize, value: T) -> Result<()> {
        self.write(at, &[value])
    }

    /// Fills `into` with the elements from `at` on.
    #[inline]
    pub fn read(&self, at: usize, into: &mut [T]) -> Result<()> {
        let from = self.locate(at, into.len())?;
        // SAFETY: `locate` checked that as many elements are inside the view, and any bytes are a `T`.
        unsafe { memory::copy(into.as_mut_ptr().cast(), from, size_of_val(into)) };
        Ok(())
    }

    /// Replaces the elements from `at` on with `values`.
    #[inline]
    pub fn write(&self, at: usize, values: &[T]) -> Result<()> {
        let to = self.locate(at, values.len())?;
        // SAFETY: `locate` checked that as many elements are inside the view.
        unsafe { memory::copy(to, values.as_ptr().cast(), size_of_val(values)) };
        Ok(())
    }

    /// A copy of all the elements.
    pub fn to_vec(&self) -> Vec<T> {
        let mut values = vec![T::zeroed(); self.len()];
        self.read(0, &mut values).expect("a view holds its own length");
        values
    }

    /// The elements in place. Making a slice of them is sound only while no peer and no other view
    /// touches them.
    pub fn as_ptr(&self) -> *mut [T] {
        let base = self.memory.base.cast::<T>();
        std::ptr::slice_from_raw_parts_mut(
            if base.is_null() { std::ptr::dangling_mut() } else { base },
            self.len(),
        )
    }

    #[inline]
    fn locate(&self, at: usize, count: usize) -> Result<*mut u8> {
        let (end, len) = (at as u128 + count as u128, self.len());
        if end > len as u128 {
            let why =
                format_args!("elements {at}..{end} exceed the {len} of this view of a window");
            return Err(Error::new(ErrorClass::RmaRange, why));
        }
        Ok(self.memory.base.wrapping_add(at * size_of::<T>()))
    }
}
