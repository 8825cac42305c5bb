//! A running server, and a plain JSON-RPC client for it.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};

use super::{PATIENCE, Run, Sandbox, Value, json, merged, until};

pub struct Server {
    pub sandbox: Sandbox,
    /// Notifications, and replies that nobody has asked for yet.
    pub unread: Vec<Value>,
    child: Child,
    messages: Receiver<Value>,
    last_id: u64,
}

impl Server {
    pub fn start() -> Self {
        Sandbox::new().server()
    }

    /// In a process group of its own, with no handshake yet.
    pub fn spawn(sandbox: &Sandbox, mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0).spawn().unwrap();
        let (stdout, (sender, messages)) = (BufReader::new(child.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            for line in stdout.lines().map_while(Result::ok) {
                let _ = sender.send(serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}")));
            }
        });
        Self { sandbox: sandbox.clone(), unread: Vec::new(), child, messages, last_id: 0 }
    }

    pub fn initialize(mut self, client: &str) -> Self {
        let info = json!({"name": client, "version": "1"});
        self.request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info}));
        self.notify("notifications/initialized", json!({}));
        self
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn write(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(&format!(
            "{}\n",
            merged(json!({"jsonrpc": "2.0", "method": method}), Value::from_iter([("params", params)]))
        ));
    }

    /// Sends a request without waiting, and gives its id.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let head = json!({"jsonrpc": "2.0", "id": self.last_id, "method": method});
        self.write(&format!("{}\n", merged(head, Value::from_iter([("params", params)]))));
        self.last_id
    }

    pub fn send_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", Value::from_iter([("name", tool.into()), ("arguments", arguments)]))
    }

    /// The first message that fits, leaving the others unread.
    #[track_caller]
    pub fn receive_where(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(position) = self.unread.iter().position(&fits) {
                return self.unread.remove(position);
            }
            self.unread.push(self.messages.recv_timeout(PATIENCE).expect("the server did not answer"));
        }
    }

    /// A request's result.
    #[track_caller]
    pub fn receive(&mut self, id: u64) -> Value {
        let mut reply = self.receive_where(|message| message["id"] == id);
        assert!(reply["error"].is_null(), "{reply}");
        reply["result"].take()
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.receive(id)
    }

    pub fn tools(&mut self) -> Vec<Value> {
        self.request("tools/list", json!({}))["tools"].as_array().unwrap().clone()
    }

    /// The whole result.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.send_call(tool, arguments);
        self.receive(id)
    }

    /// The text of a call that must succeed.
    #[track_caller]
    pub fn text(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert!(result["isError"].is_null(), "{tool}: {result}");
        result["content"][0]["text"].as_str().unwrap().to_owned()
    }

    /// The text of a call that must be refused.
    #[track_caller]
    pub fn error(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        let text = result["content"][0]["text"].as_str().unwrap();
        assert!(result["isError"] == true && text.starts_with("Error: "), "{tool}: {result}");
        text.to_owned()
    }

    /// A call with `format: "json"`.
    #[track_caller]
    pub fn json(&mut self, tool: &str, arguments: Value) -> Value {
        serde_json::from_str(&self.text(tool, merged(arguments, json!({"format": "json"})))).unwrap()
    }

    /// A list's id, from any of the tools that make one.
    #[track_caller]
    pub fn list_from(&mut self, tool: &str, arguments: Value) -> String {
        let reply = self.text(tool, arguments);
        reply.split_once("ID is \"").and_then(|(_, rest)| rest.split('"').next()).expect(&reply).to_owned()
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        let items: Vec<_> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
        self.list_from("create_list", json!({"items": items}))
    }

    /// A call that answers with a run. Unless it has `wait_seconds`, this waits for the run's end however long it takes.
    #[track_caller]
    pub fn run(&mut self, tool: &str, arguments: Value) -> Run {
        let waits = arguments["wait_seconds"].is_null();
        let run = Run(self.json(tool, arguments));
        if waits && run.is_active() { self.finish(run.id()) } else { run }
    }

    #[track_caller]
    pub fn finish(&mut self, id: &str) -> Run {
        until("the run ends", || !Run(self.json("get_run", json!({"run_id": id, "wait_seconds": 5}))).is_active());
        self.get(id)
    }

    #[track_caller]
    pub fn get(&mut self, id: &str) -> Run {
        Run(self.json("get_run", json!({"run_id": id})))
    }

    /// The text reply for a run as it stands.
    #[track_caller]
    pub fn summary(&mut self, run: &Run) -> String {
        self.text("get_run", json!({"run_id": run.id()}))
    }

    #[track_caller]
    pub fn resume(&mut self, run: &Run, options: Value) -> Run {
        self.run("resume_run", merged(json!({"run_id": run.id()}), options))
    }

    #[track_caller]
    pub fn shell(&mut self, command: &str, items: impl IntoIterator<Item = impl AsRef<str>>) -> Run {
        self.shell_with(command, items, json!({}))
    }

    #[track_caller]
    pub fn shell_with(
        &mut self,
        command: &str,
        items: impl IntoIterator<Item = impl AsRef<str>>,
        options: Value,
    ) -> Run {
        let list = self.list(items);
        self.run("run_shell_across_list", merged(json!({"list_id": list, "command": command}), options))
    }

    #[track_caller]
    pub fn agent(
        &mut self,
        agent: &str,
        prompt: &str,
        items: impl IntoIterator<Item = impl AsRef<str>>,
        options: Value,
    ) -> Run {
        let list = self.list(items);
        self.run("run_agent_across_list", merged(json!({"list_id": list, "agent": agent, "prompt": prompt}), options))
    }

    /// An owner that has just let go of its run may not have exited yet.
    #[track_caller]
    pub fn assert_no_strays(&self) {
        let (ours, all) = (self.sandbox.named(&["par5-mcp", "par5-owner"]), self.sandbox.processes());
        assert!(all.iter().all(|id| ours.contains(id)), "{all:?} has more than {ours:?}");
        until("the owner exits", || self.sandbox.processes() == [self.pid()]);
    }

    pub fn close_stdin(&mut self) {
        drop(self.child.stdin.take());
    }

    /// SIGKILL, to the server alone or to its whole process group.
    pub fn kill(&mut self, group: bool) {
        let pid = rustix::process::Pid::from_child(&self.child);
        let kill = if group { rustix::process::kill_process_group } else { rustix::process::kill_process };
        kill(pid, super::Signal::KILL).unwrap();
        self.exit_status();
    }

    #[track_caller]
    pub fn exit_status(&mut self) -> ExitStatus {
        until("the server exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.close_stdin();
        let _ = self.child.wait();
    }
}
