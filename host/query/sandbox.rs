//! A database in which a caller's statement can only read, within limits of time and memory.

use std::collections::HashSet;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use regex::bytes::Regex;
use rusqlite::config::DbConfig;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Error, ErrorCode, Statement};

use super::GiveUp;
use crate::system::lock;
use crate::view::rows::LONGEST_CELL;

pub const ONLY_SELECT: &str = "a query is one SELECT, and can only read.";
pub const STOPPED: &str = "the query was stopped before it had finished.";
const TIME: Duration = Duration::from_secs(30);
/// For all of this process's queries together.
const MEMORY: usize = 512 << 20;

/// Tables' names, each with a column's.
type Reads = HashSet<(String, String)>;

pub struct Sandbox {
    pub database: Connection,
}

impl Sandbox {
    pub fn open() -> Result<Self> {
        let database = Connection::open_in_memory()?;
        database.execute_batch(&format!(
            "PRAGMA hard_heap_limit = {MEMORY}; PRAGMA temp_store = MEMORY; PRAGMA journal_mode = OFF"
        ))?;
        // Otherwise a mistyped name in double quotes is a string, and the query a wrong answer.
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        database.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        database.set_limit(Limit::SQLITE_LIMIT_LENGTH, 4 * LONGEST_CELL as i32)?;
        database.create_scalar_function("regexp", 2, FunctionFlags::SQLITE_DETERMINISTIC, regexp)?;
        Ok(Self { database })
    }

    /// What the statement would read. Nothing is run.
    pub fn reads(&mut self, sql: &str) -> Result<Reads, Error> {
        let reads = self.restrict()?;
        let prepared = self.database.prepare(sql).map(drop);
        self.database.authorizer(None::<fn(AuthContext) -> Authorization>)?;
        prepared.map(|()| std::mem::take(&mut *lock(&reads)))
    }

    pub fn run<T>(&mut self, sql: &str, give_up: GiveUp, read: impl FnOnce(&mut Statement) -> Result<T>) -> Result<T> {
        self.restrict()?;
        let (handle, began) = (self.database.get_interrupt_handle(), Instant::now());
        let (working, done) = mpsc::channel::<()>();
        let result = std::thread::scope(|scope| {
            std::thread::Builder::new().spawn_scoped(scope, move || {
                while done.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
                    if began.elapsed() > TIME || give_up() {
                        handle.interrupt();
                    }
                }
            })?;
            let _working = working;
            read(&mut self.database.prepare(sql)?)
        });
        ensure!(
            result.is_ok() || began.elapsed() <= TIME,
            "the query was stopped after 30 s, the limit. Give each join a condition, and each recursion an end."
        );
        result
    }

    fn restrict(&mut self) -> Result<Arc<Mutex<Reads>>, Error> {
        let reads = Arc::new(Mutex::new(Reads::new()));
        let noted = reads.clone();
        self.database.authorizer(Some(move |context: AuthContext| match context.action {
            AuthAction::Read { table_name, column_name } => {
                lock(&noted).insert((table_name.to_owned(), column_name.to_owned()));
                Authorization::Allow
            }
            AuthAction::Function { function_name: "load_extension" | "fts3_tokenizer" } => Authorization::Deny,
            // SQLite asks for the last when it sets up `json_each`.
            AuthAction::Select
            | AuthAction::Recursive
            | AuthAction::Function { .. }
            | AuthAction::Update { table_name: "sqlite_master", .. } => Authorization::Allow,
            _ => Authorization::Deny,
        }))?;
        Ok(reads)
    }
}

/// Our words for an error that one of these limits caused.
pub fn refusal(error: &Error) -> Option<&'static str> {
    match error.sqlite_error_code() {
        _ if matches!(error, Error::MultipleStatement | Error::Empty) => Some(ONLY_SELECT),
        Some(ErrorCode::AuthorizationForStatementDenied) => Some(ONLY_SELECT),
        Some(ErrorCode::OperationInterrupted) => Some(STOPPED),
        Some(ErrorCode::OutOfMemory) => {
            Some("the query needs over 512 MiB of memory, the limit. Ask for fewer columns or rows.")
        }
        Some(ErrorCode::TooBig) => Some("the query makes a value of over 64 MiB, the limit. Gather less in one."),
        _ => None,
    }
}

/// `text REGEXP pattern`, with the syntax of `match`.
fn regexp(call: &mut Context) -> Result<Option<bool>, Error> {
    let compile = |pattern: ValueRef| -> Result<Regex, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Regex::new(&format!("(?m){}", pattern.as_str()?))?)
    };
    let regex = call.get_or_create_aux(0, compile)?;
    Ok(match call.get_raw(1) {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(regex.is_match(number.to_string().as_bytes())),
        ValueRef::Real(number) => Some(regex.is_match(format!("{number:?}").as_bytes())),
        ValueRef::Text(text) | ValueRef::Blob(text) => Some(regex.is_match(text)),
    })
}
