//! The canonical URL in a `Link` header (RFC 8288).

use mannerly_core::PageUrl;
use mannerly_core::response::Response;

use crate::signals::find_header_values;

/// Returns the target of the first `rel=canonical` link of `response`, resolved against `url`.
pub fn find_header_canonical(url: &PageUrl, response: &Response) -> Option<PageUrl> {
    find_header_values(response, "link").find_map(|value| url.join(find_canonical_reference(&value)?).ok())
}

fn find_canonical_reference(mut value: &str) -> Option<&str> {
    loop {
        let (reference, rest) = value.split_once('<')?.1.split_once('>')?;
        let parameters = split_unquoted(rest, ',').next()?;
        let find_parameter = |expected_name: &str| {
            let mut pairs = split_unquoted(parameters, ';').filter_map(|parameter| parameter.split_once('='));
            pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(expected_name)).map(|(_, value)| value)
        };
        let mut relations = find_parameter("rel").unwrap_or_default().split([' ', '\t', '"', '\'']);
        // With an anchor, the link is about another resource.
        if relations.any(|relation| relation.eq_ignore_ascii_case("canonical")) && find_parameter("anchor").is_none() {
            return Some(reference.trim());
        }
        value = rest.get(parameters.len()..)?;
    }
}

/// Splits `text` at each `separator` outside a quoted string.
fn split_unquoted(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    text.split(move |character| {
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = is_quoted && character == '\\' && !is_escaped;
        character == separator && !is_quoted
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn canonical_is_found_among_other_links_and_parameters() {
        for (value, expected) in [
            ("</a>; rel=canonical", Some("/a")),
            (r#"</x,y>; rel="preload", </a;b>;REL = "alternate Canonical""#, Some("/a;b")),
            (r#"</x>; title="\", </y>; rel=canonical", </a>; rel="canonical""#, Some("/a")),
            (r#"</x>; rel=next; rel=canonical, </y>; rel=canonical; anchor="/z""#, None),
            ("/a; rel=canonical", None),
        ] {
            assert_eq!(find_canonical_reference(value), expected, "{value}");
        }
    }
}
