//! Holds the built-in prompts.

use rmcp::model::JsonObject;
use serde_json::{Value, json};

use super::ArgumentError;

/// A message that a client can offer its user, with blanks to fill in.
pub struct Prompt {
    pub name: &'static str,
    /// The prompt is offered only while this tool is enabled.
    pub tool: &'static str,
    title: &'static str,
    arguments: &'static [Argument],
    /// Writes the message from the arguments' values, in their order.
    text: fn(&[String]) -> String,
}

struct Argument {
    name: &'static str,
    description: &'static str,
    /// An argument with no default is required.
    default: Option<&'static str>,
}

/// These are all the built-in prompts.
pub static PROMPTS: [Prompt; 2] = [
    Prompt {
        name: "research_site",
        tool: "search_site",
        title: "Research a question on a site",
        arguments: &[
            Argument {
                name: "url",
                description: "The site, or a page of it",
                default: None,
            },
            Argument {
                name: "question",
                description: "What to find out",
                default: None,
            },
        ],
        text: |given| {
            format!(
                "Answer this question from the site {}:\n\n{}\n\nStart with search_site. If its \
                 passages fall short, try other words, or fetch the likeliest page and follow its \
                 links. Give the URL of your source, and say so if the site does not have the \
                 answer.",
                given[0], given[1]
            )
        },
    },
    Prompt {
        name: "check_inbox",
        tool: "find_duplicates",
        title: "Check an inbox for repeats",
        arguments: &[Argument {
            name: "root",
            description: "The folder to check",
            default: Some("the inbox"),
        }],
        text: |given| {
            format!(
                "List {} with inbox_status, then call find_duplicates for each file. Report which \
                 files are new and which repeat another, naming the other. Judge by content, \
                 never by name.",
                given[0]
            )
        },
    },
];

impl Prompt {
    /// Returns the prompt as `prompts/list` shows it.
    pub fn definition(&self) -> Value {
        let arguments: Value = self.arguments.iter().map(Argument::definition).collect();
        json!({
            "name": self.name,
            "title": self.title,
            "description": self.title,
            "arguments": arguments,
        })
    }

    /// Returns the result of `prompts/get`, or names an argument that is missing.
    pub fn fill(&self, given: &JsonObject) -> Result<Value, ArgumentError> {
        let values = self.arguments.iter().map(|argument| argument.value(given));
        let values: Vec<String> = values.collect::<Result<_, _>>()?;
        let text = (self.text)(&values);
        Ok(json!({
            "description": self.title,
            "messages": [{ "role": "user", "content": { "type": "text", "text": text } }],
        }))
    }
}

impl Argument {
    fn definition(&self) -> Value {
        json!({
            "name": self.name,
            "description": self.description,
            "required": self.default.is_none(),
        })
    }

    fn value(&self, given: &JsonObject) -> Result<String, ArgumentError> {
        given
            .get(self.name)
            .and_then(Value::as_str)
            .filter(|value| !value.trim().is_empty())
            .or(self.default)
            .map(str::to_owned)
            .ok_or_else(|| ArgumentError::missing(self.name).with_advice("expected a string"))
    }
}
