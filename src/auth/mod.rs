//! Who is calling: callers and their grants, keys and JWTs, the state that is signed for them, and
//! their accounts at upstreams.

pub mod accounts;
mod blocks;
mod caller;
mod client_auth;
pub mod company;
mod console_login;
mod grant;
mod issuer;
mod jwks;
mod jwt;
mod keys;
mod oauth;
mod persons;
mod product;
pub mod sign_in;
mod state;
mod token_grants;

pub use caller::{Caller, HttpOrigin, Login, SignedIn, address_name};
pub use console_login::ConsoleLogin;
pub use grant::Grant;
pub use jwt::{METADATA_PATH, Rejection, Verifier};
pub use keys::Keys;
pub use oauth::{
    Authorization, AuthorizationResponse, OAuthError, challenge_of, metadata_urls, random_text,
    read_json,
};
pub use persons::{persons_behind, possible_holders};
pub use state::{BadState, Replica, StateSigner};
