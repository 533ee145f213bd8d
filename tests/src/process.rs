//! Starting, signalling and waiting for the `mannerly` binary.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::{Postgres, Row, RunResult, TestDirectory, tls, wait_until};

/// A command line that has not been started yet.
#[must_use]
pub struct Invocation<'a> {
    directory: &'a TestDirectory,
    /// Programs that change the process's limits and then exec `mannerly`.
    wrappers: Vec<OsString>,
    args: Vec<String>,
    defaults: &'static [[&'static str; 2]],
    variables: Vec<(String, String)>,
    stdin: String,
    stdout: Option<Stdio>,
}

impl<'a> Invocation<'a> {
    pub(crate) fn new(directory: &'a TestDirectory) -> Self {
        let (wrappers, args, defaults, variables, stdin, stdout) = Default::default();
        Self { directory, wrappers, args, defaults, variables, stdin, stdout }
    }

    pub(crate) fn defaults(self, defaults: &'static [[&'static str; 2]]) -> Self {
        Self { defaults, ..self }
    }

    /// Adds arguments, split at spaces.
    pub fn args(self, args: &str) -> Self {
        args.split_whitespace().fold(self, Self::arg)
    }

    /// Adds one argument, without splitting it.
    pub fn arg(mut self, arg: &str) -> Self {
        self.args.push(arg.to_owned());
        self
    }

    /// Parses `line` with a shell, with quotes, comments and redirections.
    pub fn shell_args(self, line: &str) -> Self {
        self.wrap(&["sh", "-c", &format!("exec \"$0\" {line}")])
    }

    /// Sets an environment variable. The process inherits only `PATH`, so no proxy or log setting leaks in.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Uses the crawl named `test` on this server.
    pub fn with_store(self, postgres: &Postgres) -> Self {
        self.args("--name test --store").arg(&postgres.url()).env("PGPASSWORD", Postgres::PASSWORD)
    }

    /// Sets the content of stdin.
    pub fn stdin(self, text: &str) -> Self {
        Self { stdin: text.to_owned(), ..self }
    }

    /// Redirects stdout instead of capturing it in [`RunResult::stdout`].
    pub fn stdout(self, stdout: impl Into<Stdio>) -> Self {
        Self { stdout: Some(stdout.into()), ..self }
    }

    /// Makes writes fail once a file reaches `bytes`, which simulates a full disk without root privileges.
    pub fn limit_file_size(self, bytes: u64) -> Self {
        self.wrap(&["sh", "-c", &format!("trap '' XFSZ; ulimit -f {}; exec \"$@\"", bytes / 512), "sh"])
    }

    /// Applies file permission checks to the process even when the tests run as root.
    pub fn enforce_file_permissions(self) -> Self {
        let unprivileged = ["setpriv", "--inh-caps=-dac_override", "--bounding-set=-dac_override"];
        self.wrap(if geteuid().is_root() { &unprivileged } else { &[] })
    }

    /// Attaches a pseudo-terminal, whose output is captured in [`RunResult::stdout`].
    pub fn with_terminal(self) -> Self {
        self.env("TERM", "xterm").wrap(&["sh", "-c", "exec script -qec \"stty cols 200 rows 50; $*\" /dev/null", "sh"])
    }

    fn wrap(mut self, argv: &[&str]) -> Self {
        self.wrappers.extend(argv.iter().map(OsString::from));
        self
    }

    /// Runs the process until it exits.
    #[track_caller]
    pub fn run(self) -> RunResult {
        self.start().wait()
    }

    /// Starts the process without waiting for it.
    pub fn start(mut self) -> Process<'a> {
        for flag in self.defaults {
            if !self.args.iter().any(|arg| arg == flag[0]) {
                self.args.extend(flag.map(str::to_owned));
            }
        }
        let stream_directory = TestDirectory::empty();
        stream_directory.write("authority.pem", tls::get_authority_pem());
        stream_directory.write("stdin", self.stdin);
        let capture = |name| Stdio::from(fs::File::create(stream_directory.path(name)).unwrap());
        let mut argv = self.wrappers;
        argv.push(env::var_os("CARGO_BIN_EXE_mannerly").expect("run the tests with `cargo test`"));
        let child = Command::new(&argv[0])
            .args(&argv[1..])
            .args(&self.args)
            .current_dir(self.directory.path(""))
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap_or_default())
            .env("SSL_CERT_FILE", stream_directory.path("authority.pem"))
            .envs(self.variables)
            .stdin(fs::File::open(stream_directory.path("stdin")).unwrap())
            .stdout(self.stdout.unwrap_or(capture("stdout")))
            .stderr(capture("stderr"))
            .spawn()
            .unwrap();
        Process { child, directory: self.directory, args: self.args, stream_directory }
    }
}

/// A running `mannerly`, killed when dropped.
pub struct Process<'a> {
    child: Child,
    directory: &'a TestDirectory,
    args: Vec<String>,
    stream_directory: TestDirectory,
}

impl Process<'_> {
    /// Blocks until `condition` holds, and fails the test if the process exits first.
    #[track_caller]
    pub fn run_until(&mut self, mut condition: impl FnMut() -> bool) {
        wait_until(|| condition() || !self.is_running());
        assert!(self.is_running(), "the process exited early:\n{}", self.stream_directory.read("stderr"));
    }

    /// The stderr output so far.
    pub fn stderr(&self) -> String {
        self.stream_directory.read("stderr")
    }

    /// Blocks until stderr contains `text`.
    #[track_caller]
    pub fn run_until_stderr_contains(&mut self, text: &str) {
        let stderr = self.stream_directory.path("stderr");
        self.run_until(|| fs::read_to_string(&stderr).unwrap().contains(text));
    }

    /// Whether the process is still running.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Sends a signal, unless the process has exited.
    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill_process(Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// Sends SIGINT, and blocks until the process writes to stderr.
    #[track_caller]
    pub fn interrupt(&mut self) {
        let stderr = self.stream_directory.path("stderr");
        let get_stderr_size = || fs::metadata(&stderr).unwrap().len();
        let initial_size = get_stderr_size();
        self.signal(Signal::INT);
        self.run_until(|| get_stderr_size() > initial_size);
    }

    /// Waits for the process to exit. A panic in the process fails the test.
    #[track_caller]
    pub fn wait(mut self) -> RunResult {
        wait_until(|| !self.is_running());
        let status = self.child.wait().unwrap();
        let (stdout, stderr) = (self.stream_directory.read("stdout"), self.stream_directory.read("stderr"));
        assert!(!stderr.contains("panicked at"), "{stderr}");
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap();
        RunResult { command: self.args.join(" "), code, stdout, stderr, rows: self.read_exported_rows() }
    }

    fn read_exported_rows(&self) -> Vec<Row> {
        let output = self.args.windows(2).find(|pair| pair[0] == "-o" && pair[1].ends_with(".jsonl"));
        let text = output.and_then(|pair| fs::read_to_string(self.directory.path(&pair[1])).ok());
        Row::parse_lines(&text.unwrap_or_default())
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
