//! The revisions of MCP.

/// The revisions that we speak, oldest first.
pub const REVISIONS: [&str; 5] = [
    "2024-11-05",
    "2025-03-26",
    "2025-06-18",
    LAST_HANDSHAKE,
    MODERN,
];
/// The newest revision that opens with `initialize`.
pub const LAST_HANDSHAKE: &str = "2025-11-25";
/// The revision with no handshake and no session.
pub const MODERN: &str = "2026-07-28";

/// The two families of revisions, which differ in almost everything but the calls themselves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    /// It opens with `initialize`, and a server asks its client by a request.
    Handshake,
    /// Each request stands alone, and a server asks by an `input_required` result.
    Modern,
}
