//! Completions, man pages and the settings' schema.

use mannerly_tests::TestDirectory;
use serde_json::Value;

#[test]
fn completions_include_the_settings_flags() {
    for shell in ["bash", "zsh", "fish", "PowerShell"] {
        let script =
            TestDirectory::empty().mannerly("generate completions").arg(shell).run().assert_exit_code(0).stdout;
        assert!(script.contains("max-pages-per-host"), "{shell}");
    }
}

#[test]
fn each_command_has_a_man_page() {
    let directory = TestDirectory::empty();
    directory.mannerly("generate man man1").run().assert_exit_code(0);
    assert!(directory.read("man1/mannerly.1").contains("mannerly\\-crawl(1)"));
    assert!(directory.read("man1/mannerly-crawl.1").contains("max\\-pages"));
    assert!(directory.read("man1/mannerly-robots-lint.1").starts_with('.'));
}

#[test]
fn schema_describes_every_key_that_init_writes() {
    let directory = TestDirectory::empty();
    let schema: Value =
        serde_json::from_str(&directory.mannerly("generate schema").run().assert_exit_code(0).stdout).unwrap();
    directory.mannerly("init").run().assert_exit_code(0);
    let (file, mut table, mut key_count) = (directory.read("mannerly.toml"), &schema, 0);
    for line in file.lines().take_while(|line| *line != "[extract]") {
        if let Some(name) = line.strip_prefix('[') {
            let section = &schema["properties"][name.trim_end_matches(']')];
            table = section["$ref"].as_str().map_or(section, |target| schema.pointer(&target[1..]).unwrap());
        } else if let Some((key, _)) = line.trim_start_matches("# ").split_once(" = ") {
            assert!(table["properties"][key]["description"].is_string(), "{key} in {table:#}");
            assert_eq!(table["additionalProperties"], false, "{key}");
            key_count += 1;
        }
    }
    assert!(key_count > 30);
}
