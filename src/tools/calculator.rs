//! The `calculator` tool does arithmetic on two numbers.

use schemars::JsonSchema;
use serde::Deserialize;
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError};

/// Adds, subtracts, multiplies or divides.
pub struct Calculator;

/// The arguments of `calculator`.
#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// The first number.
    a: f64,
    /// The second number.
    b: f64,
    /// What to do with a and b.
    operation: Operation,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Tool for Calculator {
    const NAME: &str = "calculator";
    const TITLE: &str = "Calculator";
    const DESCRIPTION: &str = "Add, subtract, multiply or divide two numbers. Use it for \
                               arithmetic rather than working it out yourself.";
    const REACH: Reach = Reach::Local;

    type Input = Input;

    async fn call(
        &self,
        Input { a, b, operation }: Input,
        _: &Context<'_>,
    ) -> Result<Output, ToolError> {
        let result = match operation {
            Operation::Add => a + b,
            Operation::Subtract => a - b,
            Operation::Multiply => a * b,
            Operation::Divide if b == 0.0 => {
                return Err("Division by zero: `b` must not be 0".into());
            }
            Operation::Divide => a / b,
        };
        if !result.is_finite() {
            return Err("Overflow: the result is beyond ±1.8e308".into());
        }
        let mut buffer = ryu_js::Buffer::new();
        let digits = buffer.format_finite(result);
        Ok(Output::text(format!("Result = {digits}")))
    }
}
