//! How a request has ended.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Outcome {
    #[default]
    Ok,
    ToolError,
    /// A JSON-RPC error.
    Error,
    UnknownTool,
    /// The upstream gave no answer that could be passed on.
    UpstreamError,
    RateLimited,
    Overloaded,
    Timeout,
    Cancelled,
    Panic,
    /// An HTTP refusal, by its cause.
    Refused(&'static str),
}

impl Outcome {
    /// The names of the outcomes that a tool call may have.
    pub const OF_A_CALL: [&str; 25] = [
        "ok",
        "tool_error",
        "error",
        "unknown_tool",
        "upstream_error",
        "rate_limited",
        "overloaded",
        "timeout",
        "cancelled",
        "panic",
        "rule",
        "withheld",
        "marker",
        "not_confirmed",
        "awaiting_approval",
        "not_approved",
        "hook",
        "script",
        "needs_login",
        "caller_value",
        "sessions",
        "protocol",
        "request_limit",
        "audit_down",
        "store_down",
    ];

    /// Its name in the log, the metrics and the audit.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ToolError => "tool_error",
            Self::Error => "error",
            Self::UnknownTool => "unknown_tool",
            Self::UpstreamError => "upstream_error",
            Self::RateLimited => "rate_limited",
            Self::Overloaded => "overloaded",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Panic => "panic",
            Self::Refused(cause) => cause,
        }
    }
}
