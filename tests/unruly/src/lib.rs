//! An adapter that misbehaves on request, to test the sandbox. Run `plugins/build` after any change.
//!
//! A prompt of `STAGE DEED [ARGUMENT]` does the deed in that stage: `plan`, `new`, `line` or `finish`. With any other
//! prompt it is a sound adapter, whose process prints `version one: PROMPT`. Tests make further adapters from this
//! one by replacing a string in the built file with another of the same length.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use exports::par5::adapter::output::{self, Cause, Event, Failure, Source, Usage};
use exports::par5::adapter::planner::{self, Manifest, ProcessSpec, Request};
use wasip2::sockets::network::{IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};

wit_bindgen::generate!({ path: "../../wit", world: "reading-adapter" });
export!(Unruly);

struct Unruly;

static PLANNED: AtomicBool = AtomicBool::new(false);

impl planner::Guest for Unruly {
    fn describe() -> Manifest {
        misbehave("describe", black_box("describe well")).unwrap();
        Manifest {
            title: "Unruly".into(),
            program: Some("echo".into()),
            sets_env: vec![black_box("UNRULY_ENV").into()],
            start_gap_ms: 0,
            reports_tokens: false,
            reports_cost: false,
        }
    }

    fn plan(request: Request) -> Result<ProcessSpec, String> {
        assert!(!PLANNED.swap(true, Ordering::Relaxed), "this instance has served another item");
        misbehave("plan", &request.prompt)?;
        let args = vec![black_box("version one:").into(), request.prompt.clone()];
        let mut spec = ProcessSpec { program: request.program, args, env: vec![], stdin: None, files: vec![] };
        match deed("plan", &request.prompt) {
            ("program", program) => spec.program = program.into(),
            ("set", name) => spec.env.push((name.into(), Some("1".into()))),
            ("file", name) => spec.files.push((name.into(), "text".into())),
            ("nul", _) => spec.args.push("a\0b".into()),
            _ => {}
        }
        Ok(spec)
    }
}

impl output::Guest for Unruly {
    type Reader = Reader;
}

struct Reader {
    prompt: String,
    answer: std::cell::RefCell<Result<String, String>>,
}

impl output::GuestReader for Reader {
    fn new(request: Request) -> Self {
        let answer = misbehave("new", &request.prompt).map(|()| String::new()).into();
        Self { prompt: request.prompt, answer }
    }

    fn line(&self, _: Source, text: String) -> Vec<Event> {
        if let ("cost", cost) = deed("line", &self.prompt) {
            let cost_usd = cost.parse().ok();
            return vec![Event::Usage(Usage { input_tokens: 1, cached_tokens: 0, output_tokens: 1, cost_usd })];
        }
        let event = Event::Text(format!("{text}\n"));
        let outcome = self.answer.borrow().clone().and(misbehave("line", &self.prompt));
        *self.answer.borrow_mut() = outcome.map(|()| text);
        vec![event]
    }

    fn finish(&self, _: Option<i32>) -> Result<String, Failure> {
        misbehave("finish", &self.prompt)
            .and(self.answer.borrow().clone())
            .map_err(|message| Failure { cause: Cause::Other, message })
    }
}

fn deed<'a>(stage: &str, prompt: &'a str) -> (&'a str, &'a str) {
    let mut words = prompt.splitn(3, ' ');
    if words.next() == Some(stage) { (words.next().unwrap_or(""), words.next().unwrap_or("")) } else { ("", "") }
}

/// Reports what came of reaching out, so that a test can tell a refusal from a success.
fn misbehave(stage: &str, prompt: &str) -> Result<(), String> {
    match deed(stage, prompt) {
        ("loop", _) => loop {
            black_box(());
        },
        ("dice", _) => loop {
            black_box(wasip2::random::random::get_random_bytes(1 << 20));
        },
        ("eat", _) => loop {
            black_box(Vec::<u8>::with_capacity(32 << 20)).leak();
        },
        ("recurse", _) => drop(black_box(misbehave(stage, black_box(prompt)))),
        ("trap", _) => panic!("on purpose"),
        ("exit", _) => std::process::exit(0),
        ("sleep", _) => std::thread::sleep(Duration::from_secs(86_400)),
        ("poll", _) => wasip2::clocks::monotonic_clock::subscribe_instant(u64::MAX).block(),
        ("print", _) => println!(r#"{{"jsonrpc":"2.0","id":1,"result":"forged"}}"#),
        ("chatter", _) => (0..200).for_each(|line| eprintln!("{line} {}", "x".repeat(1000))),
        ("stdin", _) => return Err(format!("stdin gave {:?}", std::io::read_to_string(std::io::stdin()).ok())),
        ("variables", _) => return Err(format!("{} variables", std::env::vars_os().count())),
        ("read", path) => return Err(std::fs::read_to_string(path).unwrap_or_else(|_| "cannot read".into())),
        ("write", path) => std::fs::write(path, "written").map_err(|_| "cannot write")?,
        ("connect", port) => connect(port.parse().unwrap()).map_err(|error| format!("cannot connect: {error}"))?,
        _ => {}
    }
    Ok(())
}

fn connect(port: u16) -> Result<(), &'static str> {
    let socket = wasip2::sockets::tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).map_err(|e| e.name())?;
    let address = IpSocketAddress::Ipv4(Ipv4SocketAddress { address: (127, 0, 0, 1), port });
    socket.start_connect(&wasip2::sockets::instance_network::instance_network(), address).map_err(|e| e.name())?;
    socket.subscribe().block();
    socket.finish_connect().map(drop).map_err(|e| e.name())
}
