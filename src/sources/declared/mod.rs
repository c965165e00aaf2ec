//! The commands and requests that the settings declare, as a source.

mod arguments;
mod command;
mod process;
mod request;

use std::collections::HashMap;
use std::sync::Arc;

pub(super) use arguments::{Values, input_schema};
pub use command::confines_of_command;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::output::Output;
use super::{Failure, Job, RequestContext, Source, rest};
use crate::catalog::Listing;
use crate::limits::{Capacity, Turns, cpu};
use crate::outbound::Connector;
use crate::process::Confines;
use crate::protocol::Json;
use crate::settings::{Arguments, CallerField, Command, Declaration, RequestPlan, Settings};
use crate::telemetry::add_trace_headers;

/// Every declared tool.
pub struct Declared {
    tools: HashMap<String, Tool>,
    listing: Arc<Listing>,
    max_result_bytes: usize,
}

/// Each command's queue, which outlives a reload so that its `max_in_flight` holds across one.
#[derive(Default)]
pub struct Queues(Mutex<HashMap<String, Turns>>);

struct Tool {
    arguments: Arguments,
    caller_fields: Vec<CallerField>,
    action: Action,
}

enum Action {
    Run(Box<Command>, Option<Arc<Confines>>, Turns),
    Send(Box<RequestPlan>, Connector),
}

impl Declared {
    /// Offers the tools of these settings.
    pub fn new(settings: &Settings, queues: &Queues) -> Self {
        let mut tools = HashMap::new();
        let mut definitions = Vec::new();
        for declaration in settings.declarations() {
            let Some((action, annotations)) = Action::of(declaration.name, settings, queues) else {
                continue;
            };
            definitions.push(definition(&declaration, annotations));
            let caller_fields = declaration.caller_fields().into_iter();
            let tool = Tool {
                arguments: declaration.arguments.clone(),
                caller_fields: caller_fields.map(|(_, field)| field.clone()).collect(),
                action,
            };
            tools.insert(declaration.name.into(), tool);
        }
        let listing = Listing {
            tools: definitions.into(),
            ..Listing::default()
        };
        Self {
            tools,
            listing: Arc::new(listing),
            max_result_bytes: settings.server.max_result_bytes,
        }
    }
}

impl Action {
    /// The action of this name, with its tool's annotations.
    fn of(name: &str, settings: &Settings, queues: &Queues) -> Option<(Self, Value)> {
        if let Some(command) = settings.commands.get(name) {
            let annotations = json!({ "readOnlyHint": command.read_only });
            let turns = queues.0.lock().entry(name.into()).or_default().clone();
            let confines = confines_of_command(name, command, settings);
            return Some((
                Self::Run(Box::new(command.clone()), confines, turns),
                annotations,
            ));
        }
        let request = settings.requests.get(name)?;
        let plan = request.plan.clone()?;
        let annotations = match request.read_only {
            Some(said) if said != plan.method.is_safe() => json!({ "readOnlyHint": said }),
            _ => rest::annotations(&plan.method),
        };
        let connector = Connector::trusting(&plan.certificates);
        Some((Self::Send(Box::new(plan), connector), annotations))
    }
}

fn capacity(command: &Command) -> Capacity {
    let places = match command.max_in_flight {
        0 => usize::MAX,
        places => places,
    };
    Capacity { places, reserve: 0 }
}

fn definition(declaration: &Declaration, annotations: Value) -> Json {
    let definition = json!({
        "name": declaration.name,
        "description": declaration.description,
        "inputSchema": input_schema(declaration.arguments),
        "annotations": annotations,
    });
    definition.into()
}

impl Source for Declared {
    fn listed(&self, _: Option<&RequestContext>) -> Arc<Listing> {
        self.listing.clone()
    }

    fn refuses_argument(&self, tool: &str, argument: &str) -> bool {
        let tool = self.tools.get(tool);
        tool.is_some_and(|tool| tool.arguments.get(argument).is_none())
    }

    fn handle<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Result<Json, Failure>> {
        Box::pin(async move {
            let request = &job.request;
            let context = job.context;
            let name = job.tool()?;
            let tool = self.tools.get(&*name).ok_or(Failure::NotFound)?;
            let subject = format!("Tool {name}");
            let read = || Values::read(request.arguments(), &tool.arguments);
            let mut values = cpu::in_place_if_large(request.params.size(), read)?;
            for field in &tool.caller_fields {
                let value = context.caller.value_of(field);
                let value = value.map_err(|why| Failure::missing_caller_value(&subject, why))?;
                values.add_caller_value(field, &value);
            }
            let output = Output::new(&job, self.max_result_bytes);
            match &tool.action {
                Action::Run(command, confines, turns) => {
                    let mut run = command::prepare(&name, command, confines.clone(), &values)?;
                    run.program.owner = Some(context.caller.id().as_owner());
                    let _turn = turns.wait(&context.caller.name, capacity(command)).await;
                    context.check_still_permitted()?;
                    process::run(run, output).await
                }
                Action::Send(plan, connector) => {
                    let mut call = request::prepare(plan, &values)?;
                    add_trace_headers(&mut call.headers, request);
                    let response = call.send(connector, None).await;
                    let response = response.map_err(|error| Failure::of(&subject, error))?;
                    rest::result_of(response, output, &subject).await
                }
            }
        })
    }
}
