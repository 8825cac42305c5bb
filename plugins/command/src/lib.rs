//! Any CLI, described in `par5.toml` alone. Unless its settings say more, stdout is the answer.

mod reader;

use par5_adapter_sdk::{Access, Adapter, Manifest, ProcessSpec, Request, each, export};

const PROMPT: &str = "{{prompt}}";
const MODEL: &str = "{{model}}";

struct Command;
export!(Command, reader::Output);

impl Adapter for Command {
    fn describe() -> Manifest {
        Manifest { program: None, ..Manifest::new("Any command", "") }
    }

    fn declare() -> Vec<(&'static str, &'static str)> {
        each("reader-setting", &[reader::ANSWER, reader::RATE_LIMIT])
    }

    fn plan(mut request: Request) -> Result<ProcessSpec, String> {
        reader::Output::of(&request)?;
        request.ask_for_schema();
        let uses = |placeholder| request.args.iter().any(|arg| arg.contains(placeholder));
        if request.access != Access::Full {
            return Err("the command adapter cannot limit what a CLI does, so it cannot be a judge either: for work, \
                        use access \"full\", and put the CLI's own limits in its args"
                .into());
        }
        let model = match (&request.model, uses(MODEL)) {
            (Some(_), false) => {
                return Err(format!("the agent's args have no {MODEL}: add it there, or leave out the model"));
            }
            (None, true) => return Err(format!("the agent's args have {MODEL}: give a model")),
            (model, _) => model.as_deref().unwrap_or_default(),
        };
        let in_args = uses(PROMPT);
        // As `--message=TEXT` it is safe, but as a word of its own the CLI would take it for an option.
        let bare = request.args.iter().take_while(|arg| *arg != "--").any(|arg| arg.starts_with(PROMPT));
        let guard = if bare && request.prompt.starts_with('-') { " " } else { "" };
        let prompt = format!("{guard}{}", request.prompt);

        // One pass, so that a prompt which mentions a placeholder keeps it.
        let fill =
            |arg: &String| arg.split(PROMPT).map(|part| part.replace(MODEL, model)).collect::<Vec<_>>().join(&prompt);
        let args: Vec<String> = request.args.iter().map(fill).collect();
        let mut spec = request.into_spec(args);
        if in_args {
            spec.stdin = None;
        }
        Ok(spec)
    }
}
