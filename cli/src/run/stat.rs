//! What `/proc/PID/stat` says of a process.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::unistd::Pid;

/// The fields that follow the name, which `proc_pid_stat(5)` numbers from 3.
pub struct Stat(String);

impl Stat {
    pub fn of(process: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
        // The name is in parentheses, and may hold any bytes.
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        Some(Self(String::from_utf8_lossy(after_name).into_owned()))
    }

    pub fn parent(&self) -> Option<Pid> {
        Some(Pid::from_raw(self.field(4)? as i32))
    }

    /// How it ends, if the kernel has begun to take it apart.
    pub fn ending(&self) -> Option<ExitStatus> {
        let is_exiting = self.field(9)? & libc::PF_EXITING as i64 != 0;
        is_exiting.then_some(ExitStatus::from_raw(self.field(52)? as i32))
    }

    fn field(&self, number: usize) -> Option<i64> {
        self.0.split_ascii_whitespace().nth(number - 3)?.parse().ok()
    }
}
