//! The one `ServerHandler` that every transport serves. It only translates between rmcp and the gateway.

use std::sync::Arc;

use axum::http::request::Parts;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CustomRequest, CustomResult, ErrorCode, ErrorData,
    GetPromptRequestParams, GetPromptResponse, GetPromptResult, Implementation, JsonObject,
    ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult,
    MetaObject, PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse,
    ReadResourceResult, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::{RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Visit, meta};
use crate::gateway::{Call, Gateway};
use crate::outbound::excerpt;
use crate::protocol::progress;
use crate::telemetry::Outcome;

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");

type Context = RequestContext<RoleServer>;
type Reply<T> = Result<T, ErrorData>;

#[derive(Clone)]
pub struct Handler {
    pub gateway: Arc<Gateway>,
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_prompts()
            .enable_prompts_list_changed()
            .enable_resources()
            .enable_resources_list_changed()
            .enable_tools()
            .enable_tool_list_changed()
            .build();
        ServerConfig::new(capabilities).with_server_info(Implementation::new(NAME, VERSION))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Reply<ListToolsResult> {
        let mut result = ListToolsResult::with_all_items(
            self.gateway.list_tools(&visit(&context)?.caller).await,
        );
        sign(&mut result.meta, &context);
        Ok(result)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Reply<CallToolResponse> {
        let Visit { caller, record, .. } = visit(&context)?;
        let work = |call| self.gateway.call_tool(caller, record, call);
        let mut result =
            attend(&context, request.name.into_owned(), request.arguments, work).await?;
        sign(&mut result.meta, &context);
        Ok(result.into())
    }

    async fn list_resources(
        &self,
        page: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Reply<ListResourcesResult> {
        let Visit { caller, record, .. } = visit(&context)?;
        let work = |_| {
            self.gateway
                .list_resources(caller, record, page.and_then(|page| page.cursor))
        };
        typed(attend(&context, String::new(), None, work).await?, &context)
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Reply<ListResourceTemplatesResult> {
        typed(
            self.gateway.list_templates(&visit(&context)?.caller).await,
            &context,
        )
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: Context,
    ) -> Reply<ReadResourceResponse> {
        let Visit { caller, record, .. } = visit(&context)?;
        let result = attend(&context, request.uri, None, |call| {
            self.gateway.read_resource(caller, record, call)
        })
        .await?;
        typed::<ReadResourceResult>(result, &context).map(Into::into)
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Reply<ListPromptsResult> {
        typed(
            self.gateway.list_prompts(&visit(&context)?.caller).await,
            &context,
        )
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        context: Context,
    ) -> Reply<GetPromptResponse> {
        let Visit { caller, record, .. } = visit(&context)?;
        let work = |call| self.gateway.get_prompt(caller, record, call);
        typed::<GetPromptResult>(
            attend(&context, request.name, request.arguments, work).await?,
            &context,
        )
        .map(Into::into)
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Reply<()> {
        let (gateway, caller) = (
            &self.gateway,
            &visit(subscription.request_context())?.caller,
        );
        let limit = gateway.snapshot().settings.server.max_streams;
        let full = || {
            ErrorData::new(
                ErrorCode(503),
                format!("The server is busy: {limit} streams are open (server.max_streams)"),
                None,
            )
        };
        let (_slot, mut changes) = (
            gateway.streams.take(1, limit).ok_or_else(full)?,
            gateway.upstreams.changed.subscribe(),
        );
        let tell = async {
            while changes.changed().await.is_ok() {
                // Each is refused unless the client asked for it.
                let _ = subscription.sink().notify_tool_list_changed().await;
                let _ = subscription.sink().notify_prompt_list_changed().await;
                let _ = subscription.sink().notify_resource_list_changed().await;
            }
        };
        tokio::select! {
            () = tell => {}
            () = subscription.cancelled() => {}
            () = caller.lapsed() => {}
            () = gateway.closing.cancelled() => {}
        }
        Ok(())
    }

    async fn on_custom_request(
        &self,
        request: CustomRequest,
        context: Context,
    ) -> Reply<CustomResult> {
        visit(&context)?.record.set_outcome(Outcome::Error);
        let message = format!("Method not found: {}", excerpt(&request.method, 128));
        Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, message, None))
    }
}

fn visit(context: &Context) -> Reply<&Visit> {
    let over_http = || context.extensions.get::<Parts>()?.extensions.get();
    context
        .extensions
        .get()
        .or_else(over_http)
        .ok_or_else(|| ErrorData::internal_error("Internal error", None))
}

fn sign(result_meta: &mut Option<MetaObject>, context: &Context) {
    if context.meta.contains_key(meta::VERSION) {
        meta::sign(result_meta);
    }
}

/// The gateway's JSON as rmcp's type, signed.
fn typed<T: DeserializeOwned>(mut result: Value, context: &Context) -> Reply<T> {
    if let Some(fields) = result.as_object_mut() {
        let mut meta = fields
            .shift_remove("_meta")
            .and_then(|meta| serde_json::from_value(meta).ok());
        sign(&mut meta, context);
        fields.extend(meta.map(|meta| ("_meta".into(), json!(meta))));
    }
    serde_json::from_value(result)
        .map_err(|_| ErrorData::internal_error("The result is not valid MCP", None))
}

/// Runs `work` until the client cancels, and sends its progress, in order and before the result.
async fn attend<T, F>(
    context: &Context,
    name: String,
    arguments: Option<JsonObject>,
    work: impl FnOnce(Call) -> F,
) -> Reply<T>
where
    F: Future<Output = Reply<T>>,
{
    let (sender, reports) = context
        .meta
        .get_progress_token()
        .map(|token| {
            let (sender, receiver) = progress::channel();
            (sender, (token, receiver))
        })
        .unzip();
    let forward = async {
        let Some((token, mut receiver)) = reports else {
            return;
        };
        while let Some(report) = receiver.recv().await {
            // A client that has gone is noticed below.
            let _ = context
                .peer
                .notify_progress(meta::report(&token, report))
                .await;
        }
    };
    let meta = meta::passed_on(&context.meta);
    let work = Box::pin(work(Call {
        name,
        arguments: arguments.unwrap_or_default(),
        meta,
        progress: sender,
    }));
    tokio::select! {
        biased;
        (reply, ()) = async { tokio::join!(work, forward) } => reply,
        () = context.ct.cancelled() => Err(ErrorData::new(ErrorCode(499), "The call was cancelled", None)),
    }
}
