//! The protocol's side of a call: listing tools, dispatching, progress and cancellation.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Result, anyhow};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, GetPromptRequestParams, GetPromptResponse,
    Implementation, ListPromptsResult, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ProtocolVersion, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::{mpsc, oneshot, watch};

use super::call::{Call, Reply};
use super::clients::{deadline, longest_wait};
use super::tool::Tool;
use super::transport::TimedOut;
use super::{list_tools, prompts, query_tool, run_tools};
use crate::config::Settings;
use crate::lists::Shelf;
use crate::run::Engine;
use crate::run::params::Arguments;
use crate::system::{lock, start_thread};
use crate::view::inert;
use crate::view::text::{clip, fit};

const INSTRUCTIONS: &str = "Runs a shell command or an AI coding agent on every item of a list, in parallel. Make a list \
    (create_list, create_list_from_shell, create_list_from_file), then call run_shell_across_list or \
    run_agent_across_list. The reply names failures and shows output, so files rarely need opening. Agents cost money: \
    pilot with max_items, tune with redo_items, then resume_run. To tally a run's answers, or choose the next run's \
    items, use query. For agents that edit one repository, set worktree and finish with merge_run.";

type Choices = [(&'static str, Vec<String>); 2];

pub struct Server {
    engine: Arc<Engine>,
    shelf: Arc<Mutex<Shelf>>,
    /// What the tools' schemas last offered.
    offered: watch::Sender<Option<Choices>>,
    has_changed: AtomicBool,
    timed_out: TimedOut,
}

fn tools() -> impl Iterator<Item = &'static Tool> {
    list_tools::TOOLS.iter().chain(run_tools::TOOLS).chain([&query_tool::TOOL])
}

impl Server {
    pub fn new(engine: Arc<Engine>, timed_out: TimedOut) -> Self {
        Self { engine, shelf: Arc::default(), offered: watch::Sender::new(None), has_changed: false.into(), timed_out }
    }

    fn choices(&self, settings: &Settings) -> Choices {
        [("agent", self.engine.agents(settings).names()), ("launcher", settings.launchers.keys().cloned().collect())]
    }

    /// Looking at each call, and not on a timer, leaves an idle server idle.
    async fn announce_changes(&self, settings: &Settings, context: &RequestContext<RoleServer>) {
        let now = self.choices(settings);
        let changed = self.offered.send_if_modified(|offered| {
            offered.as_mut().is_some_and(|offered| std::mem::replace(offered, now.clone()) != now)
        });
        self.has_changed.fetch_or(changed, Ordering::Relaxed);
        // Newer clients hear of it only through `listen`.
        if changed && context.protocol_version().is_none_or(|it| it.as_str() < ProtocolVersion::V_2026_07_28.as_str()) {
            let _ = context.peer.notify_tool_list_changed().await;
        }
    }

    async fn call(
        &self,
        request: CallToolRequestParams,
        settings: Settings,
        context: &RequestContext<RoleServer>,
    ) -> Result<Reply> {
        let names = || tools().map(|tool| tool.name).collect::<Vec<_>>().join(", ");
        let tool = (tools().find(|tool| tool.name == request.name))
            .ok_or_else(|| anyhow!("no tool is named {:?}. Use {}.", clip(&request.name, 100), names()))?;
        let given = request.arguments.unwrap_or_default();
        let ignored = tool.ignored(&given)?;
        let arguments = Arguments::check(&tool.params(), given)?;
        let client = context.client_info().map(|client| client.name.clone()).unwrap_or_default();
        let (token, cancelled) = (context.meta.get_progress_token(), Arc::new(AtomicBool::new(false)));
        let (deadline, timed_out) = (deadline(&self.engine.env, &client), Arc::new(AtomicBool::new(false)));
        let (progress, mut updates) = mpsc::unbounded_channel();
        let mut call = Call {
            engine: self.engine.clone(),
            shelf: self.shelf.clone(),
            longest_wait: longest_wait(settings.wait, &client, deadline),
            deadline,
            timed_out: timed_out.clone(),
            settings,
            arguments,
            began: Instant::now(),
            cancelled: cancelled.clone(),
            progress: token.is_some().then_some(progress),
        };
        let mut answer = std::pin::pin!(isolated(move || {
            let note = ignored.map(|names| format!("\nIgnored unknown arguments: {names}.")).unwrap_or_default();
            let budget = &mut call.settings.max_reply_bytes;
            *budget = budget.map(|budget| budget.saturating_sub(note.len()));
            Ok(match (tool.handler)(&call)? {
                Reply::Text(text) => Reply::Text(text + &note),
                Reply::Verbatim(text) => Reply::Verbatim(text + &note),
                json @ Reply::Json(_) => json,
            })
        }));
        loop {
            tokio::select! {
                biased;
                Some(update) = updates.recv() => {
                    let Some(token) = token.clone() else { continue };
                    let mut notification = ProgressNotificationParam::new(token, update.done);
                    (notification.total, notification.message) = (update.total, Some(update.message));
                    let _ = context.peer.notify_progress(notification).await;
                }
                reply = &mut answer => return reply,
                () = context.ct.cancelled(), if !cancelled.load(Ordering::Relaxed) => {
                    timed_out.store(lock(&self.timed_out).contains(&context.id), Ordering::Relaxed);
                    cancelled.store(true, Ordering::Release);
                }
            }
        }
    }
}

/// Runs blocking work on a thread of its own. rmcp would leave a call that panics unanswered.
async fn isolated<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (answer, answered) = oneshot::channel();
    start_thread("call", move || drop(answer.send(work())))?;
    answered.await.map_err(|_| anyhow!("par5-mcp met a bug, which its stderr describes. Runs go on: see list_runs."))?
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder().enable_prompts().enable_tools().enable_tool_list_changed().build(),
        )
        .with_server_info(Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")))
        .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let choices = self.choices(&self.engine.settings());
        let listed = tools().filter_map(|tool| tool.describe(&choices)).collect();
        self.offered.send_if_modified(|offered| {
            *offered = Some(choices);
            false
        });
        Ok(ListToolsResult::with_all_items(listed))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let settings = self.engine.settings();
        let budget = settings.max_reply_bytes;
        self.announce_changes(&settings, &context).await;
        let text = |text: String| {
            let fits = budget.is_none_or(|budget| text.len() <= budget);
            vec![ContentBlock::text(if fits { text } else { fit(text, budget) })]
        };
        let result = match self.call(request, settings, &context).await {
            Ok(Reply::Text(reply)) => CallToolResult::success(text(inert(&reply))),
            Ok(Reply::Verbatim(reply)) => CallToolResult::success(text(reply)),
            Ok(Reply::Json(json)) => {
                let mut result = CallToolResult::success(vec![ContentBlock::text(json)]);
                // The transport fills it in.
                result.structured_content = Some(serde_json::Map::new().into());
                result
            }
            Err(error) => CallToolResult::error(text(inert(&format!("Error: {error:#}")))),
        };
        Ok(without_false_flag(result).into())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(prompts::list()))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        prompts::get(&request).map(Into::into)
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut offered = self.offered.subscribe();
        // A change may have come between the acknowledgement and now.
        if self.has_changed.load(Ordering::Relaxed) {
            offered.mark_changed();
        }
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                Ok(()) = offered.changed() => drop(context.sink().notify_tool_list_changed().await),
            }
        }
    }
}

/// The TypeScript server sent `isError` only when it was true.
fn without_false_flag(mut result: CallToolResult) -> CallToolResult {
    result.is_error = result.is_error.filter(|is_error| *is_error);
    result
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn a_panic_in_a_handler_becomes_an_error_reply() {
        let error = super::isolated::<()>(|| panic!("on purpose")).await.unwrap_err();
        assert!(error.to_string().contains("met a bug"));
        assert_eq!(super::isolated(|| Ok(7)).await.unwrap(), 7);
    }
}
