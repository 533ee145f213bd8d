//! Converts a formula to TeX between dollar signs.

use crate::dom::tag::NodeTag;
use crate::dom::text::{collapse_whitespace, get_text_content};
use crate::dom::tree::Node;

/// Deeper MathML is written as its text.
const MAX_MATHML_DEPTH: usize = 32;

pub(super) struct Formula {
    /// With its delimiters.
    pub markdown: String,
    pub is_block: bool,
}

/// `element` is `<math>`, or holds TeX source. Returns `None` if the formula is empty.
pub(super) fn convert_formula(element: Node) -> Option<Formula> {
    let (tex, is_block) = if element.tag() == NodeTag::Math {
        (convert_math_element(element), element.get_attribute("display") == Some("block"))
    } else {
        let source = get_text_content(element);
        let source = source.trim();
        let is_block = ["\\[", "$$", "\\begin"].iter().any(|opener| source.starts_with(opener))
            || element.get_attribute("type").is_some_and(|media_type| media_type.contains("display"));
        let delimiters = [("\\(", "\\)"), ("\\[", "\\]"), ("$$", "$$"), ("$", "$")];
        let tex = delimiters.iter().find_map(|(opener, closer)| source.strip_prefix(opener)?.strip_suffix(closer));
        (tex.unwrap_or(source).to_owned(), is_block)
    };
    // TeX ignores these spaces. They keep a parser without formulas from finding HTML, links or code spans.
    let tex = collapse_whitespace(&tex.replace('<', "< ").replace("](", "] (").replace('`', "\\lq "));
    let delimiter = if is_block { "$$" } else { "$" };
    let padding = if tex.ends_with('\\') { " {}" } else { "" };
    (!tex.is_empty()).then(|| Formula { markdown: [delimiter, &tex, padding, delimiter].concat(), is_block })
}

fn convert_math_element(math: Node) -> String {
    let is_tex =
        |node: &Node| node.tag() == NodeTag::Annotation && node.get_attribute("encoding") == Some("application/x-tex");
    let source = math.descendants().find(is_tex).map(get_text_content);
    source.or_else(|| math.get_attribute("alttext").map(str::to_owned)).unwrap_or_else(|| convert_mathml(math, 0))
}

fn convert_mathml(node: Node, depth: usize) -> String {
    if let Some(text) = node.text() {
        return escape_tex(text.trim());
    } else if depth > MAX_MATHML_DEPTH || node.name() == "mtext" {
        return format!("\\text{{{}}}", escape_tex(&get_text_content(node)));
    }
    let children = node.children().filter(|child| !child.text().is_some_and(|text| text.trim().is_empty()));
    let operands: Vec<_> = children.map(|child| convert_mathml(child, depth + 1)).collect();
    let group =
        |operand: &String| if operand.chars().count() == 1 { operand.clone() } else { format!("{{{operand}}}") };
    match (node.name(), operands.as_slice()) {
        ("annotation" | "annotation-xml" | "mphantom", _) => String::new(),
        ("mfrac", [numerator, denominator]) => format!("\\frac{{{numerator}}}{{{denominator}}}"),
        ("msup", [base, exponent]) => format!("{}^{}", group(base), group(exponent)),
        ("msub" | "munder", [base, index]) => format!("{}_{}", group(base), group(index)),
        ("msubsup" | "munderover", [base, lower, upper]) => {
            format!("{}_{}^{}", group(base), group(lower), group(upper))
        }
        ("mover", [base, accent]) => format!("\\overset{{{accent}}}{{{base}}}"),
        ("mroot", [base, index]) => format!("\\sqrt[{index}]{{{base}}}"),
        ("msqrt", _) => format!("\\sqrt{{{}}}", operands.concat()),
        ("mfenced", _) => format!("({})", operands.join(",")),
        ("mtable", _) => format!("\\begin{{matrix}}{}\\end{{matrix}}", operands.join(" \\\\ ")),
        ("mtr", _) => operands.join(" & "),
        _ => operands.concat(),
    }
}

fn escape_tex(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        match character {
            '{' | '}' | '$' | '%' | '#' | '&' | '_' => escaped.extend(['\\', character]),
            '\\' => escaped.push_str("\\backslash "),
            // Invisible operators, such as function application.
            '\u{2061}'..='\u{2064}' => escaped.push(' '),
            _ => escaped.push(character),
        }
    }
    escaped
}
