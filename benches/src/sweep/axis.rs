//! What a sweep can vary, and its values as people type them.

use std::fmt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::kernel::KERNELS;

/// Cases are listed with the last axis changing fastest.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::EnumIter,
    strum::IntoStaticStr,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Axis {
    Kernel,
    Window,
    Case,
    Op,
    Sync,
    Direction,
    Layout,
    Cache,
    Pool,
    Target,
    Algorithm,
    Updates,
    Ranks,
    Pairs,
    Threads,
    Burst,
    Size,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Number(u64),
    Word(String),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Word(text.to_owned()), Self::Number)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Word(word) => word.fmt(f),
        }
    }
}

pub const RMABENCH_CASES: &str = "put8,get8,fop,cas,acc8,acc64k,gacc4k,put_rate,put_bw,get_bw,\
    put_strided,lock_put,fence_put,pscw_put,busy_put8,busy_fop,win_cycle,pingpong,barrier,\
    allreduce,snapshot";

impl Axis {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The words that are values of it.
    pub fn words(self) -> Vec<&'static str> {
        let list = match self {
            Self::Kernel => return KERNELS.iter().map(|kernel| kernel.name).collect(),
            Self::Window => "allocate,create,dynamic,words",
            Self::Case => RMABENCH_CASES,
            Self::Op => {
                "put,get,accumulate,get_accumulate,fetch_and_op,compare_and_swap,barrier,\
                 broadcast,allreduce"
            }
            Self::Sync => "flush,flush_local,lock,lock_shared,lock_all,fence,pscw",
            Self::Direction => "one_way,both",
            Self::Layout => "contiguous,strided,blocks",
            Self::Cache => "warm,cold",
            Self::Target => "idle,busy",
            Self::Algorithm => "wait_free,lock_free",
            Self::Updates => "writers",
            Self::Burst => "auto",
            Self::Pool | Self::Ranks | Self::Pairs | Self::Threads | Self::Size => "",
        };
        list.split_terminator(',').collect()
    }

    /// The least and the greatest of the numbers that are values of it.
    fn numbers(self) -> Option<(u64, u64)> {
        match self {
            Self::Size | Self::Pool => Some((1, 1 << 50)),
            Self::Ranks => Some((1, 1 << 20)),
            Self::Pairs => Some((1, 1 << 19)),
            Self::Threads => Some((1, 1024)),
            Self::Burst => Some((1, 1 << 20)),
            Self::Updates => Some((0, 100)),
            _ => None,
        }
    }

    /// Reads a list of words, numbers and ranges.
    pub fn parse(self, list: &str) -> Result<Vec<Value>> {
        if matches!(self, Self::Size | Self::Pool) {
            refuse_thousands(list)?;
        }
        let mut values = Vec::new();
        for item in list.split([',', ';']).map(str::trim).filter(|item| !item.is_empty()) {
            let starts_with_letter = item.starts_with(char::is_alphabetic);
            match self.numbers() {
                Some(limits) if !starts_with_letter || self.words().is_empty() => {
                    values.extend(self.range(item, limits)?.into_iter().map(Value::Number));
                }
                _ => values.push(choose(self.name(), item, &self.words())?.into()),
            }
        }
        ensure!(!values.is_empty(), "it has no value");
        Ok(values.into_iter().unique().collect())
    }

    /// `FIRST`, `FIRST:LAST` or `FIRST:LAST:FACTOR`. A range ends with `LAST`, whatever the factor.
    fn range(self, text: &str, (least, most): (u64, u64)) -> Result<Vec<u64>> {
        let number = |part: &str| {
            let part = if self == Self::Updates { part.trim_end_matches('%') } else { part };
            let number = quantity(part)?;
            let (from, to) = (self.show(&Value::Number(least)), self.show(&Value::Number(most)));
            ensure!((least..=most).contains(&number), "{part} is not from {from} to {to}");
            Ok(number)
        };
        ensure!(!text.starts_with('-'), "{text} is negative");
        let joined = text.replace("..", ":").replace(['-', '–'], ":");
        let (first, last, factor) = match joined.split(':').map(str::trim).collect_vec()[..] {
            [only] => return Ok(vec![number(only)?]),
            [first, last] => (number(first)?, number(last)?, 2),
            [first, last, by] => (number(first)?, number(last)?, quantity(by.trim_matches('x'))?),
            _ => bail!("'{text}' is not a range such as 8:1M or 8:1M:4"),
        };
        ensure!(first <= last, "the range '{text}' runs backwards");
        ensure!(factor >= 2, "the factor of the range '{text}' is less than 2");
        let steps =
            std::iter::successors(Some(first), |at| at.checked_mul(factor).map(|n| n.max(1)));
        Ok(steps.take_while(|&at| at < last).chain([last]).collect())
    }

    /// For people, and as [`parse`](Self::parse) reads it.
    pub fn show(self, value: &Value) -> String {
        match (self, value) {
            (Self::Size | Self::Pool, &Value::Number(bytes)) => show_bytes(bytes),
            (Self::Updates, Value::Number(percent)) => format!("{percent}%"),
            _ => value.to_string(),
        }
    }
}

/// Exactly, in the largest unit that allows it.
fn show_bytes(bytes: u64) -> String {
    let power = (bytes.trailing_zeros() / 10).min(5);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power as usize];
    format!("{} {unit}", bytes >> (10 * power))
}

/// `8,128` is a list, but `65,536` is more likely to be one size: a power of two.
fn refuse_thousands(list: &str) -> Result<()> {
    for run in list.split(|c: char| c != ',' && !c.is_ascii_digit()) {
        let groups = run.split(',').collect_vec();
        for groups in (2..=6).rev().flat_map(|count| groups.windows(count)) {
            if (1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|it| it.len() == 3) {
                let joined = groups.concat();
                ensure!(
                    !joined.parse().is_ok_and(u64::is_power_of_two),
                    "commas separate values, so write {} as {joined}, or as '{}' for a list",
                    groups.join(","),
                    groups.join(", ")
                );
            }
        }
    }
    Ok(())
}

/// A whole number. As in OSU's and IMB's output, `k`, `KB` and `KiB` all mean 1,024.
fn quantity(text: &str) -> Result<u64> {
    ensure!(
        !matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]),
        "'{text}' starts with 0; commas separate values, so write 1,024 as 1024 or 1k"
    );
    let mut words = text.split_whitespace().skip(1);
    ensure!(
        !words.any(|word| word.starts_with(|c: char| c.is_ascii_digit())),
        "'{text}' may be one number or several; leave out the space, or put a comma there"
    );
    let has_prefix = text.contains(|c: char| c.is_alphabetic() && !c.eq_ignore_ascii_case(&'b'));
    ensure!(has_prefix || !text.contains('.'), "'{text}' is not a whole number");
    let number = parse_size::Config::new().with_binary().parse_size(text.replace('\u{a0}', " "));
    number.ok().with_context(|| format!("'{text}' is not a number such as 64, 4k or 1MiB"))
}

/// The one of `valid` that `text` spells, in any case and with hyphens or spaces for underscores.
pub fn choose<'a>(what: &str, text: &str, valid: &[&'a str]) -> Result<&'a str> {
    let word = text.trim().to_lowercase().replace(['-', ' '], "_");
    valid.iter().copied().find(|&name| name == word).ok_or_else(|| {
        let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&word, name);
        let nearest = valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let (nearest, all) = (nearest.unwrap_or(&""), valid.join(", "));
        anyhow!("there is no {what} '{text}'; the nearest is '{nearest}' (of {all})")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for (text, sizes) in [
            ("4k", "4096"),
            ("4KiB, 4 KB,4kb,4096 B", "4096"),
            ("1.5M", "1572864"),
            ("1_000", "1000"),
            ("8,128,256", "8 128 256"),
            ("8, 192", "8 192"),
            ("8:64", "8 16 32 64"),
            ("8..32,1-2", "8 16 32 1 2"),
            ("8:1M:x64", "8 512 32768 1048576"),
        ] {
            assert_eq!(Axis::Size.parse(text).unwrap().iter().join(" "), sizes, "{text}");
        }
        for bytes in [1, 1000, 1536, 1 << 20, 1 << 50].map(Value::Number) {
            assert_eq!(Axis::Size.parse(&Axis::Size.show(&bytes)).unwrap(), [bytes]);
        }
    }

    #[test]
    fn a_bad_value_is_named() {
        for (axis, text, message) in [
            (Axis::Size, "1,024", "write 1,024 as 1024"),
            (Axis::Size, "65,536", "write 65,536 as 65536"),
            (Axis::Size, "8:4,194,304", "write 4,194,304 as 4194304"),
            (Axis::Size, "8 16", "one number or several"),
            (Axis::Threads, "1 2", "one number or several"),
            (Axis::Size, "4.096", "not a whole number"),
            (Axis::Size, "4q", "'4q' is not a number"),
            (Axis::Size, "0", "0 is not from 1 B to 1 PiB"),
            (Axis::Size, "-8", "negative"),
            (Axis::Size, "1M:8", "backwards"),
            (Axis::Size, "8:64:1", "less than 2"),
            (Axis::Size, " ,", "no value"),
            (Axis::Updates, "101%", "not from 0% to 100%"),
            (Axis::Burst, "atuo", "the nearest is 'auto'"),
            (Axis::Sync, "Lock-Al", "the nearest is 'lock_all'"),
        ] {
            let error = axis.parse(text).unwrap_err().to_string();
            assert!(error.contains(message), "{text}: {error}");
        }
    }
}
