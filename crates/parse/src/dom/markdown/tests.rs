use mannerly_core::PageUrl;

use super::*;
use crate::dom::builder::tests::build_tree;
use crate::dom::content::select_content;
use crate::dom::selector::ContentSelectors;

pub(crate) fn convert_with_selectors(html: &str, selectors: &ContentSelectors) -> Result<String> {
    let (mut tree, limits) = build_tree(html)?;
    let selection = select_content(&mut tree, &limits, selectors)?;
    let url = PageUrl::parse("http://a.example/d/p").unwrap();
    convert_to_markdown(&tree, &limits, &ReferenceResolver::new(&url, None, encoding_rs::SHIFT_JIS), &selection)
}

pub(crate) fn convert_html(html: &str) -> Result<String> {
    convert_with_selectors(html, &ContentSelectors::default())
}

#[track_caller]
pub(crate) fn assert_markdown(html: &str, expected: &str) {
    assert_eq!(convert_html(html).unwrap().trim_end_matches('\n'), expected, "{html}");
}

#[test]
fn block_structure_is_preserved() {
    assert_markdown(
        "<h2> A <br><div>b</div></h2><h3></h3>c<p>d<br>e<br><br>f<hr>",
        "## A b\n\nc\n\nd  \ne\n\nf\n\n***",
    );
    assert_markdown(
        "a<ul><li><p>b</p><li>c<ol><li>d<li><li>e</ol><li>f</ul>g",
        "a\n\n- b\n- c\n  1. d\n  3. e\n- f\n\ng",
    );
    assert_markdown("<ul><li><section><h2>a</h2>b</section><li><section>c</ul>", "## a\n\nb\n\nc");
    assert_markdown("<ol start=9><li>a<p>b<li>c</ol>", "9. a\n\n   b\n10. c");
    assert_markdown("a<blockquote><p>b<p>c<footer>d</footer></blockquote>e", "a\n\n> b\n>\n> c\n>\n> d\n\ne");
}

#[test]
fn code_is_unchanged() {
    assert_markdown(
        "<pre><code class=language-c>  a &lt; *b;\n\n\t<b>c</b>  \n</code></pre>",
        "```c\n  a < *b;\n\n\tc  \n```",
    );
    assert_markdown("<pre>```<br>a<button>Copy</button></pre>", "````\n```\na\n````");
    assert_markdown("<ul><li><pre>a\nb</pre></ul>", "- ```\n  a\n  b\n  ```");
    assert_markdown("<code>a  <i>*b</i></code><code>c</code> d <tt>`e</tt>", "`a *bc` d `` `e ``");
    assert_markdown("<code><a href=x>f</a>(a)</code>", "[`f`](http://a.example/d/x)`(a)`");
}

#[test]
fn links_are_absolute_and_spans_exclude_outer_whitespace() {
    assert_markdown("<a href='/b/x (1)#y'>a</a>", "[a](http://a.example/b/x%20\\(1\\)#y)");
    assert_markdown(
        "a!<a href=/><img src=i alt='[b]'></a>",
        "a\\![![\\[b\\]](http://a.example/d/i)](http://a.example/)",
    );
    assert_markdown("<a href='javascript:f()'>a</a><a href=x></a> <img src='data:,' alt=b>", "a b");
    assert_markdown("<a href=/><h1>a</h1><p>b</a>", "# [a](http://a.example/)\n\n[b](http://a.example/)");
    assert_markdown(
        "a<b> b <strong>c</strong> </b><i></i>d <i>e</i><i>f</i> 2<sup>31</sup>",
        "a **b c** d *ef* 2<sup>31</sup>",
    );
}

#[test]
fn markdown_syntax_in_text_is_escaped() {
    assert_markdown(
        "&lt;script&gt; *a* _b_ c_d [e] &amp;lt; R&amp;D",
        "\\<script> \\*a\\* \\_b\\_ c_d \\[e\\] \\&lt; R&D",
    );
    assert_markdown("<p># a<p>1. b<p>- c - d<p>1.5", "\\# a\n\n1\\. b\n\n\\- c - d\n\n1.5");
}

#[test]
fn table_columns_stay_aligned() {
    assert_markdown(
        "<table><tr><th>a<th>b<tr><td>c|d<td><p>e<p>f<td>g",
        "| a | b |  |\n| --- | --- | --- |\n| c\\|d | e<br>f | g |",
    );
    assert_markdown(
        "<table><caption>t</caption><tr><td rowspan=2>a<td>b<tr><td>c<tr><td colspan=2>d",
        "t\n\n|  |  |\n| --- | --- |\n| a | b |\n|  | c |\n| d |  |",
    );
    let headers = "<div class=table-header>a</div>".repeat(2);
    assert_markdown(&format!("<div>{headers}<div>b</div><div>c</div></div>"), "| a | a |\n| --- | --- |\n| b | c |");
    assert_markdown("<table><tr><td>a<td><pre>b\nc</pre></table>", "a\n\n```\nb\nc\n```");
}

#[test]
fn formulas_become_tex() {
    assert_markdown("<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>23</mn></msup></mfrac></math>", r"$\frac{1}{x^{23}}$");
    assert_markdown(
        r"a <span class=katex><span class=katex-mathml><math><semantics><mi>α</mi><annotation
        encoding=application/x-tex>\alpha_1</annotation></semantics></math></span><span class=katex-html aria-hidden=true>α",
        r"a $\alpha_1$",
    );
    assert_markdown(
        r"<span style='display: none'><math alttext='\pi'><mi>π</mi></math></span><img src=pi aria-hidden=true>",
        r"$\pi$",
    );
    assert_markdown(r"a<script type='math/tex; mode=display'>x<b</script>c", "a\n\n$$x< b$$\n\nc");
    assert_markdown(r"<span class='math notranslate'>\(a_i\)</span> <span class=math>b_</span>", r"$a_i$ b\_");
}

#[test]
fn emphasis_that_commonmark_would_not_parse_uses_html() {
    assert_markdown("<b>注意：</b>内容 <b>注意</b>：内容", "<strong>注意：</strong>内容 **注意**：内容");
    assert_markdown("a<i>(b)</i> <i>(c)</i>, <s>$5</s>6<s>$7</s>", "a<em>(b)</em> *(c)*, ~~$5~~6<del>$7</del>");
    assert_markdown(
        "<b>a</b><i>b</i> <b><i>c</i> d</b> e<b><a href=/>f</a></b>",
        "**a**<em>b</em> ***c* d** e<strong>[f](http://a.example/)</strong>",
    );
}

#[test]
fn code_has_its_language_and_no_line_numbers() {
    assert_markdown("<pre data-lang=py><span class=ln> 1 </span>a\n<span class=ln>2</span>3</pre>", "```py\na\n3\n```");
    assert_markdown("<pre class='brush: js line-numbers'>a</pre>", "```js\na\n```");
    assert_markdown(
        "<figure class='highlight c'><table><td><pre><span class=lnt>1\n</span></pre><td><pre>a</pre></table>",
        "```c\na\n```",
    );
}

#[test]
fn checkboxes_and_icons_keep_their_meaning() {
    assert_markdown("<ul><li><input type=checkbox checked> a<li><p><input type=checkbox>b</ul>", "- [x] a\n- [ ] b");
    assert_markdown(
        "<table><tr><th>a<th>b<th>c<tr><td>d<td><i class='fa fa-check'></i><td><svg class='lucide lucide-x'></svg>",
        "| a | b | c |\n| --- | --- | --- |\n| d | ✓ | ✗ |",
    );
}

#[test]
fn adjacent_phrases_are_separated_but_parts_of_a_word_are_not() {
    assert_markdown("<span>Acme</span><span>Tent</span><span>$50</span>", "Acme Tent $50");
    assert_markdown(
        "<span>T</span><span>HE</span> <span>io.</span><span>IOBase</span><span>s</span>",
        "THE io.IOBases",
    );
}

#[test]
fn lazy_images_appear_once_with_their_real_source() {
    assert_markdown("<img src=blank data-lazy-src=a><noscript><img src=a></noscript>", "![](http://a.example/d/a)");
    assert_markdown(
        "<img src='data:,' data-srcset='a 1x, b 2x'><img src=t width=1 height=1>",
        "![](http://a.example/d/b)",
    );
}

#[test]
fn query_uses_the_document_encoding() {
    assert_markdown("<a href='/茶?q=茶'>a</a>", "[a](http://a.example/%E8%8C%B6?q=%92%83)");
}

#[test]
fn conversion_fails_when_a_limit_is_exceeded() {
    assert_eq!(convert_html(&"<div>".repeat(300_000)), Err(ExtractionLimitError::Depth));
    assert_eq!(
        convert_html(&format!("{}a{}<p>", "<q>".repeat(550), "</q>".repeat(550))),
        Err(ExtractionLimitError::Depth)
    );
    assert_eq!(convert_html(&format!("{}a", "<ul><li>".repeat(250))).map(|text| text.len()), Ok(502));
    let indented = format!("{}<pre>{}", "<blockquote>".repeat(500), "a\n".repeat(50_000));
    assert!(matches!(convert_html(&indented), Err(ExtractionLimitError::Output | ExtractionLimitError::Time)));
}
