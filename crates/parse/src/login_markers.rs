//! Finds what a page shows about the session: logout links, action links and password fields.
//!
//! It is a pass of its own, because only a crawl with credentials needs the text of links.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use indexmap::IndexMap;
use mannerly_core::PageUrl;
use mannerly_core::login::{classify_link_text, classify_url};
use mannerly_core::model::login::AccountAction;

use crate::html::{MAX_HREF_BYTES, MAX_LINK_BYTES};

/// No label of an action is longer.
const MAX_LABEL_BYTES: usize = 200;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct LoginMarkers {
    /// A link or a form logs out.
    pub has_logout_link: bool,
    pub has_password_field: bool,
    /// The URLs to which every labelled link is labelled as an action.
    pub action_links: Vec<(PageUrl, AccountAction)>,
}

struct OpenLink {
    url: PageUrl,
    text: String,
    /// From `aria-label`, `title`, or the `alt` of an image.
    alternative_text: Option<String>,
    /// A script sends another method than GET, so the URL itself is an ordinary page.
    has_method: bool,
}

/// Scans `html`, the decoded body of `page`.
pub fn find_login_markers(page: &PageUrl, html: &str) -> LoginMarkers {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let (mut markers, mut actions_by_url) = (LoginMarkers::default(), IndexMap::new());
    let (mut base, mut open_link, mut url_bytes) = (None, None::<OpenLink>, 0);
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        let tag_name = match &token {
            Token::StartTag(tag) => &tag.name[..],
            Token::EndTag(tag) => &tag.name[..],
            _ => &[],
        };
        if let Some(link) = open_link.take_if(|_| tag_name == b"a") {
            markers.has_logout_link |= close_link(link, &mut actions_by_url);
        }
        match (token, &mut open_link) {
            (Token::StartTag(tag), _) if url_bytes < MAX_LINK_BYTES => {
                let mut resolve = |name| {
                    let url = base.as_ref().unwrap_or(page).join(&get_attribute(&tag, name)?).ok()?;
                    url_bytes += url.as_str().len();
                    Some(url)
                };
                match &tag.name[..] {
                    b"base" if base.is_none() => base = resolve("href"),
                    b"a" => open_link = resolve("href").map(|url| open_anchor(url, &tag)),
                    b"form" => markers.has_logout_link |= resolve("action").is_some_and(|url| is_logout(&url)),
                    b"img" => open_link.iter_mut().for_each(|link| {
                        link.alternative_text = link.alternative_text.take().or_else(|| get_attribute(&tag, "alt"));
                    }),
                    b"input" => {
                        let input_type = get_attribute(&tag, "type").unwrap_or_default();
                        markers.has_password_field |= input_type.eq_ignore_ascii_case("password");
                    }
                    _ => {}
                }
            }
            (Token::String(text), Some(link)) if link.text.len() < MAX_LABEL_BYTES => {
                link.text.push_str(String::from_utf8_lossy(&text).trim());
            }
            _ => {}
        }
    }
    let action_links = actions_by_url.into_iter().filter(|(url, _)| url != page);
    markers.action_links = action_links.filter_map(|(url, action)| Some((url, action?))).collect();
    markers
}

fn get_attribute(tag: &StartTag<()>, name: &str) -> Option<String> {
    let value = tag.attributes.get(name.as_bytes()).filter(|value| value.len() <= MAX_HREF_BYTES)?;
    Some(String::from_utf8_lossy(value).into_owned())
}

fn open_anchor(url: PageUrl, tag: &StartTag<()>) -> OpenLink {
    let alternative_text = get_attribute(tag, "aria-label").or_else(|| get_attribute(tag, "title"));
    let has_method = ["data-method", "data-turbo-method"].iter().any(|name| get_attribute(tag, name).is_some());
    OpenLink { url, text: String::new(), alternative_text, has_method }
}

/// Returns whether `link` logs out. A URL's action becomes `None` if any link to it has an ordinary label.
fn close_link(link: OpenLink, actions_by_url: &mut IndexMap<PageUrl, Option<AccountAction>>) -> bool {
    let label = Some(link.text).filter(|text| text.contains(char::is_alphanumeric)).or(link.alternative_text);
    let action = label.as_ref().and_then(|label| classify_link_text(&link.url, label));
    let logs_out = action == Some(AccountAction::Logout) || is_logout(&link.url);
    if label.is_some() && !link.has_method {
        let known_action = actions_by_url.entry(link.url).or_insert(action);
        *known_action = known_action.and(action);
    }
    logs_out
}

fn is_logout(url: &PageUrl) -> bool {
    classify_url(url) == Some(AccountAction::Logout)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan_page(html: &str) -> (bool, bool, Vec<String>) {
        let markers = find_login_markers(&PageUrl::parse("http://a.example/d/").unwrap(), html);
        let paths = markers.action_links.iter().map(|(url, _)| url.path().to_owned()).collect();
        (markers.has_logout_link, markers.has_password_field, paths)
    }

    #[test]
    fn labels_and_forms_are_recognised() {
        assert_eq!(scan_page("<base href=/b/><a href=x><b>Sign</b> out</a>"), (true, false, vec!["/b/x".into()]));
        assert_eq!(scan_page("<a href=/7><img alt=Delete></a>"), (false, false, vec!["/7".into()]));
        assert_eq!(scan_page("<form action=/logout></form><input type=PASSWORD>"), (true, true, vec![]));
    }

    #[test]
    fn a_url_that_is_also_a_page_is_no_action() {
        let html = "<a href=/7>Delete</a><a href=/7>Show</a><a href=/8 data-method=delete>Delete</a>\
            <script>'<input type=password>'</script>";
        assert_eq!(scan_page(html), (false, false, vec![]));
    }
}
