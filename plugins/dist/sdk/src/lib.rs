//! Write a par5-mcp agent adapter in Rust.
//!
//! Implement [`Adapter`] to say how a CLI is started and, if it prints JSON lines, [`Reader`] to say what they mean.
//! Then call `export!(MyCli)` or `export!(MyCli, MyReader)`, and build a `cdylib` for `wasm32-wasip2`.

mod args;
#[doc(hidden)]
pub mod bindings;
mod failure;
mod project;
mod prompt;
mod reader;
mod reset;
mod usage;

pub use args::{Args, Flag};
pub use bindings::reading::exports::par5::adapter::output::{Cause, Failure, Usage};
pub use bindings::reading::exports::par5::adapter::planner::{Access, Manifest, ProcessSpec, Request};
pub use failure::LASTING_SECONDS;
pub use project::{Found, each};
pub use reader::{Ending, Json, Reader, Report, parse_line};
pub use serde_json::{self, Value, json};

/// The declaration of an adapter that honours [`Request::wants_no_tools`].
pub const ACCESS_NONE: (&str, &str) = ("access-none", "true");

/// A system prompt for a model that has no tools, in place of the CLI's own.
pub const SHORT_SYSTEM_PROMPT: &str = "Do what the user asks. You have no tools, and nobody can answer questions.";

/// Turns a request into a process for the host to spawn.
pub trait Adapter {
    fn describe() -> Manifest;

    /// An error refuses the request, before any item starts. Give the cause, then the fix.
    fn plan(request: Request) -> Result<ProcessSpec, String>;

    /// What else the host should know. `wit/adapter.wit` lists the keys.
    fn declare() -> Vec<(&'static str, &'static str)> {
        Vec::new()
    }
}

impl Manifest {
    /// A CLI that needs no variables and no gap between starts, and reports no usage.
    pub fn new(title: &str, program: &str) -> Self {
        Self {
            title: title.into(),
            program: Some(program.into()),
            sets_env: Vec::new(),
            start_gap_ms: 0,
            reports_tokens: false,
            reports_cost: false,
        }
    }
}

impl Request {
    /// A value from the agent's `settings` table.
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// Whether the run has a cap on cost or tokens, which only an output format that reports usage can keep.
    pub fn is_capped(&self) -> bool {
        self.setting("par5.capped") == Some("true")
    }

    /// Whether the access level is `none`, which comes as [`Access::ReadOnly`] to an adapter that declares
    /// [`ACCESS_NONE`]. The model is to be offered no tool, and as little system text as the CLI allows.
    pub fn wants_no_tools(&self) -> bool {
        self.setting("par5.no_tools") == Some("true")
    }

    /// Where the host will write the spec's file of that name.
    pub fn scratch_path(&self, name: &str) -> String {
        format!("{}/{name}", self.scratch_dir)
    }

    /// The requested program with these arguments and the prompt on stdin, where it has no limit on its length and
    /// cannot be taken for an option.
    pub fn into_spec(self, args: impl Into<Vec<String>>) -> ProcessSpec {
        ProcessSpec {
            program: self.program,
            args: args.into(),
            env: Vec::new(),
            stdin: Some(self.prompt),
            files: Vec::new(),
        }
    }
}

/// Makes the crate a component: `export!(MyCli)`, or `export!(MyCli, MyReader)`.
#[macro_export]
macro_rules! export {
    ($adapter:ty) => {
        $crate::export!(@component $adapter, (), {
            use $crate::bindings::reading::exports::par5::adapter::planner;
            planner::__export_par5_adapter_planner_1_0_0_cabi!(Par5Component with_types_in planner);
            #[used]
            static WORLD: fn() = $crate::bindings::plain::__link_custom_section_describing_imports;
        });
    };
    ($adapter:ty, $reader:ty) => {
        $crate::export!(@component $adapter, $reader, {
            $crate::bindings::reading::export!(Par5Component with_types_in $crate::bindings::reading);
        });
    };
    (@component $adapter:ty, $reader:ty, { $($exports:tt)* }) => {
        type Par5Component = $crate::bindings::Component<$adapter, $reader>;

        #[cfg(target_family = "wasm")]
        const _: () = {
            $crate::bindings::declaring::export!(Par5Component with_types_in $crate::bindings::declaring);
            $($exports)*
        };

        // A native linker rejects the exports' names, so `cargo test` and editors get a mere use of the types.
        #[cfg(not(target_family = "wasm"))]
        const _: fn() = || {
            <Par5Component as $crate::bindings::reading::exports::par5::adapter::planner::Guest>::describe();
        };
    };
}

#[cfg(test)]
impl Request {
    fn sample(prompt: &str, settings: &[(&str, &str)]) -> Self {
        Self {
            program: "cli".into(),
            prompt: prompt.into(),
            model: None,
            args: Vec::new(),
            access: Access::Full,
            output_schema: None,
            conversation: None,
            budget_usd: None,
            scratch_dir: "/scratch".into(),
            settings: settings.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
        }
    }
}
