use super::{Setup, Value};

/// What `toolgate schema` prints, used as an editor uses it.
pub struct SettingsSchema {
    pub json: Value,
    validator: jsonschema::Validator,
}

impl SettingsSchema {
    pub async fn printed() -> Self {
        let printed = Setup::new().run(&["schema"]).await;
        let json = serde_json::from_str(&printed.stdout).unwrap();
        let validator = jsonschema::validator_for(&json).unwrap();
        Self { json, validator }
    }

    /// The place of each value in a settings file that does not fit.
    pub fn misfits(&self, toml: &str) -> Vec<String> {
        let settings = as_json(toml::from_str(toml).unwrap());
        let errors = self.validator.iter_errors(&settings);
        errors
            .map(|error| error.instance_path().to_string())
            .collect()
    }
}

/// An editor checks a date as text.
fn as_json(value: toml::Value) -> Value {
    match value {
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(list) => list.into_iter().map(as_json).collect(),
        toml::Value::Table(table) => table
            .into_iter()
            .map(|(key, value)| (key, as_json(value)))
            .collect(),
        plain => serde_json::to_value(plain).unwrap(),
    }
}
