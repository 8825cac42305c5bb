//! A par5-mcp adapter for the `llm` command (the `llm` package on PyPI). Build it with
//!
//! ```sh
//! cargo build -p llm-adapter --profile adapter --target wasm32-wasip2
//! ```
//!
//! To start from it outside this repository, copy it over the `src/lib.rs` that `par5-mcp adapter new` writes.

use par5_adapter_sdk::{
    Access, Adapter, Args, Cause, Ending, Failure, Flag, Manifest, ProcessSpec, Reader, Report, Request, Usage, Value,
    export,
};

const MODEL: Flag = Flag::Value(&["--model", "-m"]);

struct Llm;
export!(Llm, Output);

impl Adapter for Llm {
    fn describe() -> Manifest {
        Manifest { reports_tokens: true, ..Manifest::new("LLM", "llm") }
    }

    fn plan(mut request: Request) -> Result<ProcessSpec, String> {
        // llm changes no file by itself, but a tool or template among the user's arguments could.
        if !request.args.is_empty() && request.access != Access::Full {
            return Err("llm cannot limit what its arguments allow; remove them, or use access full".into());
        }
        let mut args = Args::new(&request.args);
        // Instances that start together would collide in setting up llm's log database.
        args.add(&["prompt", "--usage", "--no-log", "--database", ":memory:"]);
        if let Some(model) = &request.model {
            args.force(MODEL, &[model]);
        }
        // Through the prompt, because `--schema` fails with a model that lacks it.
        request.ask_for_schema();
        Ok(request.into_spec(args))
    }
}

struct Output;

impl Reader for Output {
    fn new(_: &Request) -> Self {
        Self
    }

    /// llm prints no events, so all of stdout is the answer, even where that is JSON.
    fn event(&mut self, _: &Value, _: &mut Report) -> bool {
        false
    }

    fn stderr(&mut self, line: &str, report: &mut Report) {
        if let Some(usage) = usage_in(line) {
            report.usage(usage);
        }
    }

    fn finish(&mut self, ending: Ending) -> Result<String, Failure> {
        ending.verdict.map_err(|failure| {
            let error = failure.message.trim_start_matches("Error: ");
            if error.starts_with("No key found") {
                return Failure { cause: Cause::Auth, message: error.into() };
            }
            let status = error.strip_prefix("Error code: ").and_then(|rest| rest.get(..3)?.parse().ok());
            Failure::classify(status, error)
        })
    }
}

/// From "Token usage: 1,200 input, 35 output".
fn usage_in(line: &str) -> Option<Usage> {
    let (input, rest) = line.strip_prefix("Token usage: ")?.split_once(" input, ")?;
    let (output, _) = rest.split_once(" output")?;
    let count = |text: &str| text.replace(',', "").parse().ok();
    Some(Usage { input_tokens: count(input)?, cached_tokens: 0, output_tokens: count(output)?, cost_usd: None })
}
