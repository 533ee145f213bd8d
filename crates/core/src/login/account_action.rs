//! Recognises the URLs and the link texts of actions by their grammar, so that no list of applications is needed.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use url::form_urlencoded;

use super::vocabulary::{classify_name, classify_operation, is_listed, is_object_verb, squash_name};
use crate::PageUrl;
use crate::model::login::AccountAction;

const SCRIPT_EXTENSIONS: &str = "php php5 phtml asp aspx ashx axd jsp jspa jsf xhtml do action cgi pl cfm mvc sso";
const PAGE_EXTENSIONS: &str = "html htm shtml";
const FILE_EXTENSIONS: &str = "png jpg jpeg gif svg webp avif ico css js mjs map woff woff2 ttf pdf txt md rst zip gz \
    mp3 mp4 webm csv doc docx xls xlsx ppt pptx";
/// Directories whose descendants are texts, which may be named after an action.
const ARTICLE_DIRECTORIES: &str = "doc docs documentation manual reference help support kb faq guide guides tutorial \
    tutorials howto how-to glossary article articles blog news wiki questions";
/// Directories whose children are named by a keyword.
const KEYWORD_DIRECTORIES: &str = "tag tags tagged category categories topic topics label labels search";
const ARTICLE_NAMESPACES: &str = "help talk category manual project template";
const ACCOUNT_DIRECTORIES: &str = "user users account accounts session sessions my me profile member members";
/// Parameters whose value selects an operation.
const OPERATION_PARAMETERS: &str = "action act a do op operation cmd command task mode method func function fuseaction \
    event sa route r";
/// Parameters whose value is a search term or a title.
const TEXT_PARAMETERS: &str = "q s query search keyword keywords term text tag tags category topic label title slug \
    article highlight filter sort status";
/// Names without separators. A name that contains `nonce`, `csrf` or `xsrf` counts as well.
const CSRF_PARAMETERS: &str = "sesskey sesc sectok formkey formhash formtoken logouthash authenticitytoken atltoken \
    mypostkey securitytoken requesttoken requestverificationtoken pauth crumb fkey";
/// These may also sign a download, or hold a short symbol.
const GENERIC_TOKEN_PARAMETERS: &str = "token auth";
const MIN_TOKEN_BYTES: usize = 8;
const LOGIN_WORDS: &str = "login logon signin auth authorize authenticate sso saml oauth oauth2 anmelden connexion";

/// Returns why a request for `url` may end the session or act on the account.
pub fn classify_url(url: &PageUrl) -> Option<AccountAction> {
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let parameters: Vec<_> = list_parameters(url).collect();
    let is_file = is_listed(FILE_EXTENSIONS, split_extension(segments.last().unwrap_or(&"")).1);
    let has_id_parameter = parameters.iter().any(|(name, _)| name.to_ascii_lowercase().ends_with("id"));
    let path_action = if is_file { None } else { classify_path(&segments, has_id_parameter) };
    let has_token = || parameters.iter().any(|(name, value)| is_csrf_token(name, value, is_file));
    // WordPress creates drafts and locks posts when its dashboard or editor is displayed, and Joomla checks records out.
    let is_administration =
        || !is_file && (segments.contains(&"wp-admin") || path.contains("/administrator/index.php"));
    path_action
        .or_else(|| parameters.iter().find_map(|(name, value)| classify_parameter(name, value)))
        .or_else(|| has_token().then_some(AccountAction::CsrfToken))
        .or_else(|| is_administration().then_some(AccountAction::Administration))
}

/// Returns why a link to `url` whose whole label is `text` may be an action, whatever words its URL has.
pub fn classify_link_text(url: &PageUrl, text: &str) -> Option<AccountAction> {
    let segments: Vec<_> = url.path().split('/').filter(|segment| !segment.is_empty()).collect();
    let (name, directories) = segments.split_last().unwrap_or((&"", &[]));
    let (stem, extension) = split_extension(name);
    // "Log out (Ann)" names the account.
    let action = classify_name(text.split('(').next().unwrap_or(text))?;
    let is_article = url.query().is_none()
        && (is_listed(FILE_EXTENSIONS, extension) || is_article_name(directories, stem, extension, action));
    // A command needs an object, and the home page is no action.
    let has_target =
        url.query().is_some() || (action == AccountAction::Logout && !stem.is_empty()) || has_digit(url.path());
    let is_title = list_parameters(url)
        .any(|(name, value)| is_listed(TEXT_PARAMETERS, &name) && squash_name(&value) == squash_name(text));
    (has_target && !is_article && !is_title).then_some(action)
}

/// Whether the redirect from `url` to `target` names a login page, or passes `url` along in order to return to it.
pub fn is_login_redirect(url: &PageUrl, target: &PageUrl) -> bool {
    let text = target.as_str().to_ascii_lowercase().replace(['-', '_'], "");
    let is_return_url = |value: &str| value == url.path_and_query() || value == url.as_str();
    text.split(|character: char| !character.is_ascii_alphanumeric())
        .any(|word| is_listed(LOGIN_WORDS, word) || word.ends_with("login"))
        || list_parameters(target).any(|(_, value)| is_return_url(&value))
}

fn list_parameters(url: &PageUrl) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    url.query().unwrap_or_default().split(';').flat_map(|part| form_urlencoded::parse(part.as_bytes()))
}

/// Splits off an extension of the lists above.
fn split_extension(segment: &str) -> (&str, &str) {
    let segment = segment.split(';').next().unwrap_or(segment);
    let is_known = |extension: &str| {
        [SCRIPT_EXTENSIONS, PAGE_EXTENSIONS, FILE_EXTENSIONS, "json"].iter().any(|list| is_listed(list, extension))
    };
    segment.rsplit_once('.').filter(|(_, extension)| is_known(extension)).unwrap_or((segment, ""))
}

fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

/// A number, a hash or a UUID.
fn is_identifier(segment: &str) -> bool {
    has_digit(segment) && segment.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

fn classify_path(segments: &[&str], has_id_parameter: bool) -> Option<AccountAction> {
    segments.iter().enumerate().find_map(|(index, segment)| {
        let (directories, rest) = (segments.get(..index)?, segments.get(index + 1..)?);
        let (stem, extension) = split_extension(segment);
        if matches!(stem, "form_key" | "uenc") {
            return Some(AccountAction::CsrfToken);
        }
        let name = match stem.split_once(':') {
            Some((namespace, _)) if is_listed(ARTICLE_NAMESPACES, namespace) => return None,
            Some((_, name)) => name,
            None => stem,
        };
        let follows_id = directories.last().is_some_and(|parent| is_identifier(parent)) && !is_dated(directories);
        let precedes_id = rest.first().is_some_and(|next| is_identifier(next));
        let has_object = follows_id || precedes_id || (rest.is_empty() && has_id_parameter);
        // Slugs are followed by page numbers too, but most have more than two words.
        let is_operation = is_listed(SCRIPT_EXTENSIONS, extension) || (has_object && name.matches('-').count() < 2);
        let action = if is_operation { classify_operation(name) } else { classify_name(name) };
        let is_object_command = || has_object && !precedes_id && is_object_verb(name);
        let action = action.or_else(|| is_object_command().then_some(AccountAction::Command))?;
        (has_object || !is_article_name(directories, stem, extension, action)).then_some(action)
    })
}

/// Whether `directories` end in a date, as `/2024/05/` and `/2024/05/17/` do.
fn is_dated(directories: &[&str]) -> bool {
    let is_number = |text: &str, length| text.len() == length && text.parse::<u16>().is_ok();
    let is_month = |year, month| is_number(year, 4) && is_number(month, 2);
    matches!(directories, [.., year, month] if is_month(year, month))
        || matches!(directories, [.., year, month, day] if is_month(year, month) && is_number(day, 2))
}

/// Whether the page `stem` in `directories` is a text about `action`, and not the action itself.
fn is_article_name(directories: &[&str], stem: &str, extension: &str, action: AccountAction) -> bool {
    let parent = directories.last().copied().unwrap_or_default();
    if is_listed(SCRIPT_EXTENSIONS, extension) || is_listed(ACCOUNT_DIRECTORIES, parent) || stem.contains(':') {
        return false;
    }
    if is_listed(KEYWORD_DIRECTORIES, parent) || is_dated(directories) {
        return true;
    }
    let is_static = is_listed(PAGE_EXTENSIONS, extension);
    let is_wiki_title = stem.starts_with(char::is_uppercase) && matches!(parent, "wiki" | "index.php");
    match directories.iter().position(|directory| is_listed(ARTICLE_DIRECTORIES, directory)) {
        // An application that is mounted at /blog or /docs has its own /blog/logout.
        Some(index) if action == AccountAction::Logout && index + 1 == directories.len() => {
            is_static || is_wiki_title || stem.contains('-') || is_identifier(stem)
        }
        Some(_) => true,
        None => is_wiki_title || (is_static && action != AccountAction::Logout),
    }
}

fn classify_parameter(name: &str, value: &str) -> Option<AccountAction> {
    let classify_route = |classify: fn(&str) -> Option<AccountAction>| value.split(['/', ':', '.']).find_map(classify);
    if is_listed(OPERATION_PARAMETERS, name) {
        let is_object_command = value.split(['/', '.']).any(is_object_verb);
        return classify_route(classify_operation).or(is_object_command.then_some(AccountAction::Command));
    }
    let is_text = match value.split_once(':') {
        Some((namespace, _)) => is_listed(ARTICLE_NAMESPACES, namespace),
        None => is_listed(TEXT_PARAMETERS, name) && !value.contains('/'),
    };
    classify_name(name).or_else(|| if is_text { None } else { classify_route(classify_name) })
}

fn is_csrf_token(name: &str, value: &str, is_file: bool) -> bool {
    let name = squash_name(name);
    // Joomla's token is the parameter's name.
    let is_token_name = name.len() == 32 && is_identifier(&name) && value == "1";
    let has_nonce = name.contains("nonce") && !name.contains("annonce");
    is_token_name
        || has_nonce
        || ["csrf", "xsrf"].iter().any(|part| name.contains(part))
        || is_listed(CSRF_PARAMETERS, &name)
        || (!is_file && value.len() >= MIN_TOKEN_BYTES && is_listed(GENERIC_TOKEN_PARAMETERS, &name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use AccountAction::*;

    fn parse_path(path: &str) -> PageUrl {
        PageUrl::parse(&format!("http://a.example{path}")).unwrap()
    }

    #[track_caller]
    fn assert_actions(paths: &str, expected: Option<AccountAction>) {
        let wrong: Vec<_> =
            paths.split_whitespace().filter(|path| classify_url(&parse_path(path)) != expected).collect();
        assert!(wrong.is_empty(), "not {expected:?}: {wrong:?}");
    }

    #[test]
    fn logout_urls_are_recognised() {
        assert_actions(
            "/logout /logout/ /users/sign_out /account/sign-out /Account/LogOff /wp-login.php?action=logout&_wpnonce=1
            /wiki/Special:UserLogout /index.php?title=Special%3AUserLogout&returnto=A /wiki/Spezial:Abmelden /?logout
            /?q=user/logout /ucp.php?mode=logout /index.php?action=logout;a1b2=c3 /j_spring_security_logout /logout.html
            /index.php?route=account/logout /?task=user.logout /secure/Logout.jspa /doLogout.do /blog/logout /docs/logout
            /oidc/end_session /d%C3%A9connexion /cerrar-sesion /?page=signout /help/users/sign_out /logout/9f3a
            /wp-login.php?reauth=1 /my-account/customer-logout/ /Shibboleth.sso/Logout /portal_logout.php",
            Some(Logout),
        );
    }

    #[test]
    fn commands_and_tokens_are_recognised() {
        assert_actions(
            "/posts/5/delete /delete/5 /account/delete /delete-account /delete_invoice.php?n=1 /deleteInvoice?id=5
            /post.php?post=1&action=trash /?remove_item=9 /?add-to-cart=12 /posts/5/like /?title=A&action=watch
            /blog/posts/5/delete /inbox/mark-all-read /newsletter/unsubscribe?list=2 /?do=deletethread /orders/7/cancel",
            Some(Command),
        );
        assert_actions(
            "/x?_wpnonce=5f /x?csrf_token=1 /x.php?sesskey=a /x?token=0123456789 /cart/x/form_key/abc
            /?0123456789abcdef0123456789abcdef=1",
            Some(CsrfToken),
        );
        assert_actions("/wp-admin/ /site/wp-admin/post-new.php", Some(Administration));
    }

    #[test]
    fn articles_and_views_are_not_actions() {
        assert_actions(
            "/ /blog/how-to-log-out /logout-best-practices /help/sign-out /docs/auth/logout /docs/logout.html /wiki/Logout
            /wiki/Help:Logout /index.php?title=Logout /index.php/Logout /tag/logout /search?q=logout /2024/05/17/logout/
            /catalog-outlet /blogout /dialog-output /img/logout.png /docs/api/delete /std/remove.html /sql-delete.html
            /remove-red-wine-stains/2 /watch?v=1 /block/123 /deleted.php /?title=A&action=history /?token=BTC /?annonce=5
            /report.pdf?token=0123456789 /wp-admin/css/a.css /login /cancellation-policy /delivery /?mode=dark
            /questions/123/how-to-delete-a-file /help/delete-account",
            None,
        );
    }

    #[test]
    fn link_text_identifies_an_opaque_url() {
        for (path, text, expected) in [
            ("/s/bye", "Log out (Ann)", Some(Logout)),
            ("/?x=7", "Abmelden", Some(Logout)),
            ("/i/7/x", "Delete", Some(Command)),
            ("/", "Log out", None),
            ("/help/log-out", "Log out", None),
            ("/index.php?title=Logout", "Logout", None),
            ("/p7", "How to log out", None),
            ("/v2/map/erase.html", "erase", None),
        ] {
            assert_eq!(classify_link_text(&parse_path(path), text), expected, "{path}");
        }
    }

    #[test]
    fn login_redirects_are_recognised_by_name_or_return_url() {
        let is_login = |target| is_login_redirect(&parse_path("/a?b=1"), &parse_path(target));
        assert_eq!(
            ["/users/sign_in", "/wp-login.php", "/gate?to=%2Fa%3Fb%3D1", "/authors"].map(is_login),
            [true, true, true, false]
        );
    }
}
