//! Who gets in. Each test has a machine of its own, so every socket and file there is its job's.

use std::io::{ErrorKind, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddrV4, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use farside_tests::{Config, Run, Running, c_program, is_long, repository, scratch, skip};
use rustix::process::{Signal, Uid, kill_process};

const PROGRAM: &str = "TEST_GUARDED";
const RANKS: usize = 3;
/// An address beside loopback, for a job to listen on by mistake, and a `/dev/shm` that is empty.
const SETUP: &str = "ip link add name near type veth peer name far && ip link set near up \
    && ip link set far up && ip address add 192.0.2.1/24 dev near \
    && mount -t tmpfs tmpfs /dev/shm && exec \"$@\"";

#[test]
fn nobody_else_gets_into_a_job() {
    if !rustix::process::geteuid().is_root() {
        return skip("only root can be another user");
    }
    let mut test = Command::new(repository().join("scripts/isolated"));
    test.args(["sh", "-c", SETUP, "sh"]).arg(env::current_exe().unwrap());
    test.args(["--ignored", "--exact", "trust::on_a_machine_of_its_own"]);
    let outcome = test.env(PROGRAM, c_program("guarded")).run();
    assert!(outcome.success().contains("1 passed"), "{outcome}");
}

#[test]
#[ignore = "another test starts it"]
fn on_a_machine_of_its_own() {
    let Some(program) = env::var_os(PROGRAM).map(PathBuf::from) else { return };
    let over_tcp = [Config::OFI_TCP, Config::OFI_RXM].into_iter().chain(Config::OFI_TCP.newer());
    let long = [Config::OFI_RXM.newer(), Some(Config::MIXED)].into_iter().flatten();
    for config in over_tcp.chain(long.filter(|_| is_long())) {
        let mut job = Job::start(&config, &program);
        assert_eq!(ports().len(), RANKS, "{config:?}");
        job.withstand_strangers();
        job.finish();
    }
    let long = is_long().then_some(Config::OFI_SHM);
    for config in [Config::SHM].into_iter().chain(Config::OFI_SHM.newer()).chain(long) {
        let mut job = Job::start(&config, &program);
        assert!(ports().is_empty());
        assert_eq!(socket_names().len() + files_in("/dev/shm").len(), RANKS, "{config:?}");
        job.withstand_strangers();

        // The same user's next job has the same program and numbers, and is killed.
        let files = files_in("/dev/shm");
        let second = Job::start(&config, &program);
        kill_process(second.running.pid(), Signal::TERM).unwrap();
        assert!(!second.running.finish().status.success());
        assert_eq!(files_in("/dev/shm"), files);
        job.finish();
    }
}

/// `guarded.c`, at one of its pauses.
struct Job {
    running: Running,
    /// Its home, and its folder for temporary files.
    home: tempfile::TempDir,
    connections: Vec<TcpStream>,
}

impl Job {
    fn start(config: &Config, program: &Path) -> Self {
        let (mut command, home) = (config.job(RANKS, "env"), scratch());
        // The harness would keep it to loopback.
        command.args(["-u", "FI_TCP_IFACE"]).arg(program);
        let mut running = command.envs(["HOME", "TMPDIR"].map(|it| (it, home.path()))).start();
        running.wait_for(RANKS, "started");
        Self { running, home, connections: Vec::new() }
    }

    fn withstand_strangers(&mut self) {
        self.be_visited();
        writeln!(self.running.stdin()).unwrap();
        self.running.wait_for(RANKS, "exposed");
        self.be_visited();
    }

    fn be_visited(&mut self) {
        assert!(files_in(self.home.path()).is_empty());
        let mut private = files_in("/dev/shm");
        for process in self.running.processes() {
            let folder = Path::new("/proc").join(process.as_raw_pid().to_string());
            // The launcher's channels and the arenas have no other names than these.
            private.extend(files_in(folder.join("fd")).into_iter().chain([folder.join("mem")]));
        }
        let stranger = || {
            rustix::thread::set_thread_uid(Uid::from_raw(54321)).unwrap();
            for path in &private {
                for writes in [false, true] {
                    let opened = fs::File::options().read(!writes).write(writes).open(path);
                    assert_eq!(
                        opened.map(drop).map_err(|it| it.kind()),
                        Err(ErrorKind::PermissionDenied),
                        "{path:?}"
                    );
                }
            }
            socket_names().iter().for_each(|name| send_stray_datagrams(name));
            Vec::from_iter(ports().into_iter().flat_map(make_stray_connections))
        };
        let connections = thread::scope(|scope| scope.spawn(stranger).join().unwrap());
        self.connections.extend(connections);
    }

    /// The strangers' connections are still open.
    fn finish(mut self) {
        writeln!(self.running.stdin()).unwrap();
        self.running.finish().success();
        assert!(files_in("/dev/shm").is_empty() && files_in(self.home.path()).is_empty());
    }
}

fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
    files.sort();
    files
}

/// The rows of one of the kernel's tables of sockets.
fn table(name: &str) -> Vec<Vec<String>> {
    let text = fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
    text.lines().skip(1).map(|row| row.split_whitespace().map(Into::into).collect()).collect()
}

/// The TCP ports that anything listens on. Fails if one is beyond loopback, or of another kind.
fn ports() -> Vec<u16> {
    const LISTENING: &str = "0A";
    let others = [table("tcp6"), table("udp"), table("udp6")].concat();
    assert!(others.is_empty(), "{others:?}");
    let listeners = table("tcp").into_iter().filter(|row| row[3] == LISTENING);
    let port = |row: Vec<String>| {
        let (host, port) = row[1].split_once(':').unwrap();
        let host = Ipv4Addr::from(u32::from_str_radix(host, 16).unwrap().to_ne_bytes());
        assert!(host.is_loopback(), "a job on one machine listens on {host}");
        u16::from_str_radix(port, 16).unwrap()
    };
    listeners.map(port).collect()
}

/// The Unix sockets that have a name. Fails if one is not a rank's.
fn socket_names() -> Vec<String> {
    let names = table("unix").into_iter().filter_map(|row| row.get(7).cloned());
    let abstract_name = |name: String| {
        assert!(name.starts_with("@farside-"), "anyone can reach the socket {name}");
        name[1..].to_owned()
    };
    names.map(abstract_name).collect()
}

/// Zeros, ones, text and noise, short and long.
fn stray_bytes() -> impl Iterator<Item = Vec<u8>> + Clone {
    let mut random = fastrand::Rng::with_seed(1);
    let lens = [1, 7, 8, 16, 31, 32, 56, 64, 300, 5000, 70_000];
    lens.into_iter().flat_map(move |len| {
        let mut noise = vec![0; len];
        random.fill(&mut noise);
        let text = b"GET / HTTP/1.1\r\n".iter().copied().cycle().take(len).collect();
        [vec![0; len], vec![0xff; len], text, noise]
    })
}

/// Far more than the socket's queue holds, so one would be refused if they took room there.
fn send_stray_datagrams(name: &str) {
    let (socket, name) = (UnixDatagram::unbound().unwrap(), SocketAddr::from_abstract_name(name));
    socket.connect_addr(&name.unwrap()).and_then(|()| socket.set_nonblocking(true)).unwrap();
    for bytes in stray_bytes().filter(|bytes| bytes.len() < 100).cycle().take(2000) {
        socket.send(&bytes).unwrap();
    }
}

/// Returns those that stay open: silent ones, and ones that have said something.
fn make_stray_connections(port: u16) -> Vec<TcpStream> {
    let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, port).into();
    let connect = || TcpStream::connect_timeout(&address, Duration::from_secs(30)).unwrap();
    let mut open = Vec::from_iter((0..50).map(|_| connect()));
    for bytes in stray_bytes() {
        let [mut staying, mut leaving] = [connect(), connect()];
        // The provider may hang up first.
        let _ = (staying.write(&bytes), leaving.write(&bytes), leaving.shutdown(Shutdown::Both));
        open.push(staying);
    }
    open
}

#[test]
fn a_job_has_no_secret_but_from_the_kernel() {
    let mut job = Config::SHM.job(2, c_program("limits"));
    job.args(["all", "before", "no-randomness"]).run().failure(16, "cannot get random bytes");
}
