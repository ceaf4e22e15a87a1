//! CSV, HTML, comparisons, and results that earlier versions stored.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use farside_tests::{Run, repository, scratch};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{MOCKED, bench, mock_vendor, results, row};

const MARKUP: &str = "<b>&\"x\",{y}</svg>";
const FORMULA: &str = "=1+1";

/// A directory with the report on vendors whose names mean something to browsers and spreadsheets.
fn awkward_report() -> TempDir {
    let (vendor, wrapper) = mock_vendor();
    bench(&format!("{MOCKED} --rounds 2 --out"))
        .arg(vendor.path())
        .arg(format!("--against='{MARKUP}:' NOTE='<s>' {wrapper} --32=crash"))
        .arg(format!("--against='{FORMULA}:' {wrapper}"))
        .run()
        .success();
    vendor
}

fn stored(name: &str) -> PathBuf {
    repository().join(format!("tests/stored/bench-{name}.json"))
}

#[test]
fn names_stay_text() {
    let report = awkward_report();
    let read = |name: &str| fs::read_to_string(report.path().join(name)).unwrap();
    let csv = read("results.csv");
    assert!(csv.contains("\n\"<b>&\"\"x\"\",{y}</svg>\",latency,allocate,,put,"), "{csv}");
    let line = csv.lines().find(|line| line.starts_with("'=1+1,")).unwrap();
    assert!(
        line.ends_with(",8,time,us,2,4000,4000,4000,0.5,4000,4000,4000,4000,ok,,4000 4000"),
        "{line}"
    );

    let (page, plot) = (read("report.html"), read("plots/latency-put.svg"));
    let plot = &plot[..plot.rfind("</svg>").unwrap()];
    assert!(page.contains(plot) && plot.contains("&lt;b&gt;&amp;"), "{plot}");
    assert_eq!(page.matches("</svg>").count(), 1);
    for markup in [MARKUP, "<i>", "<u>", "<s>", "<script", "src="] {
        assert!(!page.contains(markup), "{markup} in {page}");
    }
}

/// Needs Debian's `chromium`, which `scripts/soak` installs.
#[test]
#[ignore = "starts a browser"]
fn a_browser_shows_the_report() {
    let report = awkward_report();
    let probe = r#"<iframe src="report.html" width="1200" height="800" onload="
        const page = contentDocument, all = it => [...page.querySelectorAll(it)];
        document.body.textContent = btoa(JSON.stringify({
            names: all('#contenders b').map(it => it.textContent),
            legend: all('svg text').slice(-3).map(it => it.textContent.trim()),
            drawn: all('svg circle').filter(it => it.getBoundingClientRect().width > 2).length,
            marked: all('td.failed').map(it => it.title + getComputedStyle(it).fontWeight),
            strays: all('i, u, s, script').length,
            lost: all('nav a').filter(it => !page.querySelector(it.hash)).length,
            fetched: contentWindow.performance.getEntriesByType('resource').length,
            overflows: page.documentElement.scrollWidth > 1200,
        }))"></iframe>"#;
    fs::write(report.path().join("probe.html"), probe).unwrap();
    let outcome = Command::new(repository().join("scripts/isolated"))
        .args(["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-first-run"])
        .args(["--disable-background-networking", "--allow-file-access-from-files", "--dump-dom"])
        .arg(format!("--user-data-dir={}/profile", report.path().display()))
        .arg(report.path().join("probe.html"))
        .run();
    let found = outcome.success().split("body>").nth(1).unwrap().trim_end_matches(['<', '/']);
    let decoded = Command::new("sh").args(["-c", r#"echo "$0" | base64 -d"#, found]).run();
    let names = ["farside-rust", MARKUP, FORMULA];
    assert_eq!(
        serde_json::from_str::<Value>(decoded.success()).unwrap(),
        json!({
            "names": names, "legend": names, "drawn": 8 + 3,
            "marked": ["the job ended during this case700"],
            "strays": 0, "lost": 0, "fetched": 0, "overflows": false,
        })
    );
}

#[test]
fn results_of_every_version_open() {
    let out = scratch();
    for (file, first, cells) in [
        ("1-sweep", "allocate", &["allocate", "put", "8 B", "us", "0.105"][..]),
        ("1-rmabench", "put_bw", &["put_bw", "GB/s", "30.5 ±15%", "4.25 ±53%", "7.19"]),
        ("1-snapshots", "wait_free", &["wait_free", "writers", "scans", "k/s", "709", "-", "-"]),
    ] {
        let outcome = bench("report").arg(stored(file)).arg("--out").arg(out.path()).run();
        outcome.success();
        assert_eq!(row(&outcome, first), cells, "{outcome}");
    }
    // What they measured is what today's sweeps call the same cases.
    bench("--quick --kernel latency,bandwidth --size 8 --with rust --out")
        .arg(out.path())
        .run()
        .success();
    let outcome = bench("compare --threshold 999999").arg(stored("1-sweep")).arg(out.path()).run();
    assert!(outcome.success().contains("Of 7 figures, 0 regressed"), "{outcome}");

    fs::write(out.path().join("results.json"), r#"{"version": 99}"#).unwrap();
    bench("report").arg(out.path()).run().failure(2, "it has version 99");
}

#[test]
fn a_report_replaces_the_plots_of_an_earlier_one_and_no_other_file() {
    let out = scratch();
    let plots = out.path().join("plots");
    let report = |name| {
        bench("report").arg(stored(name)).arg("--out").arg(out.path()).run().success();
        Vec::from_iter(fs::read_dir(&plots).unwrap().map(|plot| plot.unwrap().path()))
    };
    let (earlier, kept) = (report("1-snapshots"), plots.join("for the paper.svg"));
    fs::copy(&earlier[0], &kept).unwrap();
    let later = report("1-rmabench");
    assert!(later.len() > 1 && later.contains(&kept), "{later:?}");
    assert!(earlier.iter().all(|plot| !later.contains(plot)), "{later:?}");
}

#[test]
fn a_comparison_fails_past_its_threshold() {
    let (old, directory) = (stored("1-rmabench"), scratch());
    let compare = |at: usize, field: &str, value: Value, options: &str| {
        let mut results: Value = serde_json::from_slice(&fs::read(&old).unwrap()).unwrap();
        results["measurements"][at][field] = value;
        let new = directory.path().join("new.json");
        fs::write(&new, results.to_string()).unwrap();
        bench(&format!("compare {options}")).arg(&old).arg(new).run()
    };
    // The old medians are 0.053835 us for put8, and 30.545 GB/s for put_bw.
    let (put8, put_bw, vendors_put8) = (0, 1, 5);
    for (at, sample, options, regresses) in [
        (put8, 0.0592, "", false),
        (put8, 0.0593, "", true),
        (put8, 0.0593, "--threshold 11%", false),
        (put8, 0.0593, "--significant", false),
        (put8, 0.0700, "--significant", true),
        (put8, 0.0100, "", false),
        (put_bw, 27.8, "", false),
        (put_bw, 27.7, "", true),
        (put_bw, 0.0, "", true),
        (vendors_put8, 99.0, "", false),
        (vendors_put8, 99.0, "--all", true),
    ] {
        let outcome = compare(at, "samples", json!([sample]), options);
        match regresses {
            true => outcome.failure(1, "has regressed"),
            false => assert!(outcome.success().contains(" 0 regressed"), "{outcome}"),
        }
    }
    let outcome = compare(put8, "fault", json!("wrong"), "");
    outcome.failure(1, "has regressed");
    assert_eq!(row(&outcome, "rmabench, put8")[4..6], ["0.0538", "WRONG"]);
    compare(put8, "fault", Value::Null, "--threshold 0.1").failure(2, "write 0.1% or 10%");
    bench("compare").arg(&old).arg(stored("1-sweep")).run().failure(2, "no figure in common");
}

#[test]
fn a_comparison_fails_on_a_fault_that_has_no_earlier_figure() {
    let directory = scratch();
    let (old, new) = (directory.path(), directory.path().join("new.json"));
    bench(&format!("{MOCKED} --rounds 1 --out")).arg(old).run().success();
    let (mut wrong, mut crashed) = (results(old), results(old));
    wrong["measurements"][0]["case"]["size"] = json!(64);
    wrong["measurements"][0]["fault"] = json!("wrong");
    crashed["incidents"] =
        json!([{"contender": "farside-rust", "what": "CRASH after it", "stderr": ""}]);
    for (results, fault) in [(wrong, "WRONG in latency, put, 64 B"), (crashed, "CRASH after it")] {
        fs::write(&new, results.to_string()).unwrap();
        let outcome = bench("compare").arg(old).arg(&new).run();
        outcome.failure(1, "has regressed");
        assert!(outcome.stdout.contains(fault), "{outcome}");
    }
}

#[test]
fn more_ranks_than_processors_get_a_warning() {
    let out = scratch();
    bench(&format!("{MOCKED} --rounds 1 --out")).arg(out.path()).run().success();
    for (processors, warns) in [(1, true), (2, false)] {
        let mut results = results(out.path());
        results["setup"]["processors"] = json!(processors);
        fs::write(out.path().join("results.json"), results.to_string()).unwrap();
        let outcome = bench("report").arg(out.path()).run();
        assert_eq!(outcome.success().contains("more ranks than"), warns, "{outcome}");
    }
}
