//! The part of libfabric's interface that Farside uses, for libfabric 1.15 and later, 2.x included.
//!
//! Nothing is linked: [`Functions::load`] finds the library at run time. Its few exported functions
//! open objects, and every other call goes through an object's table of operations. Names are C's,
//! so libfabric's manual documents them.

mod declarations;
mod load;

pub use declarations::*;

/// The name under which the dynamic loader knows libfabric 1.x and 2.x.
pub const SONAME: &str = "libfabric.so.1";

/// The version to ask `fi_getinfo` for: 1.15, the oldest that Slingshot systems run.
pub const API_VERSION: u32 = 1 << 16 | 15;
