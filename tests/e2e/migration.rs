//! Crawls in store format 1. `tests/fixtures/format-1/generate.py` describes the fixtures.

use std::fs;
use std::path::Path;

use mannerly_tests::{Invocation, Postgres, Response, Site, TestDirectory};
use rusqlite::Connection;
use serde_json::{Map, Value};

const EXPIRE_LEASES: &str = "UPDATE mannerly_test.worker SET expires = now(), lease = '0'";
const SKIPPED_RECORD: &str = r#"'{"route":{"depth":1},"outcome":{"skipped":"scope"}}'"#;

fn read_fixture(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/format-1").join(name)).unwrap()
}

/// Serves the fixture's site by absolute URL, and forwards nothing.
fn start_proxy() -> Site {
    let proxy = Site::http();
    for file_name in ["first-pass.json", "later-passes.json"] {
        for (url, entry) in serde_json::from_str::<Map<String, Value>>(&read_fixture(file_name)).unwrap() {
            proxy.route(&url, move |request| match entry["status"].as_u64().unwrap() as u16 {
                0 => Response::close_connection(),
                _ if request.header("if-none-match").is_some_and(|etag| entry["headers"]["ETag"] == etag) => {
                    Response::status(304)
                }
                status => {
                    let mut headers = entry["headers"].as_object().unwrap().clone();
                    let response = headers.remove("Content-Type").map_or(Response::status(status), |content_type| {
                        Response::ok(content_type.as_str().unwrap(), entry["body"].as_str().unwrap())
                    });
                    headers
                        .iter()
                        .fold(response, |response, (name, value)| response.header(name, value.as_str().unwrap()))
                }
            });
        }
    }
    proxy
}

struct Fixture {
    directory: TestDirectory,
    postgres: Option<Postgres>,
    proxy: Site,
}

impl Fixture {
    fn load(postgres: Option<Postgres>) -> Self {
        let fixture = Self { directory: TestDirectory::empty(), postgres, proxy: start_proxy() };
        fixture.directory.write("opt-out.txt", read_fixture("opt-out.txt"));
        fs::create_dir(fixture.directory.path("state")).unwrap();
        fixture.execute_sql(&fixture.read_expected("crawl.sql"));
        fixture.postgres.iter().for_each(|postgres| drop(postgres.run_sql(EXPIRE_LEASES)));
        fixture
    }

    fn load_both() -> [Self; 2] {
        [None, Some(Postgres::start())].map(Self::load)
    }

    fn read_expected(&self, name: &str) -> String {
        read_fixture(&format!("{}/{name}", if self.postgres.is_some() { "postgres" } else { "sqlite" }))
    }

    fn open_sqlite(&self) -> Connection {
        Connection::open(self.directory.path("state/crawl.sqlite")).unwrap()
    }

    fn execute_sql(&self, sql: &str) {
        match &self.postgres {
            Some(postgres) => drop(postgres.run_sql(sql)),
            None => self.open_sqlite().execute_batch(sql).unwrap(),
        }
    }

    fn insert_skipped_records(&self) {
        let numbers = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 60000)";
        let insert = match self.postgres {
            Some(_) => "mannerly_test.page (head, digest, tail, record) SELECT 'http://127.0.0.4 /' || n, '', ''",
            None => "page SELECT 'http://127.0.0.4', '/' || n, NULL",
        };
        self.execute_sql(&format!("{numbers} INSERT INTO {insert}, {SKIPPED_RECORD} FROM numbers"));
    }

    fn read_format(&self) -> i32 {
        match &self.postgres {
            Some(postgres) => postgres.run_sql("SELECT format FROM mannerly_test.crawl").parse().unwrap(),
            None => self.open_sqlite().pragma_query_value(None, "user_version", |row| row.get(0)).unwrap(),
        }
    }

    fn build_command(&self, args: &str) -> Invocation<'_> {
        let command = self.directory.mannerly(args);
        match &self.postgres {
            Some(postgres) => command.with_store(postgres),
            None => command.args("--dir state"),
        }
    }

    fn build_crawl(&self) -> Invocation<'_> {
        let crawl = self.build_command("crawl --user-agent second-agent/1 -o pages.jsonl");
        crawl.args(&read_fixture("arguments.txt")).arg("--proxy").arg(&self.proxy.url(""))
    }

    /// `copy` opens its target for writing, which migrates it, and then refuses to overwrite it.
    fn build_migration(&self) -> Invocation<'_> {
        let target = self.postgres.as_ref().map_or("state".into(), Postgres::url_with_password);
        self.directory.crawl_with("--dir source").arg(&self.proxy.url("/")).run();
        self.directory.mannerly("copy source --name test").arg(&target)
    }

    fn export(&self, flags: &str) -> String {
        self.build_command("export").args(flags).run().assert_exit_code(0).stdout
    }

    #[track_caller]
    fn assert_exports_unchanged(&self) {
        for (flags, name) in [("", "pages.jsonl"), ("--links", "links.jsonl"), ("--broken", "broken.jsonl")] {
            assert_rows_match(&self.export(flags), &self.read_expected(name), &[]);
        }
    }
}

/// Fields that format 1's exports lack are ignored, as are `ignored_fields`. The keys that its `metadata` lacks are null.
#[track_caller]
fn assert_rows_match(actual: &str, expected: &str, ignored_fields: &[&str]) {
    assert_eq!(actual.lines().count(), expected.lines().count(), "{actual}");
    for (actual, expected) in actual.lines().zip(expected.lines()) {
        let [actual, expected] = [actual, expected].map(|line| serde_json::from_str::<Map<_, _>>(line).unwrap());
        for (field, value) in expected.iter().filter(|(field, _)| !ignored_fields.contains(&field.as_str())) {
            let mut actual_value = actual.get(field).cloned();
            if let Some(metadata) = actual_value.as_mut().filter(|_| field == "metadata").and_then(Value::as_object_mut)
            {
                for key in ["author", "published_at", "modified_at"] {
                    assert_eq!(metadata.remove(key), Some(Value::Null), "metadata.{key} of {expected:?}");
                }
            }
            assert_eq!(actual_value.as_ref(), Some(value), "{field} of {expected:?}");
        }
    }
}

#[test]
fn read_only_commands_work_without_migrating() {
    for fixture in Fixture::load_both() {
        fixture.assert_exports_unchanged();
        for command in ["status", "why http://127.0.0.2/a-reserved", "report -o report.html"] {
            fixture.build_command(command).run().assert_exit_code(0);
        }
        assert_eq!(fixture.read_format(), 1);
    }
}

#[test]
fn a_migrated_crawl_exports_the_same_values() {
    for fixture in Fixture::load_both() {
        fixture.build_migration().run().assert_stderr_contains("to store format 2");
        assert_eq!(fixture.read_format(), 2);
        fixture.assert_exports_unchanged();
    }
}

#[test]
fn a_migrated_crawl_resumes_and_refreshes() {
    for fixture in Fixture::load_both() {
        for (name, is_refresh) in [("resumed.jsonl", false), ("refreshed.jsonl", true)] {
            fixture.build_crawl().run().assert_exit_code(0);
            // The wording of new reasons may differ from format 1's.
            let ignored_fields = ["fetched_at", "elapsed_ms", "reason"];
            assert_rows_match(&fixture.directory.read("pages.jsonl"), &fixture.read_expected(name), &ignored_fields);
            let requests = fixture.proxy.requests_for("http://127.0.0.2/a-canonical");
            let etags: Vec<_> = requests.iter().map(|request| request.header("if-none-match")).collect();
            assert_eq!(etags, Vec::from_iter(is_refresh.then_some(Some("\"canonical\""))));
        }
    }
}

#[test]
fn a_migrated_crawl_remembers_its_content_settings_and_keeps_its_fields() {
    let (changed_url, arguments) = ("http://127.0.0.2/a-changed", read_fixture("arguments.txt"));
    for fixture in Fixture::load_both() {
        fixture.proxy.serve(changed_url, Response::html("<h1>Latest</h1>"));
        // The first run resumes the pass, and the second refreshes it.
        for _ in 0..2 {
            let crawl = fixture.build_command("crawl -o pages.jsonl").arg("--proxy").arg(&fixture.proxy.url(""));
            let run = crawl.args(arguments.split_once("--assets").unwrap().0).run().assert_exit_code(0);
            run.assert_stderr_contains("--assets --markdown --metadata --purpose")
                .assert_stderr_contains("--no-extract");
        }
        let row = fixture.directory.read_json_row("pages.jsonl", changed_url);
        assert_eq!([&row["markdown"], &row["fields"]["heading"]], ["# Latest\n", "After"]);
        assert!(row["reason"].as_str().unwrap().contains("earlier version"));
        let row = fixture.directory.read_json_row("pages.jsonl", "http://127.0.0.2/a-list/1");
        assert_eq!([&row["reason"], &row["fields"]["heading"]], [&Value::Null, &"List".into()]);
    }
}

#[test]
fn a_killed_migration_leaves_format_1_intact() {
    for fixture in Fixture::load_both() {
        fixture.insert_skipped_records();
        let expected = fixture.export("");
        let mut process = fixture.build_migration().start();
        process.run_until_stderr_contains("migrating the crawl");
        drop(process);
        assert!(fixture.export("") == expected, "the export differs after the kill");
        fixture.build_migration().run().assert_stderr_contains("migrated 40000 of");
        assert!(fixture.export("") == expected, "the export differs after the migration");
    }
}

#[test]
fn a_full_disk_leaves_format_1_intact() {
    let [sqlite, postgres] = Fixture::load_both();
    sqlite.build_crawl().limit_file_size(64 << 10).run().assert_exit_code(1).assert_stderr_contains("disk");
    // The server reports a full disk after the rows have been rewritten.
    postgres.execute_sql(
        "CREATE FUNCTION fail() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$;
         CREATE EVENT TRIGGER fail ON ddl_command_end WHEN TAG IN ('ALTER INDEX') EXECUTE FUNCTION fail()",
    );
    postgres.build_crawl().run().assert_exit_code(1).assert_stderr_contains("disk");
    for fixture in [sqlite, postgres] {
        assert_eq!((fixture.read_format(), fixture.proxy.request_count()), (1, 0));
        fixture.assert_exports_unchanged();
    }
}

#[test]
fn migration_is_refused_while_an_old_worker_is_active() {
    let [sqlite, postgres] = Fixture::load_both();
    let lock = fs::File::create(sqlite.directory.path("state/crawl.lock")).unwrap();
    lock.lock().unwrap();
    postgres.execute_sql("UPDATE mannerly_test.worker SET expires = now() + interval '1 hour'");
    for (fixture, message) in [(sqlite, "another mannerly"), (postgres, "older mannerly")] {
        fixture.build_crawl().run().assert_stderr_contains(message);
        assert_eq!((fixture.read_format(), fixture.proxy.request_count()), (1, 0));
    }
}

#[test]
fn a_url_that_format_1_stored_with_tracking_parameters_keeps_its_record() {
    let (fixture, url) = (Fixture::load(None), "http://127.0.0.4/a?utm_source=a");
    fixture.execute_sql(&format!(
        "INSERT INTO page VALUES ('http://127.0.0.4', '/a?utm_source=a', NULL, {SKIPPED_RECORD})"
    ));
    fixture.proxy.serve_page(url, &[]);
    fixture.build_crawl().arg(url).run().assert_fetched(url);
    assert!(!fixture.export("").contains(r#""url":"http://127.0.0.4/a""#));
    assert!(fixture.build_command("why").arg(url).run().stdout.contains("fetched: "));
}
