//! Charges a large answer to the memory for results, for as long as a transport holds any of it.

use std::sync::Arc;

use crate::limits::{Allowance, SMALL_RESULT};
use crate::protocol::{Answer, Json, RpcError};

/// Charges a large result or error to this allowance.
pub async fn charge_answer(answer: Answer, allowance: &Allowance) -> Answer {
    match answer {
        Ok(result) if result.size() <= SMALL_RESULT => Ok(result),
        Ok(result) => Ok(Box::pin(charge_json(result, allowance)).await),
        Err(error) => {
            let error = Box::pin(charge_json(error.into(), allowance)).await;
            Err(RpcError::from_json(error))
        }
    }
}

/// Moves large JSON into one buffer that is charged to this allowance.
pub async fn charge_json(json: Json, allowance: &Allowance) -> Json {
    let bytes = json.size();
    if bytes <= SMALL_RESULT {
        return json;
    }
    let room = Arc::new(allowance.for_reply(bytes).await);
    json.kept_in(|text| room.attach(text))
}
