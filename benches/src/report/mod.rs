//! Showing results: in a terminal, as CSV, and as one HTML page with plots.

mod charts;
pub mod compare;
mod csv;
mod html;
mod section;
mod svg;

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;

use crate::contender::names_launcher;
use crate::results::ratios::Analysis;
use crate::results::{Incident, Results, Role, Unit, statistics};
use section::Section;

const SHOWN_STDERR_LINES: usize = 4;

pub fn print(out: &mut impl Write, results: &Results) -> io::Result<()> {
    let analysis = Analysis::of(results);
    for entrant in results.contenders.iter().filter(|it| !it.library.is_empty()) {
        writeln!(out, "{}: {}", entrant.name, entrant.library)?;
    }
    writeln!(out, "{}", legend(results))?;
    let sections = analysis.sections();
    let is_brief = sections.len() > 1;
    for mut rows in sections {
        // Among other kernels, the snapshot's percentiles would fill the screen.
        if is_brief && rows.iter().any(|row| row.unit != Unit::Nanoseconds) {
            rows.retain(|row| row.unit != Unit::Nanoseconds);
        }
        let Section { title, about, constants, header, lines, notes, summaries, .. } =
            Section::of(&analysis, &rows);
        writeln!(out, "\n## {title}\n\n{}\n", format!("{about}.\n{constants}").trim_end())?;
        let lines = lines.into_iter().map(|line| line.into_iter().map(|it| it.text + &it.spread));
        writeln!(out, "{}\n", table(header, lines.map(Iterator::collect)))?;
        notes.iter().chain(&summaries).try_for_each(|line| writeln!(out, "{line}"))?;
    }
    print_incidents(out, results)?;
    warnings(results).iter().try_for_each(|warning| writeln!(out, "\n{warning}"))
}

/// A vendor's faults tend to have one cause and are all marked in its cells, so only its first is told.
fn print_incidents(out: &mut impl Write, results: &Results) -> io::Result<()> {
    let all = incidents(results);
    for entrant in &results.contenders {
        let mut own = all.iter().filter(|it| it.contender == entrant.name);
        let shown = if entrant.role == Role::Vendor { 1 } else { usize::MAX };
        for Incident { contender, what, stderr } in own.by_ref().take(shown) {
            writeln!(out, "\n{contender}: {what}")?;
            let mut lines = stderr.lines().take(SHOWN_STDERR_LINES);
            lines.try_for_each(|line| writeln!(out, "    {line}"))?;
        }
        if let more @ 1.. = own.count() {
            writeln!(out, "{}: and {more} more, which the HTML report lists", entrant.name)?;
        }
    }
    Ok(())
}

/// Writes `report.html`, `results.csv` and each plot by itself.
pub fn write(directory: &Path, results: &Results) -> Result<()> {
    let write = |path: &Path, contents: &[u8]| {
        (path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents)))
            .with_context(|| format!("cannot write {}", path.display()))
    };
    write(&directory.join("results.csv"), &csv::render(results)?)?;
    let (page, plots) = html::render(&Analysis::of(results))?;
    remove_plots(&directory.join("plots"))?;
    for (name, svg) in plots {
        let path = directory.join(format!("plots/{name}.svg"));
        write(&path, (svg + &signature(&path)).as_bytes())?;
    }
    write(&directory.join("report.html"), page.as_bytes())
}

/// Ends a plot's file. It has the file's name, so that a user's renamed copy is not taken for ours.
fn signature(plot: &Path) -> String {
    format!("<!-- farside bench: {} -->\n", plot.file_name().unwrap_or_default().display())
}

/// Removes an earlier report's plots, and no other file.
fn remove_plots(folder: &Path) -> Result<()> {
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let is_svg = path.extension().is_some_and(|it| it == "svg") && path.is_file();
        if is_svg && fs::read_to_string(&path).is_ok_and(|it| it.ends_with(&signature(&path))) {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
    }
    Ok(())
}

fn legend(results: &Results) -> String {
    let rounds = results.measurements.iter().map(|it| it.samples.len()).max().unwrap_or(0);
    let figures = match rounds {
        0 | 1 => "Figures are from one round.".to_owned(),
        _ => format!(
            "Figures are medians of {rounds} interleaved rounds, ± the longer side of their {:.0}% \
             confidence interval.",
            100.0 * statistics::interval(rounds).1
        ),
    };
    figures + " A ratio above 1 means that Farside is faster."
}

/// What a reader must know before trusting the figures.
fn warnings(results: &Results) -> Vec<&'static str> {
    let is_local = results.contenders.iter().any(|it| !names_launcher(&it.launcher));
    let most_ranks = results.measurements.iter().map(|it| it.case.ranks()).max().unwrap_or(0);
    let warnings = [
        (
            results.setup.debug_build,
            "This is a debug build. Build with --release for true figures.",
        ),
        (results.setup.unvalidated, "The data was not validated."),
        (
            is_local && results.setup.processors.is_some_and(|count| most_ranks > count),
            "Some cases have more ranks than there are processors. Their ranks take turns, so \
             their figures are the scheduler's.",
        ),
        (!results.is_complete(), "The sweep is unfinished: some cells lack rounds."),
    ];
    warnings.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}

fn incidents(results: &Results) -> Vec<&Incident> {
    results.incidents.iter().unique_by(|it| (&it.contender, &it.what)).collect()
}

fn table(header: Vec<impl ToString>, rows: impl Iterator<Item = Vec<String>>) -> Table {
    let mut table = Table::new();
    table.load_preset(presets::ASCII_MARKDOWN).set_header(header).add_rows(rows);
    table.column_iter_mut().skip(1).for_each(|it| it.set_cell_alignment(CellAlignment::Right));
    table
}

/// Three significant digits.
fn digits(value: f64) -> String {
    let decimals = if value > 0.0 { (2.0 - value.log10().floor()).clamp(0.0, 6.0) } else { 0.0 };
    format!("{value:.*}", decimals as usize)
}

fn times(ratio: f64) -> String {
    format!("{ratio:.*}", if ratio < 100.0 { 2 } else { 0 })
}
