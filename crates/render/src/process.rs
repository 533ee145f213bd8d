//! Finds, starts and ends the browser's process.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use mannerly_core::settings::Settings;
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use tempfile::TempDir;

/// In order of preference. The headless shell needs about a third of the CPU time of the full browser.
const PROGRAM_NAMES: [&str; 8] = [
    "chromium-headless-shell",
    "chrome-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];

/// These close the channels that the Fetch domain does not intercept.
const ISOLATION_SWITCHES: [&str; 5] = [
    // WebSocket, WebTransport, preconnect, speculation rules and the browser's own requests. It also maps IP literals.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    // WebRTC over UDP. The first is for the headless shell, and the second for the full browser.
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--block-new-web-contents",
];

const GENERAL_SWITCHES: [&str; 18] = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-background-timer-throttling",
    "--disable-breakpad",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-extensions",
    "--disable-gpu",
    "--mute-audio",
    "--password-store=basic",
    "--use-mock-keychain",
    "--window-size=1280,1024",
    "--js-flags=--max-old-space-size=1024",
    // Without RenderDocument and BackForwardCache, a navigation reuses the frame and its process.
    "--disable-features=RenderDocument,BackForwardCache,HttpsUpgrades,MediaRouter,WebRtcHideLocalIpsWithMdns",
];

/// Moves the socket from stdin to descriptors 3 and 4, which `Command` cannot set without `unsafe`.
const EXEC_WITH_DEVTOOLS_DESCRIPTORS: &str = r#"exec "$0" "$@" 3<&0 4<&0 </dev/null"#;
const LOG_FILE_NAME: &str = "stderr.log";
const MAX_LOG_EXCERPT_CHARS: usize = 400;

/// Why there is no usable browser.
#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error(
        "--render needs Chromium or Chrome, and none is on the PATH; install one \
         (on Debian: apt install chromium-headless-shell), or name it with --browser PATH"
    )]
    NotInstalled,
    #[error(
        "--browser {0} is not an executable file; give the path of Chromium or Chrome, or install one \
         (on Debian: apt install chromium-headless-shell)"
    )]
    NotExecutable(PathBuf),
    #[error("cannot start the browser {program}: {cause}; check that it runs, or name another with --browser PATH")]
    Failed { program: PathBuf, cause: String },
}

/// The program and the switches that depend on the settings.
#[derive(Debug, Clone)]
pub(crate) struct LaunchOptions {
    program: PathBuf,
    switches: Vec<String>,
}

impl LaunchOptions {
    pub fn new(settings: &Settings) -> Result<Self, LaunchError> {
        let program = match &settings.render.browser {
            Some(path) => which::which(path).map_err(|_| LaunchError::NotExecutable(path.clone()))?,
            None => PROGRAM_NAMES.iter().find_map(|name| which::which(name).ok()).ok_or(LaunchError::NotInstalled)?,
        };
        let mut switches = vec![format!("--user-agent={}", settings.user_agent.as_str())];
        // Chromium refuses to start as root with its sandbox.
        switches.extend(geteuid().is_root().then(|| "--no-sandbox".into()));
        let needs_images = settings.render.screenshot || settings.scope.assets;
        switches.extend((!needs_images).then(|| "--blink-settings=imagesEnabled=false".into()));
        Ok(Self { program, switches })
    }

    pub fn to_error(&self, cause: impl ToString) -> LaunchError {
        LaunchError::Failed { program: self.program.clone(), cause: cause.to_string() }
    }
}

/// A running browser with a temporary profile. Dropping it kills its processes and deletes the profile.
///
/// If the crawler is killed, the browser exits because its end of the socket closes.
pub(crate) struct BrowserProcess {
    child: Child,
    directory: TempDir,
}

impl BrowserProcess {
    /// Returns the process, and the socket that it reads as descriptor 3 and writes as descriptor 4.
    pub fn spawn(options: &LaunchOptions) -> io::Result<(Self, UnixStream)> {
        let directory = tempfile::Builder::new().prefix("mannerly-browser-").tempdir()?;
        let (socket, child_socket) = UnixStream::pair()?;
        let child = Command::new("/bin/sh")
            .args(["-c", EXEC_WITH_DEVTOOLS_DESCRIPTORS])
            .arg(&options.program)
            .args(ISOLATION_SWITCHES)
            .args(GENERAL_SWITCHES)
            .args(&options.switches)
            .arg(format!("--user-data-dir={}", directory.path().join("profile").display()))
            .env("TMPDIR", directory.path())
            .stdin(OwnedFd::from(child_socket))
            .stdout(Stdio::null())
            .stderr(File::create(directory.path().join(LOG_FILE_NAME))?)
            // In a group of its own, it does not receive the terminal's SIGINT, which would look like a crash.
            .process_group(0)
            .spawn()?;
        Ok((Self { child, directory }, socket))
    }

    /// The start of the first fatal message on the browser's stderr, or else of its last line.
    pub fn read_last_error(&self) -> Option<String> {
        read_log_excerpt(&self.directory.path().join(LOG_FILE_NAME))
    }
}

fn read_log_excerpt(path: &Path) -> Option<String> {
    let log = fs::read_to_string(path).ok()?;
    let line = log.lines().find(|line| line.contains("FATAL")).or_else(|| log.trim_end().lines().next_back())?;
    Some(line.chars().take(MAX_LOG_EXCERPT_CHARS).collect())
}

impl Drop for BrowserProcess {
    fn drop(&mut self) {
        // These fail only if every process has already exited.
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}
