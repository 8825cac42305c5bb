//! A script that stands in for `claude`, with shell functions that print its events.

use super::Sandbox;

const PRELUDE: &str = r#"
item=$(cat); echo "$item" | head -n 1 >> started
begin() { echo '{"type":"system","subtype":"init","session_id":"talk'$PAR5_INDEX'"}'; }
result() { printf '{"type":"result","subtype":"success","session_id":"talk%s",%s}\n' $PAR5_INDEX "$1"; }
# answer TEXT [COST] [MORE FIELDS]: 100 input tokens, 20 of them cached, and 10 output tokens.
answer() { result '"is_error":false,"result":"'"$1"'","total_cost_usd":'${2:-0.25}"$3"',"usage":{"input_tokens":80,"cache_read_input_tokens":20,"output_tokens":10}'; }
refuse() { result '"is_error":true,"api_error_status":'$1',"result":"API Error: '$1'"'; }
retrying() { echo '{"type":"system","subtype":"api_retry","session_id":"talk","error":"trouble","error_status":'$1',"retry_delay_ms":'$2'}'; }
"#;

impl Sandbox {
    /// `body` finds the prompt in `$item`. The first line of each prompt is added to the file `started`.
    pub fn fake_claude(self, body: &str) -> Self {
        self.script("claude", &format!("{PRELUDE}\n{body}"))
    }

    pub fn starts(&self) -> usize {
        self.read("started").lines().count()
    }
}
