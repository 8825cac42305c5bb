use super::Schema;

const BUGS: &str = r#"{"type":"array","items":{"type":"object","required":["bug"]}}"#;
const FOUND: &str = r#"[{"bug":"x"}]"#;

fn read(schema: &str, answer: &str) -> Result<String, String> {
    Schema::parse(schema).unwrap().read(&answer.replace("FOUND", FOUND), &|| false)
}

#[test]
fn the_value_is_found_among_prose_and_code() {
    for answer in [
        "FOUND\nThe cause is `char buf[]` on line 3.",
        "I found FOUND in `x = []`, see [1].",
        "It reads:\n```\n{\"a\": 1}\n```\nSo: FOUND",
        "It returns\n```\n[]\n```\nFindings: FOUND",
        "```json\n[{\"bug\":\"draft\"}]\n```\nCorrection:\nFOUND",
        "First I thought [{\"bug\":\"draft\"}], but the answer is FOUND.",
        "In [0, 1) and in [see below: FOUND",
        "```json\n[{\"bug\": 1,\n```\nAgain:\n```jsonFOUND```",
        "Verdict for \"a.py\": FOUND",
    ] {
        assert_eq!(read(BUGS, answer).as_deref(), Ok(FOUND), "{answer}");
    }
    for answer in ["`[]`", "None. []", "[] (none)", "Result: **[]**", "<answer>[]</answer>", "```\n{\"a\":1}\n```\n[]"]
    {
        assert_eq!(read(BUGS, answer).as_deref(), Ok("[]"), "{answer}");
    }
    assert_eq!(read(r#"{"type":"array"}"#, "[2, 3]\nSee [1].").as_deref(), Ok("[2,3]"));
    assert_eq!(read(r#"{"type":"integer"}"#, "It has:\n```json\n7\n```").as_deref(), Ok("7"));
}

#[test]
fn stray_brackets_and_values_that_disagree_are_no_answer() {
    for (answer, why) in [
        ("I could not read the file.\n- [ ] try again", "no JSON"),
        ("It stops at `x = []`.", "no JSON"),
        ("[{\"bug\": \"x\", \"tags\": []", "cut short"),
        ("```json\n[{\"issue\":\"x\"}]\n```\nIt returns []", "required"),
        ("```json\nFOUND\n```\nThat is guarded. Final answer:\n```json\n[]\n```", "several"),
        ("Of FOUND none is real: []", "several"),
    ] {
        assert!(read(BUGS, answer).is_err_and(|error| error.contains(why)), "{answer}");
    }
}

#[test]
fn no_piece_of_a_broken_value_is_an_answer() {
    const NAMED: &str = r#"{"type":"object","required":["name"]}"#;
    let whole = r#"{"name":"app","note":"a } b ] c","deps":[{"name":"left"},{"name":"right"}],"main":{"name":"x"}}"#;
    let pretty = format!("{:#}", serde_json::from_str::<serde_json::Value>(whole).unwrap());
    let schema = Schema::parse(NAMED).unwrap();
    for json in [whole, &pretty] {
        let cut = (1..json.len()).map(|length| json[..length].to_owned());
        let spoilt = [
            json.replace("\"app\"", "\"say \"hi }\" \""),
            json.replace("\"app\"", "\"app\"}"),
            json.replace("\"app\",", "\"app\""),
            json.replace("\"app\"", "None"),
            json.replacen("\"name\"", "name", 1),
            json.replacen("\"name\"", "'name'", 1),
            json.replacen('{', "{ // the app\n", 1),
            json.replacen('{', "", 1),
        ];
        for broken in cut.chain(spoilt) {
            for frame in ["@", "Here it is:\n```json\n@", "```json\n@\n```\nDone.", "Like {\"name\":\"draft\"}. So: @"]
            {
                let answer = frame.replace('@', &broken);
                let read = schema.read(&answer, &|| false);
                assert!(read.is_err(), "{answer} gave {read:?}");
            }
        }
    }
    assert!(read(NAMED, r#"{"name":1,"name":2}"#).unwrap_err().contains("twice"));
    assert!(read(NAMED, r#"Like {"name":"draft"}. So: {"nam":"x"}"#).unwrap_err().contains("`required`"));
}

#[test]
fn the_value_is_found_after_any_amount_of_brackets() {
    for noise in ["[see ", "[] ", "{x} ", "a[1] ", "[1 2] "] {
        assert_eq!(read(BUGS, &(noise.repeat(10_000) + "So: FOUND")).as_deref(), Ok(FOUND), "{noise}");
    }
    for opening in ["[", "{\"a\":"] {
        assert!(read(BUGS, &opening.repeat(100_000)).unwrap_err().contains("cut short"));
    }
}

#[test]
fn a_slip_that_would_check_nothing_is_refused_by_name() {
    const OLD: &str = r#""$schema":"http://json-schema.org/draft-07/schema#""#;
    for (schema, why) in [
        (r#"{"name":"a","strict":true,"schema":{"type":"object"}}"#, "without the wrapper"),
        (r#"{"verdict":"string"}"#, "`verdict`"),
        (r#"{"title":"string","description":"string"}"#, "every answer would pass"),
        (r#"{"properties":{"a":{"anyOf":[{"maxlength":3}]}}}"#, "`maxlength` at /properties/a/anyOf/0"),
        (r#"{"type":"string","format":"datetime"}"#, "`datetime`"),
        (r#"{OLD,"prefixItems":[false]}"#, "`prefixItems`"),
        (r##"{OLD,"$ref":"#/definitions/a","minimum":1,"definitions":{"a":{}}}"##, "beside `$ref`"),
        (r#"{"then":false}"#, "without `if`"),
        (r##"{"$ref":"#/x-a","x-a":{"typ":"string"}}"##, "not a subschema"),
        (r#"{"pattern":"\\Aa\\z"}"#, "JavaScript"),
    ] {
        let error = Schema::parse(&schema.replace("OLD", OLD)).err().expect(schema).to_string();
        assert!(error.contains(why), "{schema}: {error}");
    }
    let fine = r#"{"x-a":1,"properties":{"verdict":{"type":"integer","format":"int32"},"b":{"const":{"c":1}}}}"#;
    assert!(read(fine, r#"{"verdict":1,"b":{"c":1}}"#).is_ok());
    assert!(read(fine, "See [1].").is_err());
    assert!(read("{}", "7").is_ok());
}

#[test]
fn formats_are_checked_in_every_draft() {
    let old = ["04", "06", "07"].map(|draft| format!("http://json-schema.org/draft-{draft}/schema#"));
    let new = ["2019-09", "2020-12"].map(|draft| format!("https://json-schema.org/draft/{draft}/schema"));
    for draft in old.iter().chain(&new) {
        for (format, good) in [("date", "2024-02-29"), ("uuid", "7c9e6679-7425-40de-944b-e07fc1f90ae7")] {
            let schema = format!(r#"{{"$schema":"{draft}","format":"{format}"}}"#);
            assert!(read(&schema, &format!("\"{good}\"")).is_ok(), "{schema}");
            assert!(read(&schema, "\"soon\"").is_err_and(|why| why.contains("`format`")), "{schema}");
        }
    }
}

#[test]
fn patterns_mean_what_they_do_in_javascript() {
    for (pattern, good, bad) in [(r"^\<a\>$", "<a>", "a"), (r"\bb", "éb", "ab"), (r"^\d[\>]$", "1>", "١>")] {
        let schema = serde_json::json!({ "pattern": pattern }).to_string();
        assert!(
            read(&schema, &format!("\"{good}\"")).is_ok() && read(&schema, &format!("\"{bad}\"")).is_err(),
            "{pattern}"
        );
    }
}

#[test]
fn an_error_names_the_place_and_the_rule_however_long_the_value() {
    let why = read(r#"{"items":{"maxLength":9}}"#, &format!("[\"{}\"]", "x".repeat(5000))).unwrap_err();
    assert!(why.starts_with("/0, `maxLength`: ") && why.ends_with("9 characters") && why.len() < 200, "{why}");
    let why = read(r#"{"items":{"type":"string"}}"#, &format!("[{}1]", "1,".repeat(50_000))).unwrap_err();
    assert!(why.starts_with("/0, `type`: "), "{why}");
}

#[test]
fn validation_can_be_given_up() {
    let schema = Schema::parse(BUGS).unwrap();
    assert!(schema.read(&"[1] x ".repeat(100_000), &|| true).unwrap_err().contains("stopped"));
}
