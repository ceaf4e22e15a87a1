//! Farside against the best correct vendor, case by case and in sum.

use itertools::Itertools;
use serde::Serialize;

use crate::compare::cases::{CASES, Class};
use crate::results::{FARSIDE, Results, Subject, Unit, WindowKind};

#[derive(Serialize)]
pub struct Ratio<'a> {
    #[serde(flatten)]
    pub subject: &'a Subject,
    pub best_vendor: &'a str,
    /// How many times faster Farside is.
    pub ratio: f64,
}

/// One for each subject that both Farside and some vendor got right.
pub fn ratios<'a>(results: &'a Results) -> Vec<Ratio<'a>> {
    let against_best = |ours: f64, subject: &'a Subject| {
        let vendors =
            results.measurements.iter().filter(|m| m.contender != FARSIDE && m.subject == *subject);
        let ratios = vendors.filter_map(|vendor| {
            let theirs = vendor.value()?;
            let ratio =
                if subject.unit == Unit::Microseconds { theirs / ours } else { ours / theirs };
            Some(Ratio { subject, best_vendor: &vendor.contender, ratio })
        });
        ratios.min_by(|a, b| a.ratio.total_cmp(&b.ratio))
    };
    results.ours().filter_map(|ours| against_best(ours.value()?, &ours.subject)).collect()
}

#[derive(Serialize)]
pub struct Summary {
    pub window: WindowKind,
    pub group: &'static str,
    pub geometric_mean: f64,
    pub worst_case: &'static str,
    pub worst_ratio: f64,
    /// How many of the group's cases have a ratio.
    pub cases: usize,
    pub cases_in_group: usize,
}

const GROUPS: [(&str, &[Class]); 2] = [
    ("8-byte operations", &[Class::Small]),
    ("all but busy_* and snap_*", &[Class::Small, Class::Timed]),
];

pub fn summaries(ratios: &[Ratio]) -> Vec<Summary> {
    let summarize = |(window, (group, classes)): (WindowKind, (&'static str, &[Class]))| {
        let members = CASES
            .iter()
            .filter(|case| classes.contains(&case.class))
            .map(|case| case.name)
            .collect_vec();
        let counts = |ratio: &&Ratio| {
            ratio.subject.window == window && members.contains(&ratio.subject.case)
        };
        let counted = ratios.iter().filter(counts).collect_vec();
        let worst = counted.iter().min_by(|a, b| a.ratio.total_cmp(&b.ratio))?;
        let logarithms: f64 = counted.iter().map(|ratio| ratio.ratio.ln()).sum();
        Some(Summary {
            window,
            group,
            geometric_mean: (logarithms / counted.len() as f64).exp(),
            worst_case: worst.subject.case,
            worst_ratio: worst.ratio,
            cases: counted.len(),
            cases_in_group: members.len(),
        })
    };
    let windows = ratios.iter().map(|ratio| ratio.subject.window).dedup();
    windows.cartesian_product(GROUPS).filter_map(summarize).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::cases::Case;
    use crate::results::Fault;

    #[test]
    fn medians_are_set_against_the_best_correct_vendor() {
        let mut results = Results::default();
        for (contender, case, samples) in [
            (FARSIDE, "put8", &[Ok(1.0), Ok(90.0), Ok(0.5)][..]),
            ("a", "put8", &[Ok(7.0), Ok(9.0)]),
            ("b", "put8", &[Ok(20.0)]),
            (FARSIDE, "cas", &[Ok(1.0)]),
            ("a", "cas", &[Ok(0.1), Err(Fault::Wrong)]),
            ("b", "cas", &[Ok(2.0)]),
            (FARSIDE, "put_bw", &[Ok(10.0)]),
            ("a", "put_bw", &[Ok(5.0)]),
            ("b", "put_bw", &[Ok(20.0)]),
            (FARSIDE, "busy_fop", &[Ok(1.0)]),
            ("a", "busy_fop", &[Ok(1000.0)]),
            (FARSIDE, "get8", &[Ok(1.0), Err(Fault::Crash)]),
            ("a", "get8", &[Ok(1.0)]),
            (FARSIDE, "fop", &[Ok(1.0)]),
            ("a", "fop", &[Err(Fault::Hang)]),
        ] {
            for &sample in samples {
                let subject = Case::named(case).unwrap().subjects(WindowKind::Allocate).remove(0);
                results.record(contender, subject, sample);
            }
        }
        let ratios = ratios(&results);
        assert_eq!(
            ratios.iter().map(|r| (r.subject.case, r.best_vendor, r.ratio)).collect_vec(),
            [
                ("put8", "a", 8.0),
                ("cas", "b", 2.0),
                ("put_bw", "b", 0.5),
                ("busy_fop", "a", 1000.0)
            ]
        );
        let digest = |s: &Summary| {
            format!("{:.3} {} {}/{}", s.geometric_mean, s.worst_case, s.cases, s.cases_in_group)
        };
        assert_eq!(
            summaries(&ratios).iter().map(digest).collect_vec(),
            ["4.000 cas 2/6", "2.000 put_bw 3/18"]
        );
        assert!(results.farside_failed());
    }
}
