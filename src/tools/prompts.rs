//! The built-in prompts.

use rmcp::model::JsonObject;
use serde_json::{Value, json};

pub struct Prompt {
    pub name: &'static str,
    /// The prompt is offered only while this tool is enabled.
    pub tool: &'static str,
    title: &'static str,
    /// Each has a name, a description and, if it is optional, a default.
    arguments: &'static [(&'static str, &'static str, Option<&'static str>)],
    text: fn(&[String]) -> String,
}

pub static PROMPTS: [Prompt; 2] = [
    Prompt {
        name: "research_site",
        tool: "search_site",
        title: "Research a question on a site",
        arguments: &[
            ("url", "The site, or a page of it", None),
            ("question", "What to find out", None),
        ],
        text: |given| {
            format!(
                "Answer this question from the site {}:\n\n{}\n\nStart with search_site. If its passages fall short, \
                 try other words, or fetch the likeliest page and follow its links. Give the URL of your source, and \
                 say so if the site does not have the answer.",
                given[0], given[1]
            )
        },
    },
    Prompt {
        name: "check_inbox",
        tool: "find_duplicates",
        title: "Check an inbox for repeats",
        arguments: &[("root", "The folder to check", Some("the inbox"))],
        text: |given| {
            format!(
                "List {} with inbox_status, then call find_duplicates for each file. Report which files are new and \
                 which repeat another, naming the other. Judge by content, never by name.",
                given[0]
            )
        },
    },
];

impl Prompt {
    pub fn definition(&self) -> Value {
        let arguments = self
            .arguments
            .iter()
            .map(|(name, about, default)| json!({ "name": name, "description": about, "required": default.is_none() }));
        json!({ "name": self.name, "title": self.title, "description": self.title, "arguments": Value::from_iter(arguments) })
    }

    pub fn fill(&self, given: &JsonObject) -> Result<Value, String> {
        let values = self.arguments.iter().map(|(name, _, default)| {
            let value = given
                .get(*name)
                .and_then(Value::as_str)
                .filter(|value| !value.trim().is_empty());
            value
                .or(*default)
                .map(str::to_owned)
                .ok_or_else(|| format!("Missing argument `{name}`: expected a string"))
        });
        let text = (self.text)(&values.collect::<Result<Vec<_>, _>>()?);
        Ok(
            json!({ "description": self.title, "messages": [{ "role": "user", "content": { "type": "text", "text": text } }] }),
        )
    }
}
