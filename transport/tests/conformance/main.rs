//! The conformance suite on every backend, and what is particular to each.

mod ofi;
mod sim;

use farside_transport::shm::Shm;
use farside_transport::{Identity, Result, Transport, conformance};

fn open_shm(identity: &Identity) -> Result<Box<dyn Transport>> {
    Ok(Box::new(Shm::open(identity)?))
}

#[test]
fn shm_conforms() {
    conformance::check(|size| conformance::connect(size, open_shm));
    conformance::check_departure(|size| conformance::connect(size, open_shm));
    conformance::check_secret(open_shm);
}
