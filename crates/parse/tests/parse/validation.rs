use mannerly_core::settings::Settings;
use mannerly_parse::{ValidationError, validate_file_selectors, validate_settings};

fn build_settings(fields: &[&str]) -> Settings {
    let mut settings = Settings::default();
    settings.extract = fields.iter().map(|field| field.parse().unwrap()).collect();
    settings
}

#[test]
fn invalid_selectors_and_duplicate_names_are_rejected() {
    assert_eq!(validate_settings(&build_settings(&["a=p", "b[]=a[href*='@']@href"])), Ok(()));
    assert_eq!(
        validate_settings(&build_settings(&["a=p", "price=p["])),
        Err(ValidationError::InvalidSelector { field_name: "price".into(), selector: "p[".into() })
    );
    assert_eq!(
        validate_settings(&build_settings(&["a=p", "A[]=b"])),
        Err(ValidationError::DuplicateFieldName("A".into()))
    );
}

#[test]
fn invalid_selector_in_a_file_is_reported_with_its_line() {
    let settings = build_settings(&["good=p", "bad[]=p::"]);
    for (file, expected_line) in [
        ("\u{feff}# comment\r\n[extract]\r\ngood = 'p'\r\n\r\n'bad[]' = 'p::'\r\n", 5),
        ("extract.good = 'p'\nextract.'bad[]' = 'p::'\n", 2),
    ] {
        let error = validate_file_selectors(&settings, file.as_bytes()).unwrap_err();
        assert_eq!(error.line, expected_line, "{file}");
        assert!(error.message.contains("\"p::\" is not a CSS selector"), "{error}");
    }
}
