//! Says when a change to a tool is too great for its accepted definition to stand in for it.

/// How a tool differs from its accepted definition.
pub enum Unreviewed {
    New,
    LostReadOnly,
    LostArguments(Vec<String>),
}

impl Unreviewed {
    /// Says why the tool is withheld from a caller whose rules name these arguments, if it is.
    pub fn withholds(&self, named: &[&str]) -> Option<String> {
        match self {
            Self::New => Some("it is new".into()),
            Self::LostReadOnly => Some("it no longer says that it is read-only".into()),
            Self::LostArguments(lost) => {
                let name = lost.iter().find(|name| named.contains(&name.as_str()))?;
                Some(format!(
                    "it no longer has the argument `{name}`, which a rule names"
                ))
            }
        }
    }
}
