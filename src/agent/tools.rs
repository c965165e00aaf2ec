//! The tools that a model is told of. Past the number that it can take, it searches for them.

use std::collections::BTreeMap;

use rmcp::model::JsonObject;
use serde_json::{Value, json};

use super::ToolSource;
use crate::gateway::search::{self, CALL_TOOL, Card, FIND_TOOLS, Search, WordIndex};
use crate::protocol::{Json, Object};
use crate::tools::portable_name;

/// OpenAI refuses a request with more.
const MAX_LISTED: usize = 128;

/// A source's tools, as one turn offers them.
pub struct OfferedTools {
    tools: Vec<Value>,
    /// Each tool's name for the model.
    names: Vec<String>,
    /// There is one only if the tools are too many to list.
    index: Option<WordIndex>,
    /// These are in the form that a model server takes.
    pub definitions: Vec<Value>,
}

impl OfferedTools {
    /// Offers these definitions.
    pub fn new(mut tools: Vec<Value>) -> Self {
        tools.retain(|tool| tool["name"].is_string());
        let names: Vec<_> = tools
            .iter()
            .map(|tool| portable_name(own_name(tool)))
            .collect();
        let index = (tools.len() > MAX_LISTED).then(|| {
            let cards: Vec<_> = tools.iter().map(|tool| Card::of(tool, "")).collect();
            WordIndex::new(&cards)
        });
        let definitions = match index {
            Some(_) => search::definitions(&servers(&names), false)
                .iter()
                .map(function_definition)
                .collect(),
            None => tools.iter().map(function_definition).collect(),
        };
        Self {
            tools,
            names,
            index,
            definitions,
        }
    }

    /// Calls the tool that the model has named. An error tells it which tools there are.
    pub async fn call(
        &self,
        source: &ToolSource,
        name: &str,
        mut arguments: JsonObject,
    ) -> Result<Value, String> {
        let mut name = name.to_owned();
        if let Some(index) = &self.index {
            let given = Json::of(&arguments).into_object().unwrap_or_default();
            if name == FIND_TOOLS {
                return self.find(index, &given);
            } else if name == CALL_TOOL {
                let (inner, given) = search::read_call(&given)?;
                name = portable_name(&inner);
                arguments = Json::from(given)
                    .read()
                    .map_err(|error| error.to_string())?;
            }
        }
        match self.names.iter().position(|known| *known == name) {
            Some(position) => {
                source
                    .call(own_name(&self.tools[position]), arguments, None)
                    .await
            }
            None if self.index.is_some() => Err(search::unknown_tool(&name, &self.names)),
            None => Err(format!(
                "Unknown tool: {name}. The tools are: {}",
                self.names.join(", ")
            )),
        }
    }

    fn find(&self, index: &WordIndex, arguments: &Object) -> Result<Value, String> {
        let search = Search::read(arguments)?;
        let ranked = search::best_first(&search::score_all(&[index], &search.query));
        let found = ranked
            .take(search.limit)
            .map(|(_, position)| Json::of(&self.tools[position]));
        Ok(Search::result(found.collect(), "words").to_value())
    }
}

fn own_name(tool: &Value) -> &str {
    tool["name"].as_str().unwrap_or_default()
}

/// How many tools each server has, as far as their prefixes show it.
fn servers(names: &[String]) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    for name in names {
        let server = name
            .split_once("__")
            .map_or("this server", |(prefix, _)| prefix);
        *counts.entry(server).or_default() += 1;
    }
    counts
}

fn function_definition(tool: &Value) -> Value {
    let name = portable_name(own_name(tool));
    let description = tool["description"].as_str().unwrap_or_default();
    let mut parameters = tool["inputSchema"].as_object().cloned().unwrap_or_default();
    parameters.entry("type").or_insert(json!("object"));
    parameters.entry("properties").or_insert(json!({}));
    json!({
        "type": "function",
        "function": { "name": name, "description": description, "parameters": parameters },
    })
}
