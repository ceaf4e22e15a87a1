//! Farside as its users meet it. One binary, to link once; one module for each subject.

mod bench;
mod c_library;
mod compile;
mod datatypes;
mod examples;
mod launch;
mod launch_failures;
mod launch_output;
mod progress;
mod standard_abi;
mod yardsticks;
