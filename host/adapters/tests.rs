//! What a run is too slow or too coarse to show. The sandbox's rules are tested end to end.

use std::sync::Arc;

use super::*;

const UNRULY: &[u8] = include_bytes!("../../tests/unruly/unruly.wasm");

fn unruly() -> Arc<Adapter> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("unruly.wasm"), UNRULY).unwrap();
    Registry::new(Some(folder.path().into()), None).load(&Source::Name("unruly".into())).unwrap()
}

fn reader(adapter: &Adapter, prompt: &str) -> Reader {
    let request = Request {
        program: "echo".into(),
        prompt: prompt.into(),
        model: None,
        args: vec![],
        access: Access::Full,
        output_schema: None,
        conversation: None,
        budget_usd: None,
        scratch_dir: "/scratch".into(),
        settings: vec![],
    };
    adapter.start(&request).unwrap().1.unwrap()
}

#[test]
fn the_most_items_at_once_each_keep_their_own_state() {
    let adapter = unruly();
    let mut readers: Vec<Reader> = (0..1024).map(|_| reader(&adapter, "hello")).collect();
    for (index, reader) in readers.iter_mut().enumerate() {
        reader.line(Stream::Stdout, &index.to_string()).unwrap();
    }
    if let Ok(status) = std::fs::read_to_string("/proc/self/status") {
        let size = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
        let kib: u64 = size.trim_end_matches("kB").trim().parse().unwrap();
        assert!(kib < 256 << 20, "{kib} KiB of address space");
    }
    for (index, reader) in readers.into_iter().enumerate() {
        assert_eq!(reader.finish(Some(0)).unwrap(), Ok(index.to_string()));
    }
}

#[test]
fn the_longest_line_passes_whole_again_and_again() {
    let mut reader = reader(&unruly(), "hello");
    let line = "é".repeat(8 << 20);
    for _ in 0..20 {
        assert!(reader.line(Stream::Stdout, &line).unwrap() == [Event::Text(format!("{line}\n"))]);
    }
}

#[test]
fn a_reader_that_has_trapped_keeps_giving_the_first_reason() {
    let mut reader = reader(&unruly(), "line trap");
    let first = reader.line(Stream::Stdout, "x").unwrap_err().to_string();
    assert!(first.contains("trapped while reading output: on purpose"), "{first}");
    assert_eq!(reader.finish(Some(0)).unwrap_err().to_string(), first);
}

#[test]
fn a_cost_that_would_defeat_a_cap_is_not_reported() {
    let adapter = unruly();
    for (cost, expected) in [("NaN", None), ("-1", None), ("inf", Some(1e9)), ("0.5", Some(0.5))] {
        let events = reader(&adapter, &format!("line cost {cost}")).line(Stream::Stdout, "x").unwrap();
        assert!(matches!(events[..], [Event::Usage(usage)] if usage.cost_usd == expected), "{cost}: {events:?}");
    }
}

#[test]
fn a_name_cannot_lead_out_of_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("adapters")).unwrap();
    std::fs::write(folder.path().join("outside.wasm"), UNRULY).unwrap();
    let registry = Registry::new(Some(folder.path().join("adapters")), None);
    for name in ["../outside".into(), folder.path().join("outside").display().to_string()] {
        let error = registry.load(&Source::Name(name)).err().unwrap().to_string();
        assert!(error.starts_with("there is no adapter named"), "{error}");
    }
}

#[test]
fn every_built_in_loads_once_even_with_a_cache_that_cannot_be_made() {
    let registry = Registry::new(None, Some("/dev/null/cache".into()));
    for name in registry.names().into_iter().chain(["command".into()]) {
        let load = || registry.load(&Source::Name(name.clone())).unwrap();
        assert!(Arc::ptr_eq(&load(), &load()));
        assert_eq!(load().origin, "built in");
    }
}
