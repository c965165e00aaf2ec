//! Defines `[approvals]`, for the calls that a second person must agree to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use validator::Validate;

use super::{AtKey, Endpoint, Mistake, Secret};

/// `[approvals]` applies to every rule that has `approve`.
#[derive(Clone, PartialEq, SmartDefault, Deserialize, Serialize, Validate, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approvals {
    /// How long a call waits for a decision. The same call can then be made again.
    #[default = 45]
    #[validate(range(min = 0, max = 3600))]
    pub wait_secs: u32,
    /// How long a request lasts, with its approval.
    #[default = 24]
    #[validate(range(min = 1, max = 720))]
    pub keep_hours: u32,
    /// It gets a POST for each new request, whose `text` suits a chat webhook.
    pub notify_url: Secret,
}

impl Approvals {
    /// Returns `notify_url`, if it is set.
    pub fn webhook(&self) -> Result<Option<Endpoint>, Mistake> {
        let url = self.notify_url.get().map(str::to_owned);
        let endpoint = url.map(Endpoint::try_from).transpose();
        endpoint.at("approvals.notify_url")
    }
}
