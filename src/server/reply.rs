//! Puts a large answer into one buffer that counts against the memory for results, for as long as
//! a transport holds any of it.

use std::sync::Arc;

use crate::limits::{Allowance, SMALL_RESULT};
use crate::protocol::{Answer, Json, RpcError};

/// The same answer, counted under this allowance.
pub async fn counted(answer: Answer, allowance: &Allowance) -> Answer {
    match answer {
        Ok(result) if result.size() <= SMALL_RESULT => Ok(result),
        Ok(result) => Ok(Box::pin(in_one_buffer(result, allowance)).await),
        Err(error) => {
            let error = Box::pin(in_one_buffer(error.into(), allowance)).await;
            Err(RpcError::from_json(error))
        }
    }
}

/// The same JSON, counted under this allowance.
pub async fn in_one_buffer(json: Json, allowance: &Allowance) -> Json {
    let bytes = json.size();
    if bytes <= SMALL_RESULT {
        return json;
    }
    let room = Arc::new(allowance.for_reply(bytes).await);
    json.kept_in(|text| room.attach(text))
}
