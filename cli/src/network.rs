//! The options that choose how ranks communicate.

use std::env;
use std::ffi::OsString;

use farside_transport::Settings;

use crate::refusal::Refusal;

/// The values stay text, so that an option and its variable are read by the same code.
#[derive(clap::Args)]
pub struct Network {
    /// What carries all traffic between ranks: shm or ofi [env: FARSIDE_BACKEND] [default: shm]
    #[arg(long, value_name = "NAME")]
    backend: Option<OsString>,

    /// The libfabric provider, such as tcp or shm; implies ofi [env: FARSIDE_PROVIDER]
    #[arg(long, value_name = "NAME")]
    provider: Option<OsString>,

    /// Make groups of K ranks behave as nodes, with shm inside each [env: FARSIDE_RANKS_PER_NODE]
    #[arg(long, value_name = "K", allow_negative_numbers = true)]
    ranks_per_node: Option<OsString>,
}

impl Network {
    /// The variables that carry these options to the ranks.
    pub fn variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let options = [
            ("FARSIDE_BACKEND", &self.backend),
            ("FARSIDE_PROVIDER", &self.provider),
            ("FARSIDE_RANKS_PER_NODE", &self.ranks_per_node),
        ];
        options.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?)))
    }

    /// Refuses, once, what every rank would refuse.
    pub fn validate(&self) -> Result<(), Refusal> {
        let variables = env::vars_os().chain(self.variables());
        Settings::from_variables(variables).map(drop).map_err(Refusal::usage)
    }
}
