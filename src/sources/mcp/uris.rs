//! An upstream's resource URIs become `toolgate://NAME/ORIGINAL`, unless its prefix is empty.

use serde_json::Value;
use url::Url;

use super::{Catalog, Member, Route};

pub fn public(member: &Member, original: &str) -> String {
    if member.prefix.is_empty() {
        original.into()
    } else {
        format!("toolgate://{}/{original}", member.host)
    }
}

/// The other upstream under whose name a public URI falls.
pub fn other_owner<'a>(
    members: &'a [std::sync::Arc<Member>],
    lister: &Member,
    uri: &str,
) -> Option<&'a str> {
    let mut others = members
        .iter()
        .filter(|other| lister.prefix.is_empty() && !other.prefix.is_empty());
    others
        .find(|other| uri.starts_with(&public(other, "")))
        .map(|other| other.server.name.as_str())
}

/// Rewrites the links and embedded resources in a result of any kind.
pub fn rewrite(member: &Member, result: &mut Value) {
    let rename = |holder: &mut Value| {
        if let Some(Value::String(uri)) = holder.get_mut("uri") {
            *uri = public(member, uri);
        }
    };
    let block = |block: &mut Value| match block["type"].as_str() {
        Some("resource_link") => rename(block),
        Some("resource") => block.get_mut("resource").into_iter().for_each(rename),
        _ => {}
    };
    for (key, items) in result.as_object_mut().into_iter().flatten() {
        let items = items.as_array_mut().into_iter().flatten();
        match key.as_str() {
            "content" => items.for_each(block),
            "contents" => items.for_each(rename),
            "messages" => items
                .filter_map(|message| message.get_mut("content"))
                .for_each(block),
            _ => {}
        }
    }
}

impl Catalog {
    /// The upstreams that may have this resource, the likeliest first. Only those with no prefix can be more than one.
    pub fn readers(&self, uri: &str) -> Vec<Route> {
        // Some clients percent-encode a URI before they send it back.
        let is_listed = |key: &str| {
            key == uri
                || (!key.bytes().all(|byte| byte.is_ascii_graphic())
                    && Url::parse(key).is_ok_and(|key| key.as_str() == uri))
        };
        if let Some(listed) = self.resources.iter().find(|listed| is_listed(&listed.key)) {
            return vec![listed.route.clone()];
        }
        let route = |member: &std::sync::Arc<Member>| {
            Some(Route {
                member: member.clone(),
                original: uri.strip_prefix(&public(member, ""))?.into(),
            })
        };
        let mut routes: Vec<Route> = self.members.iter().filter_map(route).collect();
        if routes.iter().any(|route| !route.member.prefix.is_empty()) {
            routes.retain(|route| !route.member.prefix.is_empty());
        }
        let has_template = |route: &Route| {
            let mut own = self
                .templates
                .iter()
                .filter(|listed| listed.route.member.host == route.member.host);
            own.any(|listed| {
                listed
                    .key
                    .split('{')
                    .next()
                    .is_some_and(|start| uri.starts_with(start))
            })
        };
        routes.sort_by_key(|route| !has_template(route));
        routes
    }
}
