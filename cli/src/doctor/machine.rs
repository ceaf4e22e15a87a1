//! The machine's CPUs, NICs and limits, and the tools for C.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use farside_transport::placement::{Binding, Cpus};
use farside_transport::{Identity, Settings, memory_of_machine};
use rustix::process::{Resource, getrlimit};

use super::Report;

/// Descriptors that a rank needs whatever the size of its job.
const SPARE_FILES: usize = 64;
/// How many ranks' bindings are shown.
const SHOWN: usize = 4;

pub fn examine(report: &mut Report, identity: &Identity, settings: &Settings) {
    report.section("Machine");
    report.fact("CPUs", Cpus::allowed());
    report.fact("memory", size(memory_of_machine()));
    match settings.binding.plan(SHOWN) {
        _ if settings.binding == Binding::None => report.fact("binding", "left to the launcher"),
        // Which ranks share which CPUs is known only once they have met.
        _ if identity.size > 1 => report.fact("binding", "by FARSIDE_BIND; see Ranks"),
        Ok(plan) => {
            let plan = Vec::from_iter(plan.iter().map(Cpus::to_string)).join(" | ");
            report.fact("binding", format_args!("{SHOWN} ranks would get {plan}"));
        }
        Err(why) => report.problem(why),
    }
    let has_nics = list_nics(report, Path::new("/sys/class"));
    limits(report, identity, has_nics);
}

fn read(file: &Path) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.trim().to_owned())
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names = Vec::from_iter(entries.flat_map(|entry| entry.file_name().into_string()));
    names.sort();
    names
}

/// Lists the fast NICs that the kernel has under `classes`, which needs no library. Returns whether
/// there are any.
fn list_nics(report: &mut Report, classes: &Path) -> bool {
    let (slingshot, rdma) = (names_in(&classes.join("cxi")), names_in(&classes.join("infiniband")));
    if !slingshot.is_empty() {
        report.fact("Slingshot NICs", slingshot.join(", "));
    }
    for device in &rdma {
        let ports = classes.join("infiniband").join(device).join("ports");
        for port in names_in(&ports) {
            let facts = ["link_layer", "state", "rate"].map(|it| read(&ports.join(&port).join(it)));
            // A state reads "4: ACTIVE".
            let facts = facts.iter().flatten().flat_map(|fact| fact.rsplit(": ").next());
            report.fact(&format!("RDMA port {device}:{port}"), Vec::from_iter(facts).join(", "));
        }
    }
    let has_none = slingshot.is_empty() && rdma.is_empty();
    if has_none {
        report.fact("fast NICs", "none: no Slingshot, InfiniBand or RoCE");
    }
    !has_none
}

fn limits(report: &mut Report, identity: &Identity, has_nics: bool) {
    report.section("Limits");
    let mut bytes = |name, resource| {
        let limit = getrlimit(resource).current.map(size);
        report.fact(name, limit.as_deref().unwrap_or("unlimited"));
        limit
    };
    let locked = bytes("locked memory", Resource::Memlock);
    let file = bytes("file size", Resource::Fsize);
    let addresses = bytes("address space", Resource::As);
    if let Some(limit) = locked.filter(|_| has_nics) {
        report.warn(format_args!(
            "a NIC can reach only {limit} of each rank's memory; set `ulimit -l unlimited`, and \
             give srun `--propagate=NONE` if the limit comes from the login node"
        ));
    }
    if let Some(limit) = file {
        report.warn(format_args!("a rank can share only {limit} of memory; raise `ulimit -f`"));
    }
    if let Some(limit) = addresses {
        report.warn(format_args!(
            "a rank maps the windows of its whole machine, within {limit}; raise `ulimit -v`"
        ));
    }
    if let Some(files) = getrlimit(Resource::Nofile).current {
        report.fact("open files", files);
        let needed = (identity.local_size + SPARE_FILES) as u64;
        if files < needed {
            report.warn(format_args!("a rank may need {needed} open files; raise `ulimit -n`"));
        }
    }
    match read("/proc/sys/kernel/yama/ptrace_scope".as_ref()).filter(|scope| scope != "0") {
        None => report.fact("ptrace scope", "open"),
        Some(scope) => {
            report.fact("ptrace scope", &scope);
            report.warn(format_args!(
                "with kernel.yama.ptrace_scope={scope}, long transfers within a machine are slower \
                 unless Farside allocated the window; use MPI_Win_allocate, or have it set to 0"
            ));
        }
    }
}

/// Asks `farside cc` for its compiler's version, which tries all that it needs.
pub fn examine_c(report: &mut Report) {
    report.section("C programs");
    let cc = |argument| -> Result<String, String> {
        let output =
            env::current_exe().and_then(|it| Command::new(it).args(["cc", argument]).output());
        let output = output.map_err(|why| why.to_string())?;
        let first = |text| String::from_utf8_lossy(text).lines().next().unwrap_or("").to_owned();
        if output.status.success() { Ok(first(&output.stdout)) } else { Err(first(&output.stderr)) }
    };
    for (name, argument) in [("prefix", "--print-prefix"), ("compiler", "--version")] {
        match cc(argument) {
            Ok(answer) => report.fact(name, answer),
            Err(why) => {
                report.fact(name, "none");
                let why = why.trim_start_matches("farside: ");
                return report.warn(format_args!("`farside cc` does not work: {why}"));
            }
        }
    }
}

fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog(1024) as usize).min(4);
    let number = bytes as f64 / 1024f64.powi(power as i32);
    format!("{} {}", (number * 10.0).round() / 10.0, ["B", "KiB", "MiB", "GiB", "TiB"][power])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_nics_are_listed_with_their_ports() {
        let scratch = tempfile::tempdir().unwrap();
        let classes = scratch.path();
        let port = classes.join("infiniband/mlx5_0/ports/1");
        for folder in [&port, &classes.join("cxi/cxi1"), &classes.join("cxi/cxi0")] {
            fs::create_dir_all(folder).unwrap();
        }
        fs::write(port.join("link_layer"), "InfiniBand\n").unwrap();
        fs::write(port.join("state"), "1: DOWN\n").unwrap();
        let mut report = Report::default();
        assert!(list_nics(&mut report, classes));
        assert_eq!(
            report.take_sections(),
            "  Slingshot NICs     cxi0, cxi1\n  RDMA port mlx5_0:1 InfiniBand, DOWN\n"
        );
    }
}
