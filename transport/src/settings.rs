//! The `FARSIDE_*` environment variables.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;

use crate::{Error, ErrorKind, Result};

const PREFIX: &str = "FARSIDE_";
/// `CC` and `CXX` are read by `farside cc`, but must not be refused here.
const NAMES: [&str; 6] = ["BACKEND", "PROVIDER", "RANKS_PER_NODE", "LIBFABRIC", "CC", "CXX"];

/// A way to move bytes between ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// Shared memory, on one machine.
    Shm,
    /// libfabric.
    Ofi,
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "shm" => Ok(Self::Shm),
            "ofi" => Ok(Self::Ofi),
            "tcp" | "cxi" | "efa" | "libfabric" => Err(invalid(format_args!(
                "there is no backend '{name}'; libfabric and its providers are the backend 'ofi'"
            ))),
            other => Err(invalid(format_args!(
                "there is no backend '{name}'; the nearest is '{}'",
                nearest(other, &["shm", "ofi"])
            ))),
        }
    }
}

/// How a job is to communicate. Every rank needs the same.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// `FARSIDE_BACKEND`: carries all traffic, even on one machine. By default `shm` is used within
    /// a machine and `ofi` between machines.
    pub backend: Option<Backend>,
    /// `FARSIDE_PROVIDER`: libfabric's provider. It implies the backend `ofi`.
    pub provider: Option<String>,
    /// `FARSIDE_RANKS_PER_NODE`: groups of this many ranks behave as nodes, with `shm` inside each.
    pub ranks_per_node: Option<NonZeroUsize>,
    /// `FARSIDE_LIBFABRIC`: the library to load, if not the system's `libfabric.so.1`.
    pub libfabric: Option<PathBuf>,
}

impl Settings {
    /// Reads this process's environment.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(std::env::vars_os())
    }

    /// Reads the `FARSIDE_*` ones among `variables`. A later one replaces an earlier one, and an
    /// empty one counts as unset.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self> {
        let ours: std::collections::BTreeMap<_, _> = variables
            .into_iter()
            .filter_map(|(name, value)| {
                Some((name.to_str()?.strip_prefix(PREFIX)?.to_owned(), value))
            })
            .collect();
        let mut settings = Self::default();
        for (name, value) in ours {
            settings
                .set(&name, value)
                .map_err(|why| invalid(format_args!("{PREFIX}{name}: {why}")))?;
        }
        if settings.backend == Some(Backend::Shm) {
            if let Some(provider) = &settings.provider {
                return Err(invalid(format_args!(
                    "the provider '{provider}' needs the backend 'ofi', but 'shm' was asked for"
                )));
            }
            if settings.ranks_per_node.is_some() {
                return Err(invalid(
                    "ranks per node need a network between the nodes, but the backend 'shm' was asked for",
                ));
            }
        }
        Ok(settings)
    }

    fn set(&mut self, name: &str, value: OsString) -> Result<()> {
        let text = value.to_string_lossy();
        let text = text.trim();
        match name {
            _ if text.is_empty() => {}
            "BACKEND" => self.backend = Some(text.parse()?),
            "PROVIDER" => self.provider = Some(text.to_ascii_lowercase()),
            "RANKS_PER_NODE" => {
                let wrong = |_| invalid(format_args!("'{text}' is not a whole number above zero"));
                self.ranks_per_node = Some(text.parse().map_err(wrong)?);
            }
            "LIBFABRIC" => self.libfabric = Some(value.into()),
            _ if NAMES.contains(&name) => {}
            _ => {
                let nearest = nearest(&name.to_ascii_uppercase(), &NAMES);
                return Err(invalid(format_args!(
                    "no such setting; the nearest is {PREFIX}{nearest}"
                )));
            }
        }
        Ok(())
    }
}

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

fn nearest(word: &str, valid: &[&'static str]) -> &'static str {
    let distance = |candidate: &&str| strsim::damerau_levenshtein(word, candidate);
    valid.iter().copied().min_by_key(distance).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Settings, String> {
        let variables = variables.iter().map(|(name, value)| (name.into(), value.into()));
        Settings::from_variables(variables).map_err(|error| error.to_string())
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        let settings = read(&[
            ("FARSIDE_BACKEND", " OFI\r"),
            ("FARSIDE_PROVIDER", "TCP"),
            ("FARSIDE_RANKS_PER_NODE", " 2"),
            ("FARSIDE_LIBFABRIC", ""),
            ("PATH", "/bin"),
        ]);
        let expected = Settings {
            backend: Some(Backend::Ofi),
            provider: Some("tcp".into()),
            ranks_per_node: NonZeroUsize::new(2),
            libfabric: None,
        };
        assert_eq!(settings, Ok(expected));
    }

    #[test]
    fn mistakes_get_the_nearest_valid_word() {
        for (variables, wanted) in [
            (&[("FARSIDE_BAKEND", "shm")][..], "the nearest is FARSIDE_BACKEND"),
            (&[("FARSIDE_BACKEND", "smh")], "the nearest is 'shm'"),
            (&[("FARSIDE_BACKEND", "tcp")], "the backend 'ofi'"),
            (&[("FARSIDE_RANKS_PER_NODE", "0")], "'0' is not a whole number above zero"),
            (&[("FARSIDE_BACKEND", "shm"), ("FARSIDE_PROVIDER", "tcp")], "needs the backend 'ofi'"),
        ] {
            let message = read(variables).unwrap_err();
            assert!(message.contains(wanted), "{message}");
        }
    }
}
