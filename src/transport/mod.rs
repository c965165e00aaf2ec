//! Framing only: how messages reach the server, and how its replies get back.

pub mod http;
pub mod stdio;
