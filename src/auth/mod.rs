//! Who is calling: callers and their grants, keys and JWTs, and the state that is signed for them.

mod caller;
mod grant;
mod jwks;
mod jwt;
mod keys;
mod state;

pub use caller::{Caller, Login, address_name};
pub use grant::Grant;
pub use jwt::{METADATA_PATH, Rejection, Verifier};
pub use keys::Keys;
pub use state::{BadState, Replica, StateSigner};
