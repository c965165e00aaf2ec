//! Defines `[commands]` and `[requests]`, whose tables are tools.

mod arguments;
mod command;
mod declaration;
mod request;
mod script;

pub use arguments::{Argument, Arguments};
pub use command::Command;
pub use declaration::Declaration;
pub use request::{BodyPlan, Request, RequestPlan, parse_header};
pub(super) use script::check as check_scripts;
