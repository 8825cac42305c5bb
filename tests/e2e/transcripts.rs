//! The built-in readers, against what the real CLIs printed (`tests/transcripts`) and what a newer one may print.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Run, Sandbox, Server, Value, assert_has, json, until};
use Expected::{Answer, Auth, Collision, Denied, Failed, RateLimit};

#[derive(Clone, Copy)]
enum Expected {
    /// The answer, and how many of the mock's replies were counted.
    Answer(&'static str, u64),
    /// The answer is "done", and the reply names this action.
    Denied(&'static str),
    Failed(&'static str),
    Auth,
    RateLimit,
    Collision,
}

const CLAUDE: &[(&str, Expected)] = &[
    ("401", Auth),
    ("401-json", Auth),
    ("429", RateLimit),
    ("429-then-success", Answer("pong", 1)),
    ("529", RateLimit),
    ("max-budget-json", Failed("maximum budget")),
    ("max-turns-json", Failed("maximum number of turns")),
    ("no-credentials-json", Auth),
    ("permission-denied-json", Denied("Write /work-dir/a.txt")),
    ("root-refused", Failed("root/sudo privileges for security reasons: use access \"edit\"")),
    ("schema-json", Answer("{\"answer\":42}", 1)),
    ("sigint-json", Failed("interrupted")),
    ("success", Answer("pong", 1)),
    ("success-json", Answer("pong", 1)),
    ("tool-call", Answer("done", 2)),
];
const GEMINI: &[(&str, Expected)] = &[
    ("401", Auth),
    ("401-json", Auth),
    ("429", RateLimit),
    ("429-then-success", Answer("pong", 2)),
    ("500", Failed("mock error 500")),
    ("loop-detected", Failed("Loop detected")),
    ("no-credentials-json", Auth),
    ("success", Answer("pong", 2)),
    ("success-json", Answer("pong", 0)),
    ("tool-call", Answer("done", 3)),
    ("untrusted-folder", Failed("not running in a trusted directory")),
];
const CODEX: &[(&str, Expected)] = &[
    ("401", Auth),
    ("429", RateLimit),
    ("429-then-success", Answer("pong", 1)),
    ("500", RateLimit),
    ("no-credentials", Auth),
    ("not-a-git-repo", Failed("Not inside a trusted directory")),
    ("read-only-denied", Denied("apply_patch /work-dir/a.txt")),
    ("schema", Answer("{\"answer\": 42}", 1)),
    ("success", Answer("pong", 1)),
    ("tool-call", Answer("done", 2)),
    ("unknown-model-warning", Answer("done", 2)),
];
const OPENCODE: &[(&str, Expected)] = &[
    ("401", Auth),
    ("429", RateLimit),
    ("500", Failed("mock error 500")),
    ("epipe-after-answer", Answer("done", 2)),
    ("first-run-collision", Collision),
    ("permission-denied", Failed("write was denied")),
    ("success", Answer("pong", 1)),
    ("tool-call", Answer("done", 2)),
    ("unknown-model", Failed("unknown model")),
    ("v2-401", Auth),
    ("v2-403", Failed("mock error 403")),
    ("v2-background", Failed("background work was still running")),
];
const PI: &[(&str, Expected)] = &[
    ("401", Auth),
    ("429", RateLimit),
    ("429-then-success", Answer("pong", 1)),
    ("500", Failed("mock error 500")),
    ("no-credentials", Auth),
    ("success", Answer("pong", 1)),
    ("tool-call", Answer("done", 2)),
    ("unknown-model", Failed("not found")),
];
/// Its usage is in a file, which a replay leaves empty.
const COPILOT: &[(&str, Expected)] =
    &[("401", Auth), ("429-then-success", Answer("pong", 0)), ("no-credentials", Auth), ("success", Answer("pong", 0))];
const AGENTS: [(&str, &[(&str, Expected)]); 6] = [
    ("claude", CLAUDE),
    ("gemini", GEMINI),
    ("codex", CODEX),
    ("opencode", OPENCODE),
    ("pi", PI),
    ("copilot", COPILOT),
];
/// How many replies are counted in each one's `success`.
const REPLIES: [u64; 6] = [1, 2, 1, 1, 1, 0];

#[derive(Clone)]
struct Transcript {
    agent: &'static str,
    stdout: String,
    stderr: String,
    /// The fake CLI's last command.
    ending: String,
}

struct Replayed {
    stdout: String,
    cost: Option<f64>,
}

fn folder(agent: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/transcripts").join(agent)
}

impl Transcript {
    fn captured(agent: &'static str, case: &str) -> Self {
        let read = |part| fs::read_to_string(folder(agent).join(format!("{case}.{part}"))).unwrap();
        Self { agent, stdout: read("stdout"), stderr: read("stderr"), ending: format!("exit {}", read("exit")) }
    }

    fn printing(agent: &'static str, stdout: &str, ending: &str) -> Self {
        Self { agent, stdout: stdout.into(), stderr: String::new(), ending: ending.into() }
    }

    /// A server whose CLI replays this when it first starts, and a success from then on.
    fn server(&self) -> Server {
        let success = folder(self.agent).join("success.stdout");
        let script = "echo >> starts; [ -e out ] || exec cat success; cat err >&2; cat out; rm out";
        let sandbox = Sandbox::new().script(self.agent, &format!("{script}\n{}", self.ending));
        sandbox.write("success", fs::read(success).unwrap());
        sandbox.write("out", &self.stdout);
        sandbox.write("err", &self.stderr);
        sandbox.server()
    }

    #[track_caller]
    fn expect(&self, expected: Expected) -> Replayed {
        let mut server = self.server();
        let id = server.agent(self.agent, "{{item}}", ["one"], json!({"wait_seconds": 0})).id().to_owned();
        // A limit with no stated end is waited out for longer than a test should take.
        let is_paused = |run: &Run| run["retry_at"].is_string() && run.count("pending") == 1;
        until("the run ends or pauses", || {
            let run = server.get(&id);
            !run.is_active() || matches!(expected, RateLimit) && is_paused(&run)
        });
        let run = server.get(&id);
        let (item, starts) = (run.item(1), server.sandbox.read("starts").lines().count());
        let output = item["output"].as_str().unwrap_or_default().trim_end();
        let as_expected = match expected {
            Answer(answer, replies) => {
                let tokens = ["input", "cached", "output"].map(|kind| item["usage"][format!("{kind}_tokens")].as_u64());
                let counted = tokens == [100, 20, 10].map(|each| Some(each * replies).filter(|_| replies > 0));
                item["status"] == "ok" && output == answer && counted && starts == 1
            }
            Denied(action) => item["status"] == "ok" && output == "done" && server.summary(&run).contains(action),
            Failed(reason) => item["status"] == "failed" && item["error"].as_str().unwrap().contains(reason),
            Auth => run["stop_reason"] == "auth" && item["status"] == "pending",
            RateLimit => is_paused(&run) || run["stop_reason"] == "rate_limit" || starts == 2,
            Collision => item["status"] == "ok" && starts == 2,
        };
        assert!(as_expected, "{:#}\nafter {starts} starts of {} with:\n{}", run.0, self.agent, self.stdout);
        let stdout = item["stdout_path"].as_str().and_then(|path| fs::read_to_string(path).ok());
        Replayed { stdout: stdout.unwrap_or_default(), cost: run["usage"]["cost_usd"].as_f64() }
    }

    /// With kinds of event and fields that no CLI has today, and a stray line of text.
    fn as_a_newer_cli_might(&self) -> Self {
        let mut stdout = String::from("A new version is available\n");
        for line in self.stdout.lines() {
            let mut event: Value = serde_json::from_str(line).unwrap();
            add_fields(&mut event);
            stdout += &format!("{event}\r\n{}\n", json!({"type": "novelty", "message": "rate limit", "usage": [1]}));
        }
        Self { stdout, ..self.clone() }
    }
}

fn add_fields(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.values_mut().for_each(add_fields);
        fields.insert("novelty".into(), json!({"type": "error", "text": null}));
    }
}

fn replay_all(agent: &'static str, cases: &[(&str, Expected)]) {
    let files = fs::read_dir(folder(agent)).unwrap().count();
    assert_eq!(files, 3 * cases.len(), "every transcript of {agent} needs a row in its table");
    for &(case, expected) in cases {
        Transcript::captured(agent, case).expect(expected);
    }
}

#[test]
fn every_claude_transcript_is_understood() {
    replay_all("claude", CLAUDE);
}

#[test]
fn every_gemini_transcript_is_understood() {
    replay_all("gemini", GEMINI);
}

#[test]
fn every_codex_transcript_is_understood() {
    replay_all("codex", CODEX);
}

#[test]
fn every_opencode_transcript_is_understood() {
    replay_all("opencode", OPENCODE);
}

#[test]
fn every_pi_transcript_is_understood() {
    replay_all("pi", PI);
}

#[test]
fn every_copilot_transcript_is_understood() {
    replay_all("copilot", COPILOT);
}

#[test]
fn what_a_newer_cli_adds_changes_nothing() {
    for (agent, cases) in AGENTS {
        for &(case, expected) in cases.iter().filter(|(case, _)| ["tool-call", "401", "500", "529"].contains(case)) {
            let replayed = Transcript::captured(agent, case).as_a_newer_cli_might().expect(expected);
            if case == "tool-call" {
                assert_eq!(replayed.stdout, "A new version is available\ndone\n");
            }
        }
    }
}

#[test]
fn exit_0_is_not_success() {
    for (agent, _) in AGENTS {
        let start = Transcript::captured(agent, "success").stdout.lines().next().unwrap().to_owned();
        Transcript::printing(agent, &start, "exit 0").expect(Failed("in the middle of its turn"));
        Transcript::printing(agent, "", "exit 0").expect(Failed("printed no answer"));
        let (case, expected) = if agent == "gemini" { ("500", Failed("mock error")) } else { ("401", Auth) };
        Transcript { ending: "exit 0".into(), ..Transcript::captured(agent, case) }.expect(expected);
    }
}

#[test]
fn plain_text_passes_through_and_the_exit_code_decides() {
    let text = "Some words\n{\"type\": \"cat\"}\n[1, 2]";
    for (agent, _) in AGENTS {
        assert_eq!(Transcript::printing(agent, text, "exit 0").expect(Answer(text, 0)).stdout, format!("{text}\n"));
        Transcript::printing(agent, text, "echo 'error: no such flag' >&2; echo 'Usage: x' >&2; exit 2")
            .expect(Failed("no such flag"));
    }
}

#[test]
fn an_answer_that_mentions_a_rate_limit_or_has_half_a_character_is_an_answer() {
    for ((agent, _), replies) in AGENTS.into_iter().zip(REPLIES) {
        let success = Transcript::captured(agent, "success");
        let saying = |words| Transcript { stdout: success.stdout.replace("pong", words), ..success.clone() };
        saying("429: rate limit, 401 Unauthorized").expect(Answer("429: rate limit, 401 Unauthorized", replies));
        saying("cut \\ud83d").expect(Answer("cut \\ud83d", replies));
    }
}

#[test]
fn a_cli_that_answers_and_stays_is_ended_and_ok() {
    for ((agent, _), replies) in AGENTS.into_iter().zip(REPLIES) {
        Transcript { ending: "exec sleep 600".into(), ..Transcript::captured(agent, "success") }
            .expect(Answer("pong", replies));
    }
}

#[test]
fn an_opencode_step_with_an_odd_ending_is_an_answer_only_if_it_is_whole() {
    let success = Transcript::captured("opencode", "success");
    let ending = |reason, output| {
        let stdout = success.stdout.replace("\"stop\"", reason).replace("\"output\":10", output);
        Transcript { stdout, ..success.clone() }
    };
    ending("\"other\"", "\"output\":10").expect(Answer("pong", 1));
    ending("\"other\"", "\"output\":0").expect(Failed("stopped early"));
    ending("\"length\"", "\"output\":10").expect(Failed("length"));
}

#[test]
fn a_cost_of_zero_is_unknown() {
    for (agent, cost) in [("claude", "0.000524"), ("opencode", "0.00039")] {
        let priced = Transcript::captured(agent, "success");
        assert_eq!(priced.expect(Answer("pong", 1)).cost, cost.parse().ok());
        let unpriced = Transcript { stdout: priced.stdout.replace(cost, "0"), ..priced };
        assert_eq!(unpriced.expect(Answer("pong", 1)).cost, None);
    }
}

#[test]
fn a_limit_that_lasts_for_hours_stops_the_run() {
    let claude = [
        json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 4_000_000_000_u32}}),
        json!({"type": "result", "is_error": true, "result": "You've hit your limit"}),
    ];
    let codex = json!({"type": "turn.failed", "error": {"message": "You've hit your usage limit. Try again in 4 days 3 hours."}});
    let gemini =
        json!({"type": "result", "status": "error", "error": {"message": "Your quota will reset after 2h5m3s."}});
    let opencode =
        Transcript::captured("opencode", "429").stdout.replace("\"retry-after\":\"2\"", "\"retry-after\":\"7200\"");
    for (agent, stdout) in [
        ("claude", format!("{}\n{}", claude[0], claude[1])),
        ("codex", codex.to_string()),
        ("gemini", gemini.to_string()),
        ("opencode", opencode),
    ] {
        let run = Transcript::printing(agent, &stdout, "exit 1").server().agent(agent, "{{item}}", ["one"], json!({}));
        assert_eq!((&run["stop_reason"], run.count("pending")), (&json!("rate_limit"), 1), "{agent}");
    }
}

#[test]
fn work_that_goes_on_after_an_apparent_end_is_not_cut_short() {
    let summary = Transcript::captured("opencode", "success").stdout.replace("pong", "A summary")
        + r#"{"type":"text","part":{"synthetic":true,"text":"Continue if you have next steps"}}"#;
    let waiting = Transcript::captured("claude", "success").stdout.replace("pong", "Waiting");
    for (agent, first) in [("opencode", summary), ("claude", waiting.replace("\"spawned\":0", "\"spawned\":1"))] {
        // Longer than a CLI that has answered is given to exit.
        let mut server = Transcript::printing(agent, &first, "echo; sleep 3; cat success").server();
        let run = server.agent(agent, "{{item}}", ["one"], json!({}));
        run.assert_all_ok();
        assert_has(&run.column("output")[0], "pong");
    }
}

#[test]
fn claudes_last_result_counts_when_it_has_work_in_the_background() {
    let tasks = |tasks: Value| json!({"type": "system", "subtype": "background_tasks_changed", "tasks": tasks});
    let (open, none) = (tasks(json!([{"task_id": "b1"}])), tasks(json!([])));
    let first = Transcript::captured("claude", "success").stdout.replace("pong", "I started the build");
    let (init, rest) = first.split_once('\n').unwrap();
    // The work may also end just before the first result.
    for (before, after) in [(format!("{open}"), format!("{none}")), (format!("{open}\n{none}"), String::new())] {
        let stdout = format!("{init}\n{before}\n{rest}");
        let mut server =
            Transcript::printing("claude", &stdout, &format!("sleep 3; echo '{after}'; cat success")).server();
        let run = server.agent("claude", "{{item}}", ["one"], json!({}));
        run.assert_all_ok();
        assert!(run.column("output")[0].trim_end().ends_with("pong"), "{:#}", run.0);
    }
    Transcript::printing("claude", &format!("{open}\n{first}"), "exit 0").expect(Failed("background work"));
    Transcript::printing("claude", &format!("{open}\n{none}\n{first}{init}"), "exit 1").expect(Failed("no answer"));
}

#[test]
fn a_success_in_which_no_model_answered_is_a_failure() {
    let router = json!({"input_tokens": 100, "output_tokens": 10});
    for (agent, result, reason) in [
        ("gemini", json!({"type": "result", "status": "success", "stats": {}}), "too long"),
        ("gemini", json!({"type": "result", "status": "success", "stats": router}), "too long"),
        ("codex", json!({"type": "turn.completed", "usage": {}}), "no answer"),
        ("claude", json!({"type": "result", "is_error": false, "result": ""}), "no answer"),
        (
            "claude",
            json!({"type": "result", "is_error": false, "result": "Blocked by a hook", "num_turns": 0, "total_cost_usd": 0}),
            "reached no model: Blocked",
        ),
    ] {
        Transcript::printing(agent, &result.to_string(), "exit 0").expect(Failed(reason));
    }
}

fn claude_error(kind: &str, status: u16, words: &str) -> String {
    let message = json!({"type": "assistant", "message": {}, "is_api_error_message": true, "error": kind});
    format!("{message}\n{}", json!({"type": "result", "is_error": true, "api_error_status": status, "result": words}))
}

fn codex_error(words: &str) -> String {
    json!({"type": "turn.failed", "error": {"message": words}}).to_string()
}

fn opencode_error(status: u16, words: &str) -> String {
    json!({"type": "error", "error": {"name": "APIError", "data": {"statusCode": status, "message": words}}})
        .to_string()
}

#[test]
fn a_status_or_a_typed_field_outranks_the_words() {
    let flagged = "Flagged by moderation: 'my api key hit a rate limit'";
    for (agent, stdout, expected) in [
        ("claude", claude_error("billing_error", 400, "Words that nobody has seen"), Auth),
        ("claude", claude_error("rate_limit", 400, "Words that nobody has seen"), RateLimit),
        ("claude", claude_error("authentication_failed", 403, flagged), Failed("moderation")),
        ("claude", claude_error("invalid_request", 400, "No field is named quota"), Failed("quota")),
        ("codex", codex_error("unexpected status 402 Payment Required"), Auth),
        ("codex", codex_error("Selected model is at capacity. Please try a different model."), RateLimit),
        ("opencode", opencode_error(403, flagged), Failed("moderation")),
        ("opencode", opencode_error(503, "Later"), RateLimit),
        ("opencode", opencode_error(529, "Later"), RateLimit),
    ] {
        Transcript::printing(agent, &stdout, "exit 1").expect(expected);
    }
}

/// From these two facts the host tells a fault of the account or the set-up.
#[test]
fn a_failure_of_an_unknown_kind_has_no_tokens_and_the_same_words_each_time() {
    let (credits, model) = ("Your workspace is out of credits.", "unexpected status 404 Not Found: no such model");
    for (agent, stdout, words) in [
        ("codex", codex_error(credits), credits),
        ("codex", codex_error(&format!("{model}, cf-ray: 9a1, request id: req_7")), model),
        ("claude", claude_error("unknown", 400, "You're out of extra usage"), "You're out of extra usage"),
    ] {
        let run = Transcript::printing(agent, &stdout, "exit 1").server().agent(agent, "{{item}}", ["one"], json!({}));
        assert!(run.item(1)["error"].as_str().unwrap().ends_with(words), "{:#}", run.0);
        assert_eq!(run["usage"]["input_tokens"].as_u64().unwrap_or(0), 0);
    }
}

#[test]
fn a_limit_ends_at_the_time_that_the_cli_prints_on_the_users_clock() {
    // Half a year ahead, each of these has most likely changed its clocks.
    for (rule, hours) in [("EST5EDT,M3.2.0,M11.1.0", 3), ("IST-5:30", 20), ("CET-1CEST,M3.5.0,M10.5.0/3", 140 * 24)] {
        let ends = jiff::Timestamp::from_second((jiff::Timestamp::now().as_second() / 60 + hours * 60) * 60).unwrap();
        let local = ends.to_zoned_datetime(jiff::tz::TimeZone::posix(rule).unwrap());
        let printed = |format| local.strftime(format).to_string();
        let mut cases = vec![
            ("codex", codex_error(&printed("You’ve hit your usage limit. Try again at %b %-dth, %Y %-I:%M %p."))),
            (
                "claude",
                claude_error("rate_limit", 429, &printed("You've hit your limit · resets %b %-d at %-I:%M%P (Here)")),
            ),
        ];
        if hours < 24 {
            cases.push((
                "codex",
                codex_error(&printed("You’ve hit your usage limit. Upgrade, or try again at %-I:%M %p.")),
            ));
        }
        for (agent, stdout) in cases {
            let sandbox = Sandbox::new().env("TZ", rule).script(agent, "cat out; exit 1");
            sandbox.write("out", &stdout);
            let run = sandbox.server().agent(agent, "{{item}}", ["one"], json!({}));
            let retry_at: jiff::Timestamp = run["retry_at"].as_str().unwrap().parse().unwrap();
            let late = retry_at.as_second() - ends.as_second();
            // An hour that the clocks go through twice may be either.
            let is_twice = local.time_zone().to_ambiguous_timestamp(local.datetime()).is_ambiguous();
            assert!(late.abs() < 30 || is_twice, "{late} s late for {stdout} in {rule}");
        }
    }
}

#[test]
fn a_daily_quota_is_a_lasting_limit() {
    let gemini = |kind, words| json!({"type": "result", "status": "error", "error": {"type": kind, "message": words}});
    for (agent, stdout) in [
        ("gemini", gemini("Error", "[API Error: You have exhausted your daily quota on this model.]").to_string()),
        ("gemini", gemini("TerminalQuotaError", "Words that nobody has seen").to_string()),
        ("opencode", opencode_error(429, "Limit of 50 requests per day reached")),
    ] {
        let run = Transcript::printing(agent, &stdout, "exit 1").server().agent(agent, "{{item}}", ["one"], json!({}));
        assert_eq!((&run["stop_reason"], run.count("pending")), (&json!("rate_limit"), 1), "{stdout}");
    }
}

#[test]
fn opencode_is_stopped_when_a_wrapper_has_dropped_the_settings_that_limit_it() {
    let stderr = "! agent \"par5-1f\" not found. Falling back to default agent\n".into();
    Transcript { stderr, ..Transcript::printing("opencode", "", "exec sleep 600") }.expect(Auth);
}

#[test]
fn a_follow_up_is_told_the_task_if_the_cli_saves_no_conversation() {
    for (agent, flag) in [("claude", "--no-session-persistence"), ("codex", "--ephemeral"), ("pi", "--no-session")] {
        let sandbox = Sandbox::new().env("PAR5_AGENT_ARGS", flag).script(agent, "cat >sent; cat success");
        sandbox.write("success", Transcript::captured(agent, "success").stdout);
        let mut server = sandbox.server();
        let run = server.agent(agent, "Review {{item}}", ["one"], json!({}));
        let run = server.run("redo_items", json!({"run_id": run.id(), "follow_up": "Shorter"}));
        assert_has(&server.sandbox.read("sent"), "Review one");
        assert_eq!(run["usage"]["input_tokens"], 200, "{agent}");
    }
}
