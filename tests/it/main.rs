//! Drives the built binary over real sockets and pipes. Everything it talks to is started here, on
//! loopback.

#![expect(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod access;
mod accounts;
mod agent;
mod audit;
mod bounds;
mod callers;
mod calls;
mod changes;
mod children;
mod clients;
mod code;
mod commands;
mod company_login;
mod consent;
mod console;
mod declared;
mod describe;
mod doctor;
mod exit;
mod extraction;
mod fairness;
mod fetch;
mod fidelity;
mod files;
mod huggingface;
mod keys;
mod layout;
mod lifecycle;
mod logging;
mod manage;
mod manual;
mod masks;
mod mcp_config;
mod metrics;
mod oauth;
mod oddities;
mod openapi;
mod overload;
mod patterns;
mod plain_http;
mod production;
mod questions;
mod refusals;
mod reload;
mod research;
mod restrictions;
mod results;
mod rules;
mod search;
mod secrets;
mod sessions;
mod settings;
mod setup;
mod sign_in;
mod site_maps;
mod skills;
mod sse;
mod stdio;
mod supervision;
mod support;
mod text;
mod tool_search;
mod traces;
mod updates;
mod upstreams;
mod views;
