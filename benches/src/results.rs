//! What was measured, apart from how it was measured and how it is shown.

use serde::Serialize;

/// What a figure counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
pub enum Unit {
    /// Microseconds an operation: the one unit of which less is better.
    #[serde(rename = "us")]
    #[strum(to_string = "us")]
    Microseconds,
    /// 10⁹ bytes a second.
    #[serde(rename = "GB/s")]
    #[strum(to_string = "GB/s")]
    GigabytesPerSecond,
    /// Millions of operations a second.
    #[serde(rename = "Mops/s")]
    #[strum(to_string = "Mops/s")]
    MillionsPerSecond,
    /// Thousands of operations a second.
    #[serde(rename = "k/s")]
    #[strum(to_string = "k/s")]
    ThousandsPerSecond,
}

/// How a window gets its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum WindowKind {
    /// From the library
    Allocate,
    /// From malloc, when the window is created
    Create,
    /// From malloc, attached later
    Dynamic,
}

/// Why a measurement has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Fault {
    /// The data did not arrive intact.
    Wrong,
    /// The job ended before it gave a result.
    Crash,
    /// The job gave no result in time.
    Hang,
}

/// What a figure is a figure of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Subject {
    /// The kind of window.
    pub window: WindowKind,
    /// The operation's name.
    pub case: &'static str,
    /// The size of one operation, in a sweep over sizes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<usize>,
    /// What the figure counts.
    pub unit: Unit,
}

/// One contender's figures for one subject.
#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    /// The contender's label.
    pub contender: String,
    /// What was measured.
    #[serde(flatten)]
    pub subject: Subject,
    /// One figure for each round.
    pub samples: Vec<f64>,
    /// A fault in any round voids the samples of all.
    pub fault: Option<Fault>,
}

impl Measurement {
    /// The median, if every round was correct.
    pub fn value(&self) -> Option<f64> {
        median(&self.samples).filter(|_| self.fault.is_none())
    }
}

/// A job that crashed or hung.
#[derive(Clone, Debug, Serialize)]
pub struct Incident {
    /// The contender's label.
    pub contender: String,
    /// What happened, and when.
    pub what: String,
    /// The start of the job's standard error.
    pub stderr: String,
}

/// Everything that a run of benchmarks found.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Results {
    /// In the order that reports show them.
    pub measurements: Vec<Measurement>,
    /// In the order that they happened.
    pub incidents: Vec<Incident>,
}

/// The label of Farside's own measurements.
pub const FARSIDE: &str = "farside";

impl Results {
    /// Adds one round's figure, or its fault.
    pub fn record(&mut self, contender: &str, subject: Subject, sample: Result<f64, Fault>) {
        let index = self.position(contender, &subject).unwrap_or_else(|| {
            let contender = contender.to_owned();
            self.measurements.push(Measurement {
                contender,
                subject,
                samples: Vec::new(),
                fault: None,
            });
            self.measurements.len() - 1
        });
        match sample {
            Ok(value) => self.measurements[index].samples.push(value),
            Err(fault) => self.measurements[index].fault = Some(fault),
        }
    }

    /// The measurement of `subject` by `contender`.
    pub fn find(&self, contender: &str, subject: &Subject) -> Option<&Measurement> {
        self.position(contender, subject).map(|index| &self.measurements[index])
    }

    /// Farside's own measurements.
    pub fn ours(&self) -> impl Iterator<Item = &Measurement> {
        self.measurements.iter().filter(|measurement| measurement.contender == FARSIDE)
    }

    /// Whether Farside was ever wrong, crashed or hung.
    pub fn farside_failed(&self) -> bool {
        self.ours().any(|measurement| measurement.fault.is_some())
            || self.incidents.iter().any(|incident| incident.contender == FARSIDE)
    }

    fn position(&self, contender: &str, subject: &Subject) -> Option<usize> {
        self.measurements.iter().position(|m| m.contender == contender && m.subject == *subject)
    }
}

pub(crate) fn median(samples: &[f64]) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len().checked_sub(1)?;
    Some(sorted[last / 2].midpoint(sorted[last.div_ceil(2)]))
}
