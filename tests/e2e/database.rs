//! A crawl in PostgreSQL: authentication, TLS, queries, refresh and copy.

use mannerly_tests::{Certificate, Change, Outcome, Postgres, Response, Row, Site, TestDirectory, build_page};

use crate::cluster::{TestWeb, assert_same_rows};

#[test]
fn password_is_read_from_the_environment_and_never_printed() {
    let (postgres, site, directory) = (Postgres::start(), Site::http().with_pages(1), TestDirectory::empty());
    directory.write("passwords", format!("*:*:*:crawler:{}\n", Postgres::PASSWORD));
    let assert_crawl_result = |url: &str, (variable, value), code, message: &str| {
        let crawl = directory.crawl(&site).args("--store").arg(url).env(variable, value).env("RUST_LOG", "trace");
        let run = crawl.run().assert_exit_code(code).assert_stderr_contains(message);
        assert!(!run.stderr.contains(Postgres::PASSWORD), "{run}");
    };
    let (url, no_password) = (postgres.url(), ("PGPASSWORD", ""));
    assert_crawl_result(&url, ("PGPASSWORD", Postgres::PASSWORD), 0, &format!("in {url}"));
    assert_crawl_result(&url, ("PGPASSFILE", "passwords"), 0, "refreshed");
    assert_crawl_result(&postgres.url_with_password(), no_password, 0, "refreshed");
    assert_crawl_result(&url, no_password, 1, "put the password in PGPASSWORD");
    assert_crawl_result(&url, ("PGPASSWORD", "sesame2"), 1, "password authentication failed");
    assert_crawl_result(&format!("{}2", postgres.url_with_password()), no_password, 1, "create it with createdb");
    assert_crawl_result(
        &format!("{}?sslmode=require", postgres.url_with_password()),
        no_password,
        1,
        "does not support TLS",
    );
    assert_crawl_result(&format!("{}?colour=red", postgres.url_with_password()), no_password, 2, "unknown parameter");
    assert_crawl_result(
        &postgres.url_with_password().replace("postgres:", "mysql:"),
        no_password,
        2,
        "not a URL such as postgres://",
    );
    assert_eq!(directory.list_files(), ["pages.jsonl", "passwords"]);
}

#[test]
fn sslmode_controls_certificate_verification() {
    let site = Site::http().with_pages(1);
    let [valid, mut self_signed] = [Certificate::Valid, Certificate::SelfSigned].map(Postgres::start_with_tls);
    let assert_crawl_result = |postgres: &Postgres, query: &str, code, message| {
        let url = format!("{}?{query}", postgres.url_with_password());
        TestDirectory::empty()
            .crawl(&site)
            .args("--store")
            .arg(&url)
            .run()
            .assert_exit_code(code)
            .assert_stderr_contains(message);
    };
    assert_crawl_result(&valid, "sslmode=verify-full", 0, "2 fetched");
    assert_crawl_result(&valid, "sslmode=disable", 1, "no encryption");
    assert_crawl_result(&valid, "sslmode=verify-full&sslrootcert=missing.pem", 2, "missing.pem cannot be read");
    assert_crawl_result(&self_signed, "", 0, "2 fetched");
    assert_crawl_result(&self_signed, "sslmode=require", 0, "2 fetched");
    assert_crawl_result(&self_signed, "sslmode=verify-full", 1, "invalid peer certificate");
    self_signed.restart_without_tls();
    assert_crawl_result(&self_signed, "", 0, "2 fetched");
    assert_crawl_result(&self_signed, "sslmode=require", 1, "pg_hba.conf");
    let (ip, port) = (valid.address().ip(), valid.address().port());
    let hostaddr_url = format!("postgres://crawler:sesame@/postgres?hostaddr={ip}&port={port}");
    TestDirectory::empty().crawl(&site).args("--store").arg(&hostaddr_url).run().assert_exit_code(0);
    let mismatched_name_url = format!("postgres://crawler:sesame@db.invalid:{}/postgres", valid.address().port());
    let url = format!("{mismatched_name_url}?hostaddr={}&sslmode=verify-full", valid.address().ip());
    TestDirectory::empty()
        .crawl(&site)
        .args("--store")
        .arg(&url)
        .run()
        .assert_exit_code(1)
        .assert_stderr_contains("not valid for name");
}

#[test]
fn refresh_and_exports_match_sqlite() {
    let (postgres, site, directory) = (Postgres::start(), Site::http().with_pages(3), TestDirectory::empty());
    let long_path = format!("/{}", mannerly_tests::generate_words(1).replace(' ', "-").repeat(150));
    site.serve("/p0", build_page("NUL &#0; \0", &[&long_path, "/missing", "http://outside.invalid/"]));
    site.serve_page(&long_path, &[]);
    let crawl_with_both_stores = || {
        let from_postgres = directory.crawl(&site).args("--markdown").with_store(&postgres).run().assert_exit_code(0);
        assert_same_rows(
            &from_postgres.rows,
            &directory.crawl(&site).args("--markdown").run().assert_exit_code(0).rows,
        );
        from_postgres
    };
    crawl_with_both_stores().assert_fetched(&site.url(&long_path));
    site.serve("/p1", build_page("Changed", &["/new"]));
    site.serve("/p2", Response::status(410));
    site.serve_page("/new", &[]);
    let refreshed = crawl_with_both_stores().assert_stderr_contains("refreshed");
    let changes = ["/", "/p1", "/p2", "/new"].map(|path| refreshed.get_row(&site.url(path)).change.unwrap());
    assert_eq!(changes, [Change::Unchanged, Change::Changed, Change::Gone, Change::New]);
    for command in ["export --format txt", "export --links", "export --broken"] {
        let from_postgres = directory.mannerly(command).with_store(&postgres).run().assert_exit_code(0).stdout;
        assert_eq!(
            from_postgres,
            directory.mannerly(command).args("--dir state").run().assert_exit_code(0).stdout,
            "{command}"
        );
    }
}

#[test]
fn status_why_and_report_read_a_database() {
    let (postgres, site, directory) = (Postgres::start(), Site::http().with_pages(1), TestDirectory::empty());
    site.serve_page("/p0", &["/missing"]);
    directory.crawl(&site).with_store(&postgres).run().assert_exit_code(0);
    let run_query = |command: &str| directory.mannerly(command).with_store(&postgres).run().assert_exit_code(0).stdout;
    let run_json_query = |command: &str| serde_json::from_str::<serde_json::Value>(&run_query(command)).unwrap();
    let status = run_json_query("status --json");
    assert_eq!((&status["state"], &status["fetched"], &status["failed"]), (&"finished".into(), &2.into(), &1.into()));
    let receipt = run_json_query("status --hosts --json");
    assert_eq!((&receipt["requests"], &receipt["pauses"]), (&site.request_count().into(), &0.into()));
    let path = run_json_query(&format!("why {} --json", site.url("/missing")))["path"].take();
    assert_eq!(path, serde_json::json!(["/", "/p0", "/missing"].map(|path| site.url(path))));
    run_query("report -o report.html");
    assert!(directory.read("report.html").contains(">/missing<"));
}

#[test]
fn crawls_in_one_database_are_selected_by_name() {
    let (postgres, directory) = (Postgres::start(), TestDirectory::empty());
    let store = format!("--store {}", postgres.url_with_password());
    let export = |flags: &str| directory.mannerly("export --format txt").args(&store).args(flags).run();
    export("").assert_exit_code(2).assert_stderr_contains("no crawl in that database");
    for (name, pages) in [("one", 1), ("two", 2)] {
        directory
            .crawl(&Site::http().with_pages(pages))
            .args(&store)
            .args("--name")
            .arg(name)
            .run()
            .assert_exit_code(0);
        assert_eq!(
            export(if pages == 1 { "" } else { "--name two" }).assert_exit_code(0).stdout.lines().count(),
            pages + 1
        );
    }
    export("").assert_exit_code(2).assert_stderr_contains("several crawls (one, two)");
    export("--name three").assert_exit_code(1).assert_stderr_contains("no crawl named three");
    export("--name a\"b").assert_exit_code(2).assert_stderr_contains("cannot name a crawl");
    let fresh =
        directory.crawl(&Site::http().with_pages(4)).args(&store).args("--name one --fresh").run().assert_exit_code(0);
    assert_eq!((fresh.rows.len(), export("--name two").stdout.lines().count()), (5, 3));
}

#[test]
fn round_trip_copy_exports_the_same_rows_and_can_be_resumed() {
    let (web, postgres) = (TestWeb::new(5, 20), Postgres::start());
    let (directory, url) = (&web.directory, postgres.url_with_password());
    directory.crawl_with("--seeds seeds.txt --markdown --max-pages 40").run().assert_exit_code(0);
    let copy = |from: &str, to: &str| directory.mannerly(&format!("copy {from} {to} --name test")).run();
    copy("state", &url).assert_exit_code(0).assert_stderr_contains("copied");
    copy(&url, "back").assert_exit_code(0);
    for command in ["export", "export --links"] {
        let [original, round_trip] = ["state", "back"]
            .map(|dir| directory.mannerly(command).args("--dir").arg(dir).run().assert_exit_code(0).stdout);
        assert!(original.lines().count() > 100 && round_trip == original, "{command}");
        assert_eq!(
            directory.mannerly(command).with_store(&postgres).run().assert_exit_code(0).stdout,
            original,
            "{command}"
        );
    }
    copy("state", &url).assert_exit_code(2).assert_stderr_contains("--fresh discards it");
    copy(&url, "back").assert_exit_code(2).assert_stderr_contains("--fresh discards it");
    let (ip, port) = (postgres.address().ip(), postgres.address().port());
    let copy_to_alias =
        format!("copy {url} postgres://crawler:sesame@db.invalid:{port}/postgres?hostaddr={ip} --fresh");
    directory.mannerly(&copy_to_alias).run().assert_exit_code(1).assert_stderr_contains("another command is reading");
    directory.mannerly("copy state ./state --fresh").run().assert_exit_code(2).assert_stderr_contains("onto itself");

    let run = web.build_worker(&postgres, "next").run().assert_exit_code(0);
    assert_eq!(web.sites.iter().map(|site| site.requested_paths().len()).sum::<usize>(), 5 * 20);
    web.assert_matches_single_process(&[run]);
}

#[test]
fn copy_of_a_crashed_crawl_includes_undelivered_links() {
    let ([from, to], postgres, directory) = ([(); 2].map(|()| Site::http()), Postgres::start(), TestDirectory::empty());
    from.serve_page("/", &[]);
    to.serve_page("/posted", &[]);
    directory.crawl(&from).args("--scope any").with_store(&postgres).run().assert_exit_code(0);
    let messages_json = format!(r#"[{{"offer":["{}",{{"route":{{"depth":1}}}}]}}]"#, to.url("/posted"));
    postgres.run_sql(&format!(
        "INSERT INTO mannerly_test.host_message (recipient, host, messages) VALUES (0, '{}', '{messages_json}')",
        to.address().ip()
    ));
    directory.mannerly(&format!("copy {} state", postgres.url_with_password())).run().assert_exit_code(0);
    directory.crawl(&from).args("--scope any").run().assert_exit_code(0).assert_fetched(&to.url("/posted"));
}

#[test]
fn worker_streams_together_contain_each_url_once() {
    let (web, postgres) = (TestWeb::new(6, 12), Postgres::start());
    let start = || web.directory.crawl_with("--seeds seeds.txt -o - --delay 300ms").with_store(&postgres).start();
    let streamed: String = [start(), start()].map(|worker| worker.wait().assert_exit_code(0).stdout).concat();
    let rows = Row::parse_lines(&streamed);
    let fetched = rows.iter().filter(|row| row.outcome == Outcome::Fetched).count();
    assert_eq!((fetched, rows.len()), (6 * 12, 6 * (2 * 12 + 1)));
}
