//! Works out where a document says that an operation is served.

use url::Url;

use super::operations::Operation;
use crate::settings::Template;
use crate::sources::openapi::document::Node;

/// The limit for a server's URL and for each of its variables, which the URL may repeat.
const MAX_PART_BYTES: usize = 2048;

/// Returns the operation's first usable server URL, resolved against the document's URL.
pub fn of(operation: &Operation, document_url: Option<&Url>) -> Option<Url> {
    let servers = operation.inherited("servers");
    if servers.is_empty() {
        return absolute(&of_swagger(operation), document_url);
    }
    let mut written = servers.iter().filter_map(with_variables);
    written.find_map(|url| absolute(&url, document_url))
}

/// Builds the URL from `schemes`, `host` and `basePath`. Without them it is `/`, as in OpenAPI 3.
fn of_swagger(operation: &Operation) -> String {
    let root = &operation.document.root;
    let path = root["basePath"]
        .trimmed_text()
        .unwrap_or_default()
        .trim_start_matches('/');
    let schemes = operation.inherited("schemes");
    let offers = |scheme: &&str| schemes.iter().any(|own| own.text() == Some(scheme));
    match (
        root["host"].trimmed_text(),
        ["https", "http"].into_iter().find(offers),
    ) {
        (None, _) => format!("/{path}"),
        (Some(host), _) if host.contains("://") => format!("{}/{path}", host.trim_end_matches('/')),
        (Some(host), Some(scheme)) => format!("{scheme}://{host}/{path}"),
        (Some(host), None) => format!("//{host}/{path}"),
    }
}

fn with_variables(server: &Node) -> Option<String> {
    let is_short = |text: &str| text.len() <= MAX_PART_BYTES;
    let url = server["url"].text().filter(|url| is_short(url))?;
    Template::of_document(url.trim()).fill(|name| {
        let variable = &server["variables"][name];
        let first_choice = || variable["enum"].items().first()?.scalar_text();
        let value = variable["default"].scalar_text().or_else(first_choice)?;
        is_short(&value).then(|| value.into_owned())
    })
}

fn absolute(written: &str, document_url: Option<&Url>) -> Option<Url> {
    let first_part = written.split('/').next().unwrap_or_default();
    let starts_with_a_host = !written.contains("://") && first_part.trim_matches('.').contains('.');
    let url = match document_url {
        _ if starts_with_a_host => Url::parse(&format!("https://{written}")),
        Some(base) => base.join(if written.is_empty() { "/" } else { written }),
        None if written.starts_with("//") => Url::parse(&format!("https:{written}")),
        None => Url::parse(written),
    };
    url.ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
}
