//! The MCP prompts.

use regex::Regex;

use crate::support::{Server, assert_has, json};

#[test]
fn each_prompt_has_the_goal_and_names_only_tools_and_arguments_that_exist() {
    let mut server = Server::start();
    let tools = server.tools();
    let exists =
        |name: &str| tools.iter().any(|it| it["name"] == name || it["inputSchema"]["properties"][name].is_object());
    let listed = server.request("prompts/list", json!({}));
    let names: Vec<_> = listed["prompts"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["audit", "migrate"]);
    let quoted = Regex::new("`([^`]+)`").unwrap();
    for name in names {
        let bare = server.request("prompts/get", json!({"name": name}));
        let steps = bare["messages"][0]["content"]["text"].as_str().unwrap();
        let named: Vec<_> = quoted.captures_iter(steps).map(|found| found[1].to_owned()).collect();
        assert!(named.len() > 10 && named.iter().all(|name| exists(name)), "{named:?}");

        let filled = server.request("prompts/get", json!({"name": name, "arguments": {"goal": "{{item}} in `src`"}}));
        assert_eq!(filled["messages"][0]["content"]["text"], format!("My goal: {{{{item}}}} in `src`\n\n{steps}"));
    }
}

#[test]
fn an_unknown_prompt_is_an_error_that_names_those_there_are() {
    let mut server = Server::start();
    let id = server.send("prompts/get", json!({"name": "review"}));
    let reply = server.receive_where(|message| message["id"] == id);
    assert_has(reply["error"]["message"].as_str().unwrap(), "Use audit or migrate");
}
