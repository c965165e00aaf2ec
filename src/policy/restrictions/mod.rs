//! Keeps a restriction that matches nothing from failing open.
//!
//! A restriction is a rule, a `!pattern` in a grant, a view or an upstream, or a pattern in
//! `tools.disabled`. One that the settings alone show to be wrong is refused. Any other is checked
//! against the upstreams' lists. While it matches nothing, the tools that it may have meant are
//! withheld from the callers whom it concerns.

mod arguments;
mod finding;
mod patterns;
mod refuse;
mod review;
mod written;

pub use finding::{Cause, Finding, Report};
pub use patterns::History;
pub use review::withholding;
pub use written::Restrictions;
