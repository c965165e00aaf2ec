use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::json;

use super::scope::RequestScope;
use super::{Gateway, dispatch};
use crate::policy::{Call, Decider, Tool};
use crate::protocol::{Json, Request, Silent, method};
use crate::settings::Sources;
use crate::sources::RequestContext;
use crate::telemetry::Record;

const TOOLS: &str = "\
    commands.read = { run = ['true', '{path}'], read_only = true, arguments.path = {} }\n\
    commands.write = { run = ['true', '{path}', '{mode}'], arguments = { path = {}, mode = {} } }\n\
    commands.push = { run = ['true', '{mode}'], arguments.mode = {} }\n\
    commands.ping = { run = ['true'], read_only = true }\n";
const PATTERNS: [&str; 7] = ["*", "read", "write", "p*", "calculator", "!write", "!pi*"];
const BOUNDS: [&str; 9] = [
    "confirm = true",
    "under.path = '/a'",
    "under.path = ['/a/b', '/c']",
    "under.path = '/${caller.vars.team}'",
    "under.pth = '/a'",
    "pin.path = '/a/b'",
    "pin.path = '/c/${caller.vars.team}'",
    "pin.mode = 'fast'",
    "require.mode = { enum = ['slow'] }",
];

/// Settings with the key `k`, the view `v`, and up to three rules.
fn settings() -> impl Strategy<Value = String> {
    let patterns = || subsequence(&PATTERNS, 1..5);
    let callers = select(&["*", "key:k", "key:other"]);
    let rule = (patterns(), callers, select(&BOUNDS)).prop_map(|(tools, callers, bound)| {
        format!("{{ tools = {tools:?}, callers = ['{callers}'], {bound} }}")
    });
    let rules = prop::collection::vec(rule, 0..4).prop_map(|rules| rules.join(", "));
    let more = select(&["admin = false", "read_only = true", "vars.team = 'c'"]);
    (patterns(), more, patterns(), rules).prop_map(|(granted, more, viewed, rules)| {
        format!(
            "{TOOLS}keys.k = {{ token = 'k', tools = {granted:?}, {more} }}\n\
             keys.other = {{ token = 'other', tools = [] }}\n\
             views.v.tools = {viewed:?}\nrules = [{rules}]"
        )
    })
}

/// Tries every set of arguments that the rules could ask for, and says yes to any question.
fn is_ever_allowed(decider: &Decider, tool: Tool) -> bool {
    let mut attempts = ["/a/b", "/c"].into_iter().map(|path| {
        let mut arguments = Json::from(json!({ "path": path, "mode": "slow" }));
        for name in ["path", "mode"]
            .into_iter()
            .filter(|it| !tool.entry.has_argument(it))
        {
            arguments.object_mut().unwrap().remove(name);
        }
        arguments.into_object().unwrap()
    });
    attempts.any(|arguments| {
        let exposures = &Default::default();
        decider
            .decide(Call {
                tool,
                arguments,
                exposures,
            })
            .is_ok()
    })
}

async fn compare_list_with_decisions(toml: &str, view: Option<&str>) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, toml).unwrap();
    let sources = Sources {
        config: Some(file.path().into()),
        env_file: Some("/dev/null".into()),
        ..Sources::default()
    };
    let policy = crate::control::load(&sources, None).await.unwrap();
    let gateway = Gateway::start(Arc::new(policy), crate::control::Purpose::Serving);
    let snapshot = gateway.snapshot();
    let key = crate::settings::Profile::of("key:k");
    let mut caller = snapshot.keys.acting_as(&key).unwrap().ok().unwrap();
    caller.view = view.map(Into::into);
    let context = RequestContext::local(caller, Arc::new(Silent), gateway.result_memory());
    let request = Request::bare(method::LIST_TOOLS);
    let list = dispatch(&gateway, request, &context, &Record::unlogged()).await;
    let list = list.unwrap().to_value();
    let listed = list["tools"].as_array().unwrap();

    let decider = RequestScope::new(&gateway, &snapshot, &context)
        .unwrap()
        .decider();
    for mount in &snapshot.mounts.all {
        for entry in mount.current(None).tools.iter() {
            let tool = Tool {
                naming: &mount.naming,
                entry,
                refuses_argument: &|name| mount.source.refuses_argument(&entry.own_name, name),
            };
            let name = &entry.names.public;
            let is_listed = listed.iter().any(|it| it["name"] == **name);
            assert_eq!(is_listed, is_ever_allowed(&decider, tool), "{name}");
        }
    }
}

#[test]
fn a_tool_is_listed_exactly_when_a_call_of_it_could_be_allowed() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    proptest!(crate::seeded(), |(toml in settings(), view in select(&[None, Some("v")]))| {
        runtime.block_on(compare_list_with_decisions(&toml, view));
    });
}
