//! Connections to PostgreSQL: the certificates of its manual, libpq's defaults, and connection pools.

use std::process::Command;

use mannerly_tests::{PgBouncer, Postgres, Site, TestDirectory};

/// Follows "Creating Certificates" in PostgreSQL's manual. None of these has a `subjectAltName`.
const CREATE_CERTIFICATES: &str = r#"
    for name in self root impostor; do
        case $name in self) subject=db.invalid;; *) subject=root.invalid;; esac
        openssl req -new -x509 -days 9 -nodes -text -out $name.crt -keyout $name.key -subj /CN=$subject
    done
    sign() {
        openssl req -new -nodes -text -out $1.csr -keyout $1.key -subj /CN=$2
        openssl x509 -req -in $1.csr -text -days $3 -CA root.crt -CAkey root.key -CAcreateserial -out $1.crt
    }
    sign server db.invalid 9; sign client crawler 9; sign expired db.invalid 0
    mkdir -p home/.postgresql; cp impostor.crt home/.postgresql/root.crt
"#;

#[test]
fn certificates_from_the_postgresql_manual_encrypt_and_verify() {
    let (mut postgres, directory) = (Postgres::start(), TestDirectory::empty());
    let openssl =
        Command::new("sh").args(["-ec", CREATE_CERTIFICATES]).current_dir(directory.path("")).output().unwrap();
    assert!(openssl.status.success(), "{}", String::from_utf8_lossy(&openssl.stderr));
    directory.crawl(&Site::http().with_pages(1)).with_store(&postgres).run().assert_exit_code(0);
    let server = postgres.address();
    let url = format!("postgres://crawler:sesame@db.invalid:{}/postgres?hostaddr={}", server.port(), server.ip());
    let assert_connection = |query: &str, home: &str, expected_error: &str| {
        let status = directory.mannerly(&format!("status --name test --store {url}&{query}")).env("HOME", home).run();
        status.assert_exit_code(i32::from(!expected_error.is_empty())).assert_stderr_contains(expected_error);
    };
    let mut restart = |name: &str, rules: &str| {
        let [certificate, key] = ["crt", "key"].map(|extension| directory.read(&format!("{name}.{extension}")));
        postgres.restart_with_certificate(&certificate, &key, &directory.read("root.crt"), rules);
    };

    restart("server", "hostssl all all 127.0.0.0/8 password");
    assert_connection("", ".", "");
    assert_connection("sslmode=require&ssl_max_protocol_version=TLSv1.2", ".", "");
    assert_connection("sslmode=verify-full&sslrootcert=root.crt", ".", "");
    assert_connection("sslmode=verify-ca&sslrootcert=root.crt&host=other.invalid", ".", "");
    assert_connection("sslmode=verify-full&sslrootcert=root.crt&host=other.invalid", ".", "not valid for name");
    assert_connection("sslmode=verify-full&sslrootcert=impostor.crt", ".", "UnknownIssuer");
    assert_connection("sslmode=require", "home", "UnknownIssuer");

    // The server accepts plaintext here, so an error shows that there is no fallback.
    restart("self", "host all all 127.0.0.0/8 password");
    assert_connection("sslmode=verify-full&sslrootcert=self.crt", ".", "");
    assert_connection("", "home", "invalid peer certificate");
    assert_connection("sslmode=disable", "home", "");

    std::thread::sleep(std::time::Duration::from_secs(1));
    restart("expired", "hostssl all all 127.0.0.0/8 password");
    assert_connection("sslmode=verify-ca&sslrootcert=root.crt", ".", "Expired");

    restart("server", "hostssl all all 127.0.0.0/8 cert");
    assert_connection("sslcert=client.crt&sslkey=client.key", ".", "");
    assert_connection("", ".", "requires a valid client certificate");
}

#[test]
fn pgport_and_pgservice_select_the_server() {
    let (postgres, site, directory) = (Postgres::start(), Site::http().with_pages(1), TestDirectory::empty());
    let (ip, port) = (postgres.address().ip(), postgres.address().port().to_string());
    directory.write(".pg_service.conf", format!("[shop]\nport={port}\ndbname=postgres\n"));
    for (path, variable, value) in [("/postgres", "PGPORT", port.as_str()), ("", "PGSERVICE", "shop")] {
        let crawl = directory.crawl(&site).args(&format!("--store postgres://crawler:sesame@{ip}{path}"));
        crawl.env("HOME", ".").env(variable, value).run().assert_exit_code(0).assert_stderr_contains(&postgres.url());
    }
}

#[test]
fn pool_in_transaction_mode_is_rejected_before_any_set() {
    let (postgres, site, directory) = (Postgres::start(), Site::http().with_pages(1), TestDirectory::empty());
    let crawl = |pool: &PgBouncer| directory.crawl(&site).args("--name test --store").arg(&pool.url()).run();
    for settings in ["transaction", "statement", "transaction\nserver_round_robin = 1\nmin_pool_size = 3"] {
        let pool = PgBouncer::start(&postgres, &format!("pool_mode = {settings}"));
        crawl(&pool).assert_exit_code(1).assert_stderr_contains("set pool_mode = session");
        assert_eq!(postgres.run_sql_at(&pool.url(), "SHOW enable_seqscan"), "on");
    }
    assert_eq!(site.request_count(), 0);
    let pool = PgBouncer::start(&postgres, "pool_mode = session");
    assert_eq!(crawl(&pool).assert_exit_code(0).rows.len(), 2);
    let single_session = PgBouncer::start(&postgres, "pool_mode = session\ndefault_pool_size = 1");
    directory.mannerly("status --name test --store").arg(&single_session.url()).run().assert_exit_code(0);
}
