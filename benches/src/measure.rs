//! Rounds: the contenders take turns at the same few cases, and every result is stored at once.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;

use crate::job::{Job, Watch};
use crate::programs::Programs;
use crate::results::store::Store;
use crate::results::{Entrant, Fault, Incident, Mark, Role, SAMPLES};
use crate::sweep::Sweep;
use crate::sweep::axis::Axis;
use crate::sweep::case::Case;
use crate::sweep::kernel::RMABENCH;

/// Fewer would spend more on launching, and more would set the contenders further apart in time.
const CASES_IN_A_JOB: usize = 48;
/// How many times `--milliseconds` a case may take: `overlap` times four things, each with a warm-up.
const MOST_STRETCHES: u64 = 8;

type Outcome = Result<Vec<f64>, Mark>;

struct Rounds<'a> {
    sweep: &'a Sweep,
    programs: &'a Programs<'a>,
    store: &'a mut Store,
    watch: Watch,
    bar: ProgressBar,
}

/// Takes every sample that `store` lacks.
pub fn run(sweep: &Sweep, field: &[Entrant], programs: &Programs, store: &mut Store) -> Result<()> {
    let style = "{prefix} [{bar:30}] {percent}%, {eta} left  {wide_msg}";
    let bar = ProgressBar::new(store.missing(sweep.rounds))
        .with_style(ProgressStyle::with_template(style)?.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear);
    let timing = Duration::from_millis(MOST_STRETCHES * sweep.milliseconds as u64);
    let watch = Watch::new(sweep.timeout + timing, sweep.budget)?;
    let mut rounds = Rounds { sweep, programs, store, watch, bar };
    let mut last_took = Duration::ZERO;
    for round in 1..=sweep.rounds {
        if rounds.store.missing(round) > 0 {
            // Half a round would give some contenders more samples than others.
            rounds.watch.allow(last_took)?;
            let start = Instant::now();
            rounds.play(round, field)?;
            last_took = start.elapsed();
        }
    }
    Ok(())
}

/// Divides `cases` among jobs.
fn batches(cases: &[Case]) -> Vec<Vec<&Case>> {
    fn kind(case: &Case) -> (Option<&str>, usize, usize) {
        let window = (case.kernel() == RMABENCH).then(|| case.word(Axis::Window));
        (window, case.ranks(), case.threads())
    }
    let sorted = cases.iter().sorted_by_key(|case| kind(case)).collect_vec();
    let alike = sorted.chunk_by(|a, b| kind(a) == kind(b));
    alike.flat_map(|alike| alike.chunks(CASES_IN_A_JOB)).map(<[_]>::to_vec).collect()
}

impl Rounds<'_> {
    fn play(&mut self, round: usize, field: &[Entrant]) -> Result<()> {
        let title = format!("round {round} of {}", self.sweep.rounds);
        if self.bar.is_hidden() {
            eprintln!("{title}");
        }
        self.bar.set_prefix(title);
        let mut order = field.iter().collect_vec();
        // So that nobody always runs in the wake of the same contender's exit.
        if round.is_multiple_of(2) {
            order.reverse();
        }
        for (batch, entrant) in batches(&self.sweep.cases).iter().cartesian_product(order) {
            // A job settles at least one case, and a new one takes over after a fault.
            loop {
                let is_due = |case: &&Case| self.store.lacks(&entrant.name, case, round);
                let due = batch.iter().copied().filter(is_due).collect_vec();
                if due.is_empty() {
                    break;
                }
                self.run_job(entrant, &due)?;
                self.store.save_now_and_then()?;
                self.bar.set_length(self.bar.position() + self.store.missing(self.sweep.rounds));
            }
        }
        Ok(())
    }

    fn arguments(&self, entrant: &Entrant, cases: &[&Case]) -> Vec<OsString> {
        let mut words = Vec::new();
        let program = self.programs.path(entrant, cases[0]).unwrap_or_else(|| {
            words.extend(["bench", "rank"].map(str::to_owned));
            words.extend((entrant.role == Role::Raw).then(|| "--raw".to_owned()));
            self.programs.farside.to_owned()
        });
        if cases[0].kernel() == RMABENCH {
            words.push(cases[0].word(Axis::Window).to_owned());
            words.extend(cases.iter().map(|case| case.word(Axis::Case).to_owned()));
        } else {
            words.push(format!("{}e-3", self.sweep.milliseconds));
            words.push(u8::from(self.sweep.validate).to_string());
            words.extend(cases.iter().map(|case| case.argument()));
        }
        [program.into()].into_iter().chain(words.into_iter().map(OsString::from)).collect()
    }

    fn run_job(&mut self, entrant: &Entrant, cases: &[&Case]) -> Result<()> {
        let arguments = self.arguments(entrant, cases);
        let Self { sweep, programs, store, watch, bar } = self;
        let (name, limit) = (&entrant.name, humantime::format_duration(sweep.timeout));
        let mut command = entrant.job(programs.farside, cases[0], arguments)?;
        let mut job = watch.start(&mut command)?;
        let incident = |fault: Fault, when: String, job: Job| Incident {
            contender: name.clone(),
            what: format!("{fault} {when}"),
            stderr: job.into_stderr(),
        };

        match introduction(&mut job, cases[0].ranks())? {
            Ok((library, places)) => store.introduce(name, library, places)?,
            Err(mark) => {
                let incident = incident(mark.fault, "before its first case".into(), job);
                // At once, as it is likely to be a mistake that spoils the whole sweep.
                let cause = incident.stderr.lines().next().unwrap_or_default();
                bar.suspend(|| eprintln!("{name}: {}. {cause}", mark.reason));
                store.report(incident);
                return cases.iter().try_for_each(|it| store.record(name, it, Err(mark.clone())));
            }
        }
        let mut status = 0;
        for &case in cases {
            bar.set_message(format!("{name}: {case}"));
            let outcome = match result(&mut job, case)? {
                Ok(outcome) => outcome,
                Err(fault) => {
                    let reason = match fault {
                        Fault::Hang => format!("there was no result in {limit}"),
                        _ => "the job ended during this case".to_owned(),
                    };
                    store.report(incident(fault, format!("in {case}"), job));
                    return store.record(name, case, Err(Mark { fault, reason }));
                }
            };
            status |= i32::from(outcome.is_err() && case.kernel() == RMABENCH);
            store.record(name, case, outcome)?;
            bar.inc(1);
        }
        if let Err(fault) = job.finish(status)? {
            store.report(incident(fault, format!("after {}", cases[cases.len() - 1]), job));
        }
        Ok(())
    }
}

/// What follows `marker`. A launcher may put a rank's number before it.
fn after(marker: &'static str) -> impl Fn(&str) -> Option<String> {
    move |line| Some(line.split_once(marker)?.1.split_whitespace().join(" "))
}

/// The job's library, and where its ranks run.
fn introduction(job: &mut Job, ranks: usize) -> Result<Result<(String, String), Mark>> {
    let mut lines = [String::new(), String::new()];
    for (line, marker) in lines.iter_mut().zip(["@library", "@ranks"]) {
        match job.next(after(marker))? {
            Ok(text) => *line = text,
            Err(fault) => {
                let late = if fault == Fault::Hang { " in time" } else { "" };
                return Ok(Err(Mark { fault, reason: format!("its job did not start{late}") }));
            }
        }
    }
    let started = lines[1].split(' ').count();
    let reason = format!("its launcher made a job of {started}, and not of {ranks} ranks");
    Ok(if started == ranks { Ok(lines.into()) } else { Err(Mark { fault: Fault::Crash, reason }) })
}

/// What the job says of `case`, or why it says nothing.
fn result(job: &mut Job, case: &Case) -> Result<Result<Outcome, Fault>> {
    let figures = case.figures();
    if case.kernel() != RMABENCH {
        return Ok(job.next(after("@result"))?.map(|text| outcome(&text, figures.len())));
    }
    let mut values = Vec::new();
    for (name, _) in &figures {
        let value = |line: &str| match line.split_ascii_whitespace().collect_vec()[..] {
            [.., about, value, _unit] if about == *name => Some(value.to_owned()),
            _ => None,
        };
        match job.next(value)? {
            Ok(value) => values.push(value),
            Err(fault) => return Ok(Err(fault)),
        }
    }
    Ok(Ok(outcome(&values.join(" "), figures.len())))
}

fn outcome(text: &str, figures: usize) -> Outcome {
    let mark = |fault, reason: &str| Mark { fault, reason: reason.trim().to_owned() };
    if let Some(reason) = text.strip_prefix("UNSUPPORTED") {
        return Err(mark(Fault::Unsupported, reason));
    }
    if text.contains("WRONG") {
        return Err(mark(Fault::Wrong, "the data did not arrive intact"));
    }
    let number = |word: &str| word.parse().ok().filter(|it| SAMPLES.contains(it));
    let values: Option<Vec<_>> = text.split(' ').map(number).collect();
    (values.filter(|values| values.len() == figures))
        .ok_or_else(|| mark(Fault::Wrong, &format!("its result, '{text}', makes no sense")))
}
