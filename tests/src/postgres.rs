//! A temporary PostgreSQL server, on a loopback address of its own.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::site::allocate_address;
use crate::{Certificate, TestDirectory, wait_until};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// A server with one empty database, which is stopped and removed when dropped.
pub struct Postgres {
    directory: TestDirectory,
    address: SocketAddr,
    settings: Vec<String>,
    server: Option<Child>,
}

impl Postgres {
    /// The password of the user in [`Postgres::url`].
    pub const PASSWORD: &str = "sesame";

    /// Starts a server without TLS.
    pub fn start() -> Self {
        let mut postgres = Self::create();
        postgres.start_server();
        postgres
    }

    /// Starts a server with PostgreSQL's default durability: an fsync at each commit.
    pub fn start_durable() -> Self {
        let mut postgres = Self::create();
        postgres.settings.extend(["--fsync=on".into(), "--shared-buffers=128MB".into()]);
        postgres.start_server();
        postgres
    }

    /// Starts a server that accepts only TLS connections.
    pub fn start_with_tls(certificate: Certificate) -> Self {
        let mut postgres = Self::create();
        let (certificate, key) = certificate.issue(postgres.address.ip());
        postgres.write_private("data/server.crt", &certificate.pem());
        postgres.write_private("data/server.key", &key.serialize_pem());
        postgres.write_private("data/pg_hba.conf", "hostssl all all 127.0.0.0/8 password");
        postgres.settings.push("--ssl=on".into());
        postgres.start_server();
        postgres
    }

    /// Restarts the server so that it rejects TLS connections and accepts plaintext ones.
    pub fn restart_without_tls(&mut self) {
        self.crash();
        self.write_private("data/pg_hba.conf", "hostnossl all all 127.0.0.0/8 password");
        self.start_server();
    }

    /// Restarts the server with this certificate, key and authority for clients, all in PEM, and this `pg_hba.conf`.
    pub fn restart_with_certificate(&mut self, certificate: &str, key: &str, authority: &str, rules: &str) {
        self.crash();
        for (name, text) in
            [("server.crt", certificate), ("server.key", key), ("ca.crt", authority), ("pg_hba.conf", rules)]
        {
            self.write_private(&format!("data/{name}"), text);
        }
        self.settings.extend(["--ssl=on".into(), "--ssl-ca-file=ca.crt".into()]);
        self.start_server();
    }

    fn create() -> Self {
        let address = TcpListener::bind((allocate_address(), 0)).unwrap().local_addr().unwrap();
        let settings = vec![format!("--listen-addresses={}", address.ip()), format!("--port={}", address.port())];
        let postgres = Self { directory: TestDirectory::empty(), address, settings, server: None };
        chown(postgres.directory.path(""), get_owner_id(), get_owner_id()).unwrap();
        postgres.write_private("password", Self::PASSWORD);
        let flags = "-D data -U crawler --pwfile password --auth scram-sha-256 -E UTF8 --locale C --no-sync";
        let initdb = postgres.build_command("initdb").args(flags.split(' ')).output().unwrap();
        assert!(initdb.status.success(), "initdb failed: {}", String::from_utf8_lossy(&initdb.stderr));
        postgres.write_private("data/pg_hba.conf", "host all all 127.0.0.0/8 scram-sha-256");
        postgres
    }

    /// The server's host and port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The connection URL, without the password.
    pub fn url(&self) -> String {
        format!("postgres://crawler@{}/postgres", self.address)
    }

    /// The connection URL, with the password.
    pub fn url_with_password(&self) -> String {
        self.url().replace('@', &format!(":{}@", Self::PASSWORD))
    }

    /// Runs `sql` with psql and returns the trimmed output.
    #[track_caller]
    pub fn run_sql(&self, sql: &str) -> String {
        self.run_sql_at(&self.url_with_password(), sql)
    }

    /// Like [`Postgres::run_sql`], through another `url`.
    #[track_caller]
    pub fn run_sql_at(&self, url: &str, sql: &str) -> String {
        let psql = self.build_command("psql").args(["-XAtc", sql, url]).output().unwrap();
        assert!(psql.status.success(), "{sql}: {}", String::from_utf8_lossy(&psql.stderr));
        String::from_utf8(psql.stdout).unwrap().trim().to_owned()
    }

    /// Runs `sql` in a transaction that stays open until `wait` on the result closes its stdin.
    pub fn hold_transaction(&self, sql: &str) -> Child {
        let mut command = self.build_command("psql");
        command.args(["-XAtq", "--set=ON_ERROR_STOP=1", &self.url_with_password()]);
        let mut psql = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(psql.stdin.as_mut().unwrap(), "BEGIN; {sql}; SELECT 'ready';").unwrap();
        assert!(BufReader::new(psql.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "ready"), "{sql}");
        psql
    }

    /// Suspends every process of the server with SIGSTOP.
    pub fn freeze(&self) {
        self.signal_all(Signal::STOP);
    }

    /// Suspends one process from [`Postgres::list_backends`], unless it has exited.
    pub fn freeze_backend(&self, pid: Pid) {
        let _ = kill_process(pid, Signal::STOP);
    }

    /// Resumes all frozen processes.
    pub fn resume(&self) {
        self.signal_all(Signal::CONT);
    }

    /// The server processes that serve a client.
    pub fn list_backends(&self) -> Vec<Pid> {
        let read_title = |pid: &Pid| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        self.list_children().into_iter().filter(|pid| read_title(pid).contains("crawler")).collect()
    }

    fn list_children(&self) -> Vec<Pid> {
        let Some(server) = &self.server else { return Vec::new() };
        let parent_line = format!("PPid:\t{}\n", server.id());
        let find_child = |entry: fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            fs::read_to_string(entry.path().join("status")).ok()?.contains(&parent_line).then_some(pid)
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(find_child).collect()
    }

    /// The postmaster is first, so that it forks no process that misses a SIGSTOP.
    fn signal_all(&self, signal: Signal) {
        if let Some(server) = &self.server {
            let _ = kill_process(Pid::from_child(server), signal);
        }
        for pid in self.list_children() {
            let _ = kill_process(pid, signal);
        }
    }

    /// Simulates a crash with an immediate shutdown (SIGQUIT).
    pub fn crash(&mut self) {
        self.resume();
        if let Some(mut server) = self.server.take() {
            let _ = kill_process(Pid::from_child(&server), Signal::QUIT);
            let _ = server.wait();
        }
    }

    /// Starts the server, and blocks until it accepts connections.
    pub fn start_server(&mut self) {
        let log = fs::File::create(self.directory.path("log")).unwrap();
        // Without fsync, only a crash of the whole machine loses commits.
        let flags = "-D data --unix-socket-directories= --fsync=off --shared-buffers=16MB --lc-messages=C";
        let mut command = self.build_command("postgres");
        let server =
            self.server.insert(command.args(flags.split(' ')).args(&self.settings).stderr(log).spawn().unwrap());
        wait_until(|| {
            let log = self.directory.read("log");
            assert!(server.try_wait().unwrap().is_none(), "PostgreSQL did not start:\n{log}");
            log.contains("ready to accept connections")
        });
    }

    fn write_private(&self, name: &str, text: &str) {
        self.directory.write(name, text);
        fs::set_permissions(self.directory.path(name), fs::Permissions::from_mode(0o600)).unwrap();
        chown(self.directory.path(name), get_owner_id(), get_owner_id()).unwrap();
    }

    fn build_command(&self, program: &str) -> Command {
        let mut command = Command::new(find_program_directory().join(program));
        command.current_dir(self.directory.path("")).env_clear().stdin(Stdio::null());
        // For a server that `tests/run` has only unpacked.
        command.envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
        if let Some(owner_id) = get_owner_id() {
            command.uid(owner_id).gid(owner_id);
        }
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

pub(crate) fn get_owner_id() -> Option<u32> {
    geteuid().is_root().then_some(NOBODY)
}

/// Finds the directory of the server's programs: on `PATH`, or in Debian's install location.
fn find_program_directory() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let debian =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|entry| entry.path().join("bin"));
    let has_all_programs =
        |directory: &PathBuf| ["initdb", "postgres", "psql"].iter().all(|name| directory.join(name).is_file());
    std::env::split_paths(&path).find(has_all_programs).or_else(|| debian.filter(has_all_programs).max()).expect(
        "these tests start a PostgreSQL of their own, but found no initdb, postgres and psql; \
         use `tests/run`, which downloads them, or put those programs on the PATH",
    )
}
