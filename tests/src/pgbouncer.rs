//! A PgBouncer connection pool in front of a test's PostgreSQL server.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use crate::postgres::get_owner_id;
use crate::site::allocate_address;
use crate::{Postgres, TestDirectory, wait_until};

/// A running pool, which is stopped when dropped.
pub struct PgBouncer {
    process: Child,
    address: SocketAddr,
    _directory: TestDirectory,
}

impl PgBouncer {
    /// `settings` holds lines for the `[pgbouncer]` section of its configuration file.
    pub fn start(postgres: &Postgres, settings: &str) -> Self {
        let address = TcpListener::bind((allocate_address(), 0)).unwrap().local_addr().unwrap();
        let (directory, server) = (TestDirectory::empty(), postgres.address());
        chown(directory.path(""), get_owner_id(), get_owner_id()).unwrap();
        directory.write("users", format!("\"crawler\" \"{}\"\n", Postgres::PASSWORD));
        let databases = format!("[databases]\npostgres = host={} port={}", server.ip(), server.port());
        let listener = format!("listen_addr = {}\nlisten_port = {}\nunix_socket_dir =", address.ip(), address.port());
        directory.write("pool.ini", format!("{databases}\n[pgbouncer]\n{listener}\nauth_file = users\n{settings}\n"));
        let mut command = Command::new("pgbouncer");
        // Debian installs it in /usr/sbin.
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default()));
        command
            .arg("pool.ini")
            .current_dir(directory.path(""))
            .stderr(fs::File::create(directory.path("log")).unwrap());
        if let Some(owner_id) = get_owner_id() {
            command.uid(owner_id).gid(owner_id);
        }
        let mut process = command.spawn().expect("this test needs pgbouncer; use `tests/run`, which downloads it");
        wait_until(|| {
            assert!(process.try_wait().unwrap().is_none(), "PgBouncer did not start:\n{}", directory.read("log"));
            TcpStream::connect(address).is_ok()
        });
        Self { process, address, _directory: directory }
    }

    /// The connection URL, with the password.
    pub fn url(&self) -> String {
        format!("postgres://crawler:{}@{}/postgres", Postgres::PASSWORD, self.address)
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
