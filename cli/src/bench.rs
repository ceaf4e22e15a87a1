//! `farside bench`: hands this command and its network options to the benchmarks.

use std::env;

use anyhow::Result;
use farside_benches::Farside;

use crate::network::Network;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    benchmarks: farside_benches::Options,

    #[command(flatten)]
    network: Network,
}

pub fn run(options: &Options) -> Result<u8> {
    options.network.validate()?;
    let variables = options.network.variables().collect();
    farside_benches::run(
        &options.benchmarks,
        &Farside { command: env::current_exe()?, variables },
    )?;
    Ok(0)
}
