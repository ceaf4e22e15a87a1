//! What a stream's ring imports of an endpoint.

pub mod stream;

mod bytes {
    /// The address and the length of memory that somebody else keeps.
    pub struct Bytes(pub usize, pub usize);

    impl Bytes {
        pub fn base(&self) -> *mut u8 {
            std::ptr::with_exposed_provenance_mut(self.0)
        }

        pub fn len(&self) -> usize {
            self.1
        }
    }
}
