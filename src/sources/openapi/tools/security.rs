//! Reads how a document says that its callers get an OAuth token.

use url::Url;

use super::operations::Operation;
use crate::auth::accounts::SecurityScheme;
use crate::sources::openapi::document::{Document, Node};

/// Merges the flows of all the document's OAuth schemes, with the scopes that these operations
/// need. A relative URL is resolved against `server`.
pub fn scheme(
    document: &Document,
    operations: &[&Operation],
    server: Option<&Url>,
) -> Option<SecurityScheme> {
    let root = &document.root;
    let url = |node: &Node| {
        Url::options()
            .base_url(server)
            .parse(node.trimmed_text()?)
            .ok()
    };
    let declared = root["components"]["securitySchemes"].members();
    let declared = declared.chain(root["securityDefinitions"].members());
    let mut found = SecurityScheme::default();
    for (name, scheme) in declared {
        let scheme = document.follow(scheme).unwrap_or(scheme);
        if !matches!(scheme["type"].text(), Some("oauth2" | "openIdConnect")) {
            continue;
        }
        // In Swagger a scheme has a single flow, and the flows have other names.
        let flow = |key: &str, swagger_name: &str| match scheme["flow"].text() {
            Some(own) if own == swagger_name => scheme,
            _ => &scheme["flows"][key],
        };
        if found.token_url.is_none() {
            let by_code = flow("authorizationCode", "accessCode");
            found.authorization_url = url(&by_code["authorizationUrl"]);
            found.token_url = url(&by_code["tokenUrl"]);
        }
        let by_client = url(&flow("clientCredentials", "application")["tokenUrl"]);
        found.client_token_url = found.client_token_url.or(by_client);
        found.open_id_url = found.open_id_url.or(url(&scheme["openIdConnectUrl"]));
        for operation in operations {
            let mut choices = operation.inherited("security").iter();
            let needed = choices.find_map(|choice| choice.get(name)).map(Node::items);
            let needed = needed.into_iter().flatten().filter_map(Node::text);
            found.scopes.extend(needed.map(Into::into));
        }
    }
    found.scopes.sort();
    found.scopes.dedup();
    let ways = [
        &found.token_url,
        &found.client_token_url,
        &found.open_id_url,
    ];
    ways.iter().any(|url| url.is_some()).then_some(found)
}
