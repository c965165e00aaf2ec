//! Who is calling: callers and their grants, keys and JWTs.

mod caller;
mod jwks;
mod jwt;
mod keys;

pub use caller::{Caller, Grant, address_name};
pub use jwt::{METADATA_PATH, Rejection, Verifier};
pub use keys::Keys;
