//! A script that stands in for `claude`, with shell functions that print its events.

use super::Sandbox;

const PRELUDE: &str = r#"
item=$(cat)
begin() { echo '{"type":"system","subtype":"init","session_id":"talk'$PAR5_INDEX'"}'; }
result() { printf '{"type":"result","subtype":"success","session_id":"talk%s",%s}\n' $PAR5_INDEX "$1"; }
# answer TEXT [COST] [MORE FIELDS]: 100 input tokens, 20 of them cached, and 10 output tokens.
answer() { result '"is_error":false,"result":"'"$1"'","total_cost_usd":'${2:-${total:-0.25}}"$3"',"usage":{"input_tokens":80,"cache_read_input_tokens":20,"output_tokens":10}'; }
refuse() { result '"is_error":true,"api_error_status":'$1',"result":"API Error: '$1'"'; }
retrying() { echo '{"type":"system","subtype":"api_retry","session_id":"talk","error":"trouble","error_status":'$1',"retry_delay_ms":'$2'}'; }
"#;

/// One start of an agent of `fake_crew`.
#[derive(Debug)]
pub struct Turn {
    pub agent: String,
    pub index: usize,
    pub args: String,
    pub prompt: String,
}

impl Sandbox {
    /// `body` finds the prompt in `$item`. The first line of each prompt is added to the file `started`.
    pub fn fake_claude(self, body: &str) -> Self {
        self.script("claude", &format!("{PRELUDE}\necho \"$item\" | head -n 1 >> started\n{body}"))
    }

    /// The agents `cheap`, `dear` and `critic`, whose `body` finds its own name in `$me`. `settings` follow their table's
    /// name, as in `cheap.max_cost_usd = 1`. They write nothing in their folder by themselves.
    pub fn fake_crew(self, body: &str, settings: &str) -> Self {
        let log = r#"me=${0##*/}; printf '%s\037%s\037%s\037%s\036' $me $PAR5_INDEX "$*" "$item" >>$HOME/turns; begin
            case $* in *--resume*) total=0.5;; esac"#;
        let verdict = r#"verdict() { answer '{\"pass\":'$1',\"reason\":\"'"$2"'\"}' 0.05; }"#;
        let names = ["cheap", "dear", "critic"];
        let tables = names.map(|name| format!("{name}.adapter = 'claude'\n{name}.program = '{name}'\n")).concat();
        let configured = self.config(format!("[agents]\n{tables}{settings}"));
        names.iter().fold(configured, |it, name| it.script(name, &format!("{PRELUDE}\n{log}\n{verdict}\n{body}")))
    }

    /// Those since the last time that this was asked.
    pub fn take_turns(&self) -> Vec<Turn> {
        let log = self.read("../home/turns");
        self.write("../home/turns", "");
        let turn = |text: &str| {
            let [agent, index, args, prompt] =
                text.split('\x1f').map(String::from).collect::<Vec<_>>().try_into().unwrap();
            Turn { agent, index: index.parse().unwrap(), args, prompt }
        };
        log.split_terminator('\x1e').map(turn).collect()
    }

    pub fn starts(&self) -> usize {
        self.read("started").lines().count()
    }
}
