//! `mannerly init`, the example files, and settings that must stop a run before any request.

use std::path::Path;

use mannerly_tests::{Site, TestDirectory};

#[test]
fn init_writes_a_commented_file_that_a_crawl_accepts() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    directory.mannerly("init").run().assert_exit_code(0).assert_stderr_contains("mannerly.toml");
    let written = directory.read("mannerly.toml");
    for expected in ["# ", "seeds", "[politeness]", "delay", "[limits]", "[scope]"] {
        assert!(written.contains(expected), "no {expected:?} in:\n{written}");
    }
    directory.crawl(&site).run().assert_exit_code(0).assert_fetched(&site.url("/p0"));
}

#[test]
fn init_never_overwrites() {
    let directory = TestDirectory::empty();
    directory.mannerly("init shop.toml").run().assert_exit_code(0);
    directory.write("shop.toml", "# mine\n");
    directory.mannerly("init shop.toml").run().assert_exit_code(2).assert_stderr_contains("shop.toml");
    assert_eq!(directory.read("shop.toml"), "# mine\n");
    assert_eq!(directory.list_files(), ["shop.toml"]);
}

#[test]
fn every_example_in_the_config_directory_loads() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../config").read_dir().unwrap();
    let examples = examples.map(|entry| entry.unwrap().path());
    let examples: Vec<_> = examples.filter(|path| path.extension().is_some_and(|name| name == "toml")).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(0));
        let run = directory.crawl(&site).arg("--config").arg(example.to_str().unwrap()).run().assert_exit_code(0);
        run.assert_fetched(&site.url("/"));
    }
}

#[test]
fn file_in_the_working_directory_is_read_and_flags_override_it() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(9));
    let seed = site.url("/");
    directory
        .write("mannerly.toml", format!("seeds = [{seed:?}]\nuser_agent = 'file-bot/1'\n[limits]\nmax_pages = 2\n"));
    directory.crawl_with("--max-pages 4").run().assert_exit_code(0);
    assert_eq!(site.requested_paths().len(), 4);
    assert!(site.requests().iter().all(|request| request.header("user-agent") == Some("file-bot/1")));
}

/// Crawls with this `shop.toml` and these flags, and expects an error that contains each of `expected`.
#[track_caller]
fn assert_rejected(file: &str, flags: &[&str], expected: &[&str]) {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    directory.write("shop.toml", file);
    let command = directory.mannerly("crawl --config shop.toml").arg(&site.url("/"));
    let run = flags.iter().fold(command, |command, flag| command.arg(flag)).run().assert_exit_code(2);
    let run = expected.iter().fold(run, |run, text| run.assert_stderr_contains(text));
    assert_eq!((site.request_count(), run.stdout.as_str()), (0, ""));
    assert_eq!(directory.list_files(), ["shop.toml"]);
}

#[test]
fn unknown_key_suggests_the_right_one() {
    assert_rejected("# shop\n[politeness]\ndealy = '1s'\n", &[], &["shop.toml", "line 3", "dealy", "delay"]);
    assert_rejected("[politness]\ndelay = '1s'\n", &[], &["shop.toml", "line 1", "politeness"]);
    assert_rejected("\nuseragent = 'bot/1'\n", &[], &["shop.toml", "line 2", "user_agent"]);
    assert_rejected("max_pages = 5\n", &[], &["shop.toml", "line 1", "limits"]);
}

#[test]
fn invalid_value_error_includes_the_line_number() {
    assert_rejected("[politeness]\ndelay = 'fast'\n", &[], &["shop.toml", "line 2", "fast", "ms"]);
    assert_rejected("[politeness]\n\nper_host = 0\n", &[], &["shop.toml", "line 3", "per_host"]);
    assert_rejected("[politeness]\nconcurrency = 0\n", &[], &["shop.toml", "line 2", "concurrency"]);
    assert_rejected("[limits]\nmax_pages = -1\n", &[], &["shop.toml", "line 2"]);
    assert_rejected("[scope]\nkind = 'site'\n", &[], &["shop.toml", "line 2", "prefix"]);
    assert_rejected("[scope]\nexclude = ['(']\n", &[], &["shop.toml", "line 2"]);
    assert_rejected("[limits]\ntimeout = '5s\n", &[], &["shop.toml", "line 2"]);
}

#[test]
fn invalid_flag_is_reported() {
    assert_rejected("", &["--delay", "fast"], &["--delay", "fast", "ms"]);
    assert_rejected("", &["--per-host", "0"], &["--per-host"]);
    assert_rejected("", &["--concurrency", "0"], &["--concurrency"]);
    assert_rejected("", &["--max-rate", "0"], &["--max-rate"]);
    assert_rejected("", &["--max-body", "huge"], &["--max-body"]);
    assert_rejected("", &["--scope", "site"], &["--scope", "prefix"]);
    assert_rejected("", &["--exclude", "("], &["--exclude"]);
    assert_rejected("", &["--header", "no colon"], &["header"]);
    assert_rejected("", &["--header", "X-One: a\r\nX-Two: b"], &["header"]);
    assert_rejected("", &["--user-agent", "two\nlines"], &["agent"]);
    assert_rejected("", &["--max-page", "5"], &["--max-pages"]);
}

#[test]
fn missing_file_or_directory_is_reported() {
    assert_rejected("", &["-o", "nowhere/pages.csv"], &["nowhere"]);
    assert_rejected("output = 'nowhere/pages.csv'\n", &[], &["nowhere"]);
    assert_rejected("", &["--seeds", "absent.txt"], &["absent.txt"]);
    assert_rejected("", &["--opt-out", "absent.txt"], &["absent.txt"]);
    TestDirectory::empty()
        .mannerly("crawl --config absent.toml")
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("absent.toml");
}

#[test]
fn unknown_output_extension_error_lists_the_formats() {
    assert_rejected("", &["-o", "pages.xlsx"], &["pages.xlsx", "csv"]);
}

#[test]
fn unset_environment_variable_is_reported() {
    assert_rejected("", &["--header", "X-Key: ${SHOP_KEY}"], &["SHOP_KEY"]);
}

#[test]
fn invalid_seed_url_is_reported() {
    assert_rejected("", &["not a url"], &["not a url"]);
    assert_rejected("", &["http://"], &["http://"]);
    assert_rejected("", &["file:///notes.html"], &["file:///notes.html", "http"]);

    let (directory, site) = (TestDirectory::empty(), Site::http());
    directory.write("seeds.txt", format!("{}\n\nhttp://[broken/\n", site.url("/")));
    directory
        .crawl_with("--seeds seeds.txt")
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("seeds.txt")
        .assert_stderr_contains("line 3");
    directory.write("shop.toml", format!("\nseeds = [{:?}, 'not a url']\n", site.url("/")));
    directory
        .crawl_with("--config shop.toml")
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("shop.toml")
        .assert_stderr_contains("line 2");
    assert_eq!(site.request_count(), 0);
}

#[test]
fn crawl_without_seeds_is_rejected() {
    TestDirectory::empty().mannerly("crawl").run().assert_exit_code(2).assert_stderr_contains("seed");
}
