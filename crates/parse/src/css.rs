//! Finds the URLs in CSS: `url()`, `image-set()` and `@import`.

use cssparser::{ParseError, Parser, Token};

/// How a quoted string is interpreted in the current block.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StringContext {
    Text,
    Url,
}

/// Calls `visit_url` with each unresolved URL in a style sheet or a `style` attribute, in source order.
pub(crate) fn visit_urls(css: &str, mut visit_url: impl FnMut(&str)) {
    visit_block(&mut Parser::new(css), StringContext::Text, &mut visit_url);
}

/// cssparser limits the nesting depth of blocks, which bounds this recursion.
fn visit_block(parser: &mut Parser<'_>, context: StringContext, visit_url: &mut impl FnMut(&str)) {
    let mut at_rule = None;
    while let Ok(token) = parser.next() {
        let is_in_rule = |keyword| at_rule.as_deref().is_some_and(|name: &str| name.eq_ignore_ascii_case(keyword));
        let nested_context = match token {
            Token::AtKeyword(name) => {
                at_rule = Some(name.to_string());
                continue;
            }
            // A namespace URL is an identifier, not a resource.
            _ if is_in_rule("namespace") && *token != Token::Semicolon => continue,
            Token::UnquotedUrl(reference) => {
                visit_url(reference);
                None
            }
            Token::QuotedString(reference) if context == StringContext::Url || is_in_rule("import") => {
                visit_url(reference);
                None
            }
            Token::Function(name)
                if matches!(&*name.to_ascii_lowercase(), "url" | "image-set" | "-webkit-image-set") =>
            {
                Some(StringContext::Url)
            }
            Token::Function(_) | Token::CurlyBracketBlock | Token::ParenthesisBlock => Some(StringContext::Text),
            _ => None,
        };
        at_rule = None;
        if let Some(context) = nested_context {
            // An invalid block is skipped, as in a browser.
            let _ = parser.parse_nested_block(|block| {
                visit_block(block, context, visit_url);
                Ok::<_, ParseError<()>>(())
            });
        }
    }
}
