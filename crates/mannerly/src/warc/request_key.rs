//! The URL under which pywb looks up a request: for any method but GET, the method and the body extend the query.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use http::header::CONTENT_TYPE;
use mannerly_core::PageUrl;
use mannerly_core::response::SentRequest;
use serde_json::Value;
use url::form_urlencoded::Serializer;

const MAX_QUERY_CHARS: usize = 4096;

pub(super) fn build_lookup_url(url: &PageUrl, request: &SentRequest) -> PageUrl {
    if request.method == Method::GET {
        return url.clone();
    }
    let content_type = request.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let body_query = request.body.as_ref().filter(|body| !body.is_empty()).map(|body| encode_body(content_type, body));
    let body_query = body_query.filter(|query| !query.is_empty()).map(|query| format!("&{query:.MAX_QUERY_CHARS$}"));
    let separator = if url.query().is_some() { '&' } else { '?' };
    PageUrl::from_normalised(&format!(
        "{url}{separator}__wb_method={}{}",
        request.method,
        body_query.unwrap_or_default()
    ))
}

fn encode_body(content_type: &str, body: &[u8]) -> String {
    if content_type.starts_with("application/x-www-form-urlencoded")
        && let Ok(text) = str::from_utf8(body)
    {
        return text.replace('+', " ");
    }
    let is_json = content_type.starts_with("application/json");
    let mut query = Serializer::new(String::new());
    match serde_json::from_slice(body) {
        Ok(value) if is_json || content_type.starts_with("text/plain") => {
            append_json_value(&mut query, &mut HashMap::new(), "", &value)
        }
        _ if is_json => {}
        _ => return format!("__wb_post_data={}", BASE64_STANDARD.encode(body)),
    }
    query.finish()
}

/// Appends each scalar under its nearest key. The second use of `name` is `name.2_`.
fn append_json_value<'a>(
    query: &mut Serializer<'_, String>,
    name_counts: &mut HashMap<&'a str, usize>,
    name: &'a str,
    value: &'a Value,
) {
    match value {
        Value::Object(members) => {
            members.iter().for_each(|(key, value)| append_json_value(query, name_counts, key, value))
        }
        Value::Array(items) => items.iter().for_each(|item| append_json_value(query, name_counts, name, item)),
        _ if name.is_empty() => {}
        scalar => {
            let count = *name_counts.entry(name).and_modify(|count| *count += 1).or_insert(1);
            let key = if count == 1 { name.to_owned() } else { format!("{name}.{count}_") };
            query.append_pair(&key, &scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bodies_are_encoded_as_in_pywb() {
        assert_eq!(encode_body("application/json", br#"{"a":[1,true],"b":{"c":"x y"}}"#), "a=1&a.2_=true&c=x+y");
        assert_eq!(encode_body("application/x-www-form-urlencoded", b"q=x+y"), "q=x y");
        assert_eq!(encode_body("text/plain", b"{x}"), "__wb_post_data=e3h9");
    }
}
