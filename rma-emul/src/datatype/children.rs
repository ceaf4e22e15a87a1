//! The branches of trees that may be nested deeper than the stack allows.

use std::ops::Deref;
use std::sync::Arc;

/// A node that may have a list of its own kind below it.
pub(super) trait Nested: Sized {
    /// Detaches that list.
    fn take_children(&mut self) -> Option<Arc<Children<Self>>>;
}

/// A list of nodes, dropped without recursion.
pub(super) struct Children<T: Nested>(Box<[T]>);

impl<T: Nested> Children<T> {
    pub(super) fn new(nodes: Vec<T>) -> Arc<Self> {
        Arc::new(Self(nodes.into()))
    }

    fn detach_into(&mut self, orphans: &mut Vec<Self>) {
        orphans.extend(self.0.iter_mut().filter_map(T::take_children).filter_map(Arc::into_inner));
    }
}

impl<T: Nested> Deref for Children<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Nested> Drop for Children<T> {
    fn drop(&mut self) {
        let mut orphans = Vec::new();
        self.detach_into(&mut orphans);
        while let Some(mut orphan) = orphans.pop() {
            orphan.detach_into(&mut orphans);
        }
    }
}
