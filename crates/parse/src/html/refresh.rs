/// Parses the URL from a `Refresh` header or `<meta http-equiv=refresh>`, such as `0; url='/new'`, as a browser does.
pub fn parse_refresh_url(value: &str) -> Option<&str> {
    let value = value.trim_ascii_start();
    let after_delay = value.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let is_separated = after_delay.starts_with(|c: char| c == ';' || c == ',' || c.is_ascii_whitespace());
    if after_delay.len() == value.len() || !is_separated {
        return None;
    }
    let rest = after_delay.trim_ascii_start();
    let rest = rest.strip_prefix([';', ',']).unwrap_or(rest).trim_ascii_start();
    let rest = strip_url_prefix(rest).unwrap_or(rest);
    let target = match rest.chars().next() {
        Some(quote @ ('"' | '\'')) => rest.split(quote).nth(1)?,
        _ => rest,
    };
    Some(target.trim_ascii()).filter(|target| !target.is_empty())
}

fn strip_url_prefix(text: &str) -> Option<&str> {
    let (label, rest) = text.split_once('=')?;
    label.trim_ascii_end().eq_ignore_ascii_case("url").then(|| rest.trim_ascii_start())
}
