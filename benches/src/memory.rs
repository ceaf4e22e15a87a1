//! How much memory the ranks that this process starts can have.

use std::fs;
use std::path::Path;

/// In bytes: this machine's, or less in a container or a batch job.
pub fn available() -> u64 {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = limit_of(&groups, Path::new("/sys/fs/cgroup"));
    farside_transport::memory_of_machine().min(limit.unwrap_or(u64::MAX))
}

/// The lowest limit of these control groups, of either version, and of all that they lie in.
fn limit_of(groups: &str, root: &Path) -> Option<u64> {
    let limit = |line: &str| {
        let (tree, file, group) = match line.split_once(':')?.1.split_once(':')? {
            ("", group) => ("", "memory.max", group),
            ("memory", group) => ("memory", "memory.limit_in_bytes", group),
            _ => return None,
        };
        let read = |group| fs::read_to_string(root.join(tree).join(group).join(file)).ok();
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        groups.filter_map(|group| read(group)?.trim().parse().ok()).min()
    };
    groups.lines().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_a_process_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("job/memory.max", "5000\n"),
            ("job/step/memory.max", "max\n"),
            ("job/step/task/memory.max", "7000\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
        ] {
            let file = root.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, limit).unwrap();
        }
        assert_eq!(limit_of("0::/job/step/task\n", root.path()), Some(5000));
        assert_eq!(limit_of("0::/elsewhere\n", root.path()), None);
        // A container of version 1 sees its group's whole path, and that group at the root.
        assert_eq!(limit_of("4:memory:/docker/a1\n1:cpu:/job\n0::/\n", root.path()), Some(3000));
    }
}
