//! The console's files, which are built into the binary.

/// The Content-Security-Policy of the console's files.
pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; media-src data:; connect-src 'self'; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! assets {
    ($($path:literal,)*) => { [$(($path, include_str!(concat!("assets/", $path)))),*] };
}

const ASSETS: &[(&str, &str)] = &assets![
    "admin/activity.js",
    "admin/chart.js",
    "admin/filters.js",
    "admin/overview.js",
    "admin/record.js",
    "admin/upstreams.js",
    "base.css",
    "chat/conversation.js",
    "chat/page.js",
    "chat/transcript.js",
    "decide/approvals.js",
    "decide/changes.js",
    "form/editor.js",
    "form/fields.js",
    "form/file.js",
    "form/gaps.js",
    "form/scalars.js",
    "form/schema.js",
    "icon.svg",
    "index.html",
    "lib/api.js",
    "lib/dom.js",
    "lib/format.js",
    "lib/json.js",
    "lib/markdown.js",
    "lib/poll.js",
    "lib/route.js",
    "lib/session.js",
    "lib/token.js",
    "lib/widgets.js",
    "main.js",
    "manage/access.js",
    "manage/editor.js",
    "manage/explain.js",
    "manage/fields.js",
    "manage/gate.js",
    "manage/listing.js",
    "manage/rules.js",
    "manage/server-editor.js",
    "manage/servers.js",
    "manage/sources.js",
    "manage/store.js",
    "manage/usage.js",
    "navigation.js",
    "pages.css",
    "pages.js",
    "pages/accounts.js",
    "pages/clients.js",
    "pages/connect.js",
    "pages/login.js",
    "pages/sign-in.js",
    "tools/browser.js",
    "tools/catalog.js",
    "tools/client.js",
    "tools/code.js",
    "tools/content.js",
    "tools/kinds.js",
    "tools/list.js",
    "tools/outcome.js",
    "tools/page.js",
    "tools/questions.js",
    "tools/request.js",
    "tools/runner.js",
    "tools/stream.js",
    "tools/tabs.js",
];

/// One of the console's files.
pub struct Asset {
    pub media_type: String,
    pub content: &'static str,
}

/// Returns the file at this path. No path means the page itself, as does the place that a browser
/// comes back to from an issuer.
pub fn asset(path: &str) -> Option<Asset> {
    let is_page = ["", "callback"].contains(&path);
    let wanted = if is_page { "index.html" } else { path };
    let (path, content) = ASSETS.iter().find(|(path, _)| *path == wanted)?;
    let media_type = mime_guess::from_path(path).first_or_text_plain();
    Some(Asset {
        media_type: format!("{media_type}; charset=utf-8"),
        content,
    })
}
