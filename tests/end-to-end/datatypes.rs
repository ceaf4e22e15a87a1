//! The C calls for datatypes and operations.

use farside_tests::{Config, Run, c_program};

#[test]
fn datatype_and_operation_calls_keep_their_contracts() {
    Config::SHM.job(2, c_program("datatypes")).run().success();
}
