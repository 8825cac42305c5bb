//! Starting a run's owner, and staying on the line to it.

use std::fs::File;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::process::{Line, cannot_start, end_marked};
use crate::run::owner::RUN_ID;
use crate::run::owner::link::{Instruction, OWNER_ARGUMENT, Order, Tie, Word};
use crate::run::record::{Folder, Lock, Run};
use crate::run::state::Halt;
use crate::system::{helper, start_thread};

/// An owner that this process started, until it exits.
pub struct Link {
    pub id: String,
    pub tie: Tie,
    line: Line,
    is_released: AtomicBool,
}

/// An owner that has its order, and has yet to say whether it has begun.
pub struct Starting {
    pub link: Arc<Link>,
    first_word: Receiver<Word>,
    follower: Sender<Arc<Run>>,
}

pub enum Answer {
    Begun(Arc<Run>),
    Idle(Option<Halt>),
}

impl Link {
    pub fn tell(&self, instruction: &Instruction) {
        let _ = self.line.send(instruction);
    }

    /// It may stay on for longer, for what the run's commands left in the background.
    pub fn has_the_run(&self) -> bool {
        !self.is_released.load(Ordering::Relaxed)
    }

    fn listen(&self, mut child: Child, client: Lock, first_word: Sender<Word>, follower: &Receiver<Arc<Run>>) {
        let mut words = self.line.messages();
        words.next().map(|word| first_word.send(word));
        drop(first_word);
        if let Ok(run) = follower.recv() {
            let client = Some(client).filter(|_| self.tie != Tie::Detached);
            let last_word = words.next();
            if last_word.is_none() {
                // The owner was killed, and perhaps its guard with it.
                let _ = child.wait();
                end_strays(&run.folder, &self.id);
            }
            drop(client);
            self.is_released.store(true, Ordering::Relaxed);
            run.released(if let Some(Word::Released(unrecorded)) = last_word { unrecorded } else { None });
        } else {
            drop(client);
            self.is_released.store(true, Ordering::Relaxed);
        }
        let _ = child.wait();
    }
}

impl Starting {
    /// `client` is held for as long as the run depends on this process.
    pub fn new(id: &str, order: Order, client: Lock) -> Result<Self> {
        let (tie, folder) = (order.tie, Folder { dir: order.dir.clone().into() });
        let mut command = helper(OWNER_ARGUMENT, tie != Tie::Detached).map_err(|error| cannot_start(&error))?;
        command.stdout(Stdio::null());
        if tie == Tie::Detached {
            // A client may wait for the end of our stderr.
            let log = File::options().append(true).create(true).open(folder.log());
            command.stderr(log.map_err(|error| folder.unwritable(&error))?);
        }
        let (line, child) = Line::to(command).map_err(|error| cannot_start(&error))?;
        let link = Arc::new(Link { id: id.into(), tie, line, is_released: false.into() });
        let ((said, first_word), (follower, followers)) = (mpsc::channel(), mpsc::channel());
        let listening = link.clone();
        start_thread("owner", move || listening.listen(child, client, said, &followers))?;
        if let Err(error) = link.line.send(&Instruction::Begin(Box::new(order))) {
            link.line.hang_up();
            return Err(anyhow!("cannot hand the run to its owner: {error}."));
        }
        Ok(Self { link, first_word, follower })
    }

    /// `open` gives the run once it has begun. With `keeps_to_turn`, it never shows what a later owner does.
    pub fn answer(
        self,
        give_up: &dyn Fn() -> bool,
        keeps_to_turn: bool,
        open: impl FnOnce() -> Result<Arc<Run>>,
    ) -> Result<Answer> {
        loop {
            match self.first_word.recv_timeout(Duration::from_millis(50)) {
                Ok(Word::Begun { offset }) => {
                    let run = open().inspect_err(|_| self.link.tell(&Instruction::Cancel))?;
                    run.follow_own(keeps_to_turn.then_some(offset));
                    let _ = self.follower.send(run.clone());
                    return Ok(Answer::Begun(run));
                }
                Ok(Word::Idle(halt)) => return Ok(Answer::Idle(halt)),
                Ok(Word::Refused(why)) => return Err(anyhow!(why)),
                Err(RecvTimeoutError::Timeout) if give_up() => self.link.tell(&Instruction::Cancel),
                Err(RecvTimeoutError::Timeout) => {}
                _ => {
                    return Err(anyhow!(
                        "the run's owner process ended before it began; stderr may say why. Try again."
                    ));
                }
            }
        }
    }
}

/// Ends what is left of a run whose owner was killed, unless it has another by now.
pub fn end_strays(folder: &Folder, id: &str) {
    folder.with_ownership(|is_owned| {
        if !is_owned {
            folder.wait_for_guard();
            end_marked(RUN_ID, id);
        }
    });
}
