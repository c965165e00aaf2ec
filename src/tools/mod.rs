//! Holds the built-in tools. `docs/adding-a-tool.md` shows how to write one.

mod arguments;
mod names;
pub mod portable;
mod prompts;
mod registry;
mod schema;
mod tool;
mod unknown;

pub use arguments::convert as convert_argument;
pub use names::{UNCUT_LENGTH, portable_name, portable_name_within};
pub use prompts::PROMPTS;
pub use registry::Registry;
pub use tool::{ArgumentError, Context, Output, Reach, Services, Tool, ToolError};
pub use unknown::{Others, check_unknown_arguments, screen_members};

/// Declares each tool's module and registers it, in the order in which clients list them.
macro_rules! built_in {
    ($($module:ident::$tool:ident,)*) => {
        $(mod $module;)*

        /// The names of the built-in tools.
        pub const NAMES: &[&str] = &[$($module::$tool::NAME),*];

        impl Registry {
            /// The registry of every built-in tool.
            pub fn built_in(services: Services) -> Self {
                Self::new(services)$(.with($module::$tool))*
            }
        }
    };
}

built_in! {
    calculator::Calculator,
    chat::Chat,
    search::Search,
    huggingface::HuggingFace,
    fetch::Fetch,
    search_site::SearchSite,
    get_docs::GetDocs,
    sentiment_analysis::SentimentAnalysis,
    text_summarizer::TextSummarizer,
    inbox_status::InboxStatus,
    file_sha256::FileSha256,
    find_duplicates::FindDuplicates,
}
