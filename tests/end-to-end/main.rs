//! Farside as its users meet it. One binary, to link once; one module for each subject.

mod acceptance;
mod bench;
mod c_library;
mod compile;
mod cxi;
mod datatypes;
mod deadlock;
mod doctor;
mod examples;
mod faults;
mod launch;
mod launch_failures;
mod launch_output;
mod launchers;
mod load;
mod manual;
mod mpi_backend;
mod nasty;
mod native;
mod offload;
mod progress;
mod races;
mod services;
mod snapshot;
mod standard_abi;
mod yardsticks;
