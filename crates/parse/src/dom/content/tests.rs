use super::model::Model;
use crate::dom::markdown::tests::{assert_markdown, convert_html, convert_with_selectors};
use crate::dom::selector::{ContentSelectors, Selector};

#[test]
fn boilerplate_is_removed() {
    assert_markdown(
        "<p>no<main><nav>no</nav><header>a</header><aside>b</aside><p hidden>no<footer>no</footer></main>",
        "a\n\nb",
    );
    assert_markdown(
        "<header>no</header><div class=navheader>no</div><p>the text<div id=footer>no</div><aside>no",
        "the text",
    );
    assert_markdown("<div class=has-nav><p>the text</p><div class=sidebar><a href=x>no</a></div></div>", "the text");
    assert_markdown("<p>no</p><article>the article</article>", "the article");
    assert_markdown("<article>one of two</article><article>b</article>", "one of two\n\nb");
    assert_markdown("<main></main><section id=navigation>a</section><div class=sidebar>b</div>", "a\n\nb");
}

#[test]
fn content_resembling_boilerplate_is_kept() {
    assert_markdown("<div role=dialog>no</div><div aria-hidden=true><p>the text</div>", "the text");
    assert_markdown("<main><p>the long text<div class=card-footer>a</div>", "the long text\n\na");
    assert_markdown("<h3><button>Why?</button></h3><p>a <button>no</button>", "### Why?\n\na");
}

#[test]
fn listing_titles_and_collapsed_answers_are_kept() {
    let entry = "<article><header class=entry-header><h2><a href=/>a</a></h2></header>b</article>";
    assert_markdown(&entry.repeat(2), ["## [a](http://a.example/)\n\nb"; 2].join("\n\n").as_str());
    assert_markdown("<button aria-expanded=false>Why?</button><div hidden>a</div><div hidden>no</div>", "Why?\n\na");
}

#[test]
fn tab_labels_precede_their_panels() {
    assert_markdown(
        "<div role=tablist><button role=tab aria-controls=y>B</button><button role=tab aria-controls=x>A</button></div>\
         <div role=tabpanel id=x>a</div><div role=tabpanel id=y hidden>b</div>",
        "**A**\n\na\n\n**B**\n\nb",
    );
    assert_markdown(
        "<div class=tabbed-labels><label>A</label><label>B</label></div>\
         <div><div class=tabbed-block>a</div><div class=tabbed-block>b</div></div>",
        "**A**\n\na\n\n**B**\n\nb",
    );
}

#[test]
fn streamed_segments_replace_their_fallback() {
    assert_markdown(
        "<main>a<!--$?--><template id=B:0></template><p>Loading</p><!--/$-->d</main>\
         <div hidden id=S:0><template id=P:1></template><p>c</p></div><div hidden id=S:1><p>b</p></div>",
        "a\n\nb\n\nc\n\nd",
    );
}

#[test]
fn shadow_roots_are_flattened() {
    assert_markdown(
        "<x-card><template shadowrootmode=open><h2><slot name=t>no</slot></h2><slot></slot><slot name=u>c</slot>\
         </template><p>b</p><span slot=t>a</span><p slot=missing>no</p></x-card><template>no</template>",
        "## a\n\nb\n\nc",
    );
}

#[test]
fn article_in_noscript_or_beside_a_placeholder_is_kept() {
    let text = ["word"; 30].join(" ");
    assert_markdown(&format!("<main></main><noscript><p>{text}</p></noscript>"), &text);
    assert_markdown(&format!("<main>Loading</main><article>{text}</article><noscript>Enable scripts"), &text);
}

#[test]
fn selectors_override_the_extractor() {
    let html = "<main>a<p class=ad>b</main><nav hidden>c<p class=ad>d</nav><footer><div>e</div></footer>";
    let convert = |content: &[&str], exclude: &[&str]| {
        let [content, exclude] =
            [content, exclude].map(|list| list.iter().filter_map(|css| Selector::parse(css)).collect());
        convert_with_selectors(html, &ContentSelectors { content, exclude }).unwrap()
    };
    assert_eq!(convert(&["footer, div", "nav"], &[".ad"]), "c\n\ne\n");
    assert_eq!(convert(&[".missing"], &[".ad"]), "a\n");
    assert_eq!(convert(&["nav"], &["nav"]), "");
}

#[test]
fn embedded_model_is_complete() {
    let bytes = include_bytes!("model.bin");
    assert!(Model::read(bytes).is_some());
    assert!(Model::read(&bytes[..bytes.len() - 1]).is_none());
}

#[test]
fn model_separates_an_article_from_boilerplate_without_landmarks() {
    let build_links =
        |names: &str| names.split(',').map(|name| format!("<li><a href=/x>{name}</a>")).collect::<String>();
    let paragraphs = ["Sencha", "Oolong", "Assam", "Darjeeling", "Keemun", "Gyokuro"].map(|tea| {
        format!("{tea} is picked in spring, when the leaves are still soft. The growers dry it slowly, and the water for it should be cooler than most people expect.")
    });
    let html = format!(
        "<title>How tea is made</title><div><ul>{}</ul></div><div><div><h1>How tea is made</h1><p>{}</div>\
         <div><h3>Related posts</h3><ul>{}</ul></div></div><div><ul>{}</ul><p>© 2024 Tea Ltd. All rights reserved.</div>",
        build_links("Home,Shop,Blog,About us,Contact,Log in,Cart,Search"),
        paragraphs.join("<p>"),
        build_links("Ten kettles compared,Our new store,Gift ideas for winter,Coffee or tea"),
        build_links("Privacy policy,Terms of use,Careers,Press,Facebook,Instagram,Sitemap"),
    );
    assert_eq!(convert_html(&html).unwrap(), format!("# How tea is made\n\n{}\n", paragraphs.join("\n\n")));
}

#[test]
fn random_markup_converts_without_a_panic() {
    let fragments = "<p>|</p>|<b>|</b>|<i>|</i>|<s>|<a href=x>|</a>|<code>|<div>|</div>|<table>|<td>|</table>|<li>|<h1>|<br>|<pre>|</pre>\
        |<math>|<svg>|</svg>|<template shadowrootmode=open>|</template>|<slot>|<div role=tablist>|<button>|<div role=tabpanel>\
        |<template id=B:0>|<div hidden id=S:0>|<!--$-->|<!--/$-->|<input type=checkbox>|<noscript>|<head>|<select>|<form>|a|é!| |*|<p>b c<p>d<p>e";
    let fragments: Vec<_> = fragments.split('|').collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let html: String = (0..random.usize(..200)).map(|_| fragments[random.usize(..fragments.len())]).collect();
        assert!(convert_html(&html).is_ok(), "{html}");
    }
}
