//! Rewrites every code block as `<pre><code class="language-x">`, with plain text inside.
//! Readability keeps that form, and drops many of the others.

use dom_query::{Document, NodeRef};

const LINE_NUMBERS: &str = "td.linenos, td.gutter, td.rouge-gutter, pre .linenos, pre .lineno, \
                            pre .line-number, pre .line-numbers-rows, pre button";
const PREFIXES: [&str; 5] = [
    "language-",
    "lang-",
    "highlight-source-",
    "highlight-",
    "src-",
];
const BARE_NAMES: &str = "bash c cpp css go haskell html java javascript js json php python r \
                          ruby rust sh shell sql toml ts typescript xml yaml";

/// Rewrites every code block of the document, and drops its line numbers.
pub fn normalize(document: &Document) {
    document.select(LINE_NUMBERS).remove();
    for pre in document.select("pre:not(pre pre)").nodes() {
        let code = document.tree.new_element("code");
        let mut text = String::new();
        collect_text(*pre, &mut text);
        if let Some(language) = language_of_block(*pre) {
            code.set_attr("class", &format!("language-{language}"));
        }
        pre.remove_children();
        code.set_text(text);
        pre.append_child(&code);
    }
}

fn collect_text(node: NodeRef, text: &mut String) {
    for child in node.children_it(false) {
        if child.is_text() {
            text.push_str(&child.text());
        }
        collect_text(child, text);
        let is_line = child.has_name("div") || child.has_name("p");
        if child.has_name("br") || (is_line && !text.ends_with('\n')) {
            text.push('\n');
        }
    }
}

/// Looks for the language on the inner `code`, then on the `pre`, then on its nearest ancestors.
fn language_of_block(pre: NodeRef) -> Option<String> {
    let inner = pre.children_it(false).find(|child| child.has_name("code"));
    inner
        .into_iter()
        .chain([pre])
        .chain(pre.ancestors(Some(3)))
        .find_map(language_of)
}

fn language_of(node: NodeRef) -> Option<String> {
    let class_list = node.class().unwrap_or_default();
    let classes = || class_list.split_whitespace().take(20);
    let prefixed = || classes().find_map(after_language_prefix);
    let bare = || classes().find(|class| BARE_NAMES.split(' ').any(|name| name == *class));
    let declared = ["data-language", "data-lang", "language"]
        .iter()
        .find_map(|name| node.attr(name));
    let name = declared.as_deref().or_else(prefixed).or_else(bare)?;

    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+#-_".contains(c);
    let is_name = name.len() <= 30 && name.chars().all(is_allowed);
    (is_name && !matches!(name, "" | "default" | "none")).then(|| name.to_lowercase())
}

fn after_language_prefix(class: &str) -> Option<&str> {
    PREFIXES
        .iter()
        .find_map(|prefix| class.strip_prefix(prefix))
}
