//! `run_code` as a model sees it.

use serde_json::{Value, json};

use super::interface::{FIND_TOOLS, READ_RESULT, RUN_CODE};
use crate::protocol::Object;
use crate::settings::Code;
use crate::tools::{ArgumentError, Others, check_unknown_arguments};

/// Returns the definition of `run_code`.
pub fn definition(limits: &Code, is_read_only: bool, cuts_results: bool) -> Value {
    let mut description = format!(
        "Runs JavaScript that calls the tools of {FIND_TOOLS}, so that many calls take one turn \
         and only what you return is shown. Write the body of an async function. \
         `await tools.NAME({{…}})` gives the tool's structured content, or else its text, parsed if \
         it is JSON, or its list of blocks if it has images or resources, which you can return. \
         A tool's error throws. Promise.all runs calls together, and console.log is shown too. \
         Integers past 2^53 are BigInts. There are no files, network or modules, and nothing is \
         kept between runs. It has {} seconds and {} calls.",
        limits.timeout_secs, limits.max_calls
    );
    if cuts_results {
        description += &format!(
            " `await tools.{READ_RESULT}({{id}})` gives the whole of a result that was cut."
        );
    }
    json!({
        "name": RUN_CODE,
        "description": description,
        "inputSchema": {
            "type": "object",
            "properties": { "code": { "type": "string", "contentMediaType": "text/javascript" } },
            "required": ["code"],
        },
        "annotations": { "readOnlyHint": is_read_only },
    })
}

/// Reads the one argument of `run_code`.
pub fn read(mut arguments: Object) -> Result<String, ArgumentError> {
    check_unknown_arguments(&mut arguments, &["code"], Others::Refused)?;
    let code = arguments.text("code").filter(|it| !it.trim().is_empty());
    let missing = || ArgumentError::missing("code").with_advice("the JavaScript to run, as text");
    code.map(String::from).ok_or_else(missing)
}
