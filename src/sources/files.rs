//! The files under `files.roots`, as a source of resources.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::json;

use super::{Failure, Job, RequestContext, Source};
use crate::catalog::Listing;
use crate::files::{Roots, resources};
use crate::limits::cpu::{self, Lane};
use crate::protocol::{Json, Request, method};

/// Our own resources.
pub struct Files {
    roots: Roots,
    pager: Arc<resources::Pager>,
    listing: Arc<Listing>,
}

impl Files {
    /// Offers the files under these roots.
    pub fn new(roots: Roots) -> Self {
        let listing = Listing {
            paged_scheme: Some("file:"),
            ..Listing::default()
        };
        Self {
            pager: Arc::new(resources::Pager::new(roots.clone())),
            roots,
            listing: Arc::new(listing),
        }
    }

    async fn list_page(&self, job: Job<'_>) -> Result<Json, Failure> {
        let cursor = job.request.params.text("cursor");
        let skip = cursor.map_or(Ok(0), |cursor| cursor.parse());
        let skip = skip
            .map_err(|_| Failure::invalid_params("The cursor is not one that this server gave"))?;
        let pager = self.pager.clone();
        let caller = &job.context.caller.name;
        let page = cpu::run(Lane::Reading, caller, move |stop| pager.page(skip, stop)).await;
        let cursor = page.next.map(|next| next.to_string());
        Ok(json!({ "resources": page.resources, "nextCursor": cursor }).into())
    }

    async fn read(&self, request: &Request, context: &RequestContext) -> Result<Json, Failure> {
        let roots = self.roots.clone();
        let uri = request.subject().unwrap_or_default().into_owned();
        // The file's size is not known yet, so memory for the largest result is reserved.
        let room = context.allowance.open();
        room.resize(&context.allowance, resources::MAX_RESULT_BYTES)
            .await;
        let read = move |_: &_| {
            let contents = resources::read(&roots, &uri).map_err(Failure::invalid_params)?;
            let result = Json::from(contents.ok_or(Failure::NotFound)?);
            Ok(result.kept_in(|text| Arc::new(room).attach(text)))
        };
        cpu::run(Lane::Reading, &context.caller.name, read).await
    }
}

impl Source for Files {
    fn listed(&self, _: Option<&RequestContext>) -> Arc<Listing> {
        self.listing.clone()
    }

    fn handle<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Result<Json, Failure>> {
        Box::pin(async move {
            match job.request.method.as_str() {
                method::LIST_RESOURCES => self.list_page(job).await,
                method::READ_RESOURCE => self.read(&job.request, job.context).await,
                _ => Err(Failure::NotFound),
            }
        })
    }
}
