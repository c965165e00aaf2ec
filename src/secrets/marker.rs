//! Names what has been taken out of a text.

/// The kind of value that a marker stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Masked {
    Secret,
    Email,
    Iban,
    Card,
    Ssn,
    Phone,
    Pattern,
    Field,
}

impl Masked {
    pub const ALL: [Self; 8] = [
        Self::Secret,
        Self::Email,
        Self::Iban,
        Self::Card,
        Self::Ssn,
        Self::Phone,
        Self::Pattern,
        Self::Field,
    ];
    /// What every marker begins with.
    pub const OPENING: &str = "[masked:";

    /// The text that replaces such a value.
    pub const fn marker(self) -> &'static str {
        match self {
            Self::Secret => "[masked:secret]",
            Self::Email => "[masked:email]",
            Self::Iban => "[masked:iban]",
            Self::Card => "[masked:card]",
            Self::Ssn => "[masked:ssn]",
            Self::Phone => "[masked:phone]",
            Self::Pattern => "[masked:pattern]",
            Self::Field => "[masked:field]",
        }
    }

    /// What the audit and the metrics call it.
    pub fn name(self) -> &'static str {
        let marker = self.marker();
        &marker[Self::OPENING.len()..marker.len() - 1]
    }
}
