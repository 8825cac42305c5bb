//! When failures stop a run, and which reason stands.

use crate::run::state::{Halt, Problem, ProblemKind};

const SILENT_IN_A_ROW: usize = 5;
const UNCHECKABLE_IN_A_ROW: usize = 3;
pub const SAME_IN_A_ROW: usize = 3;
/// A word this long with a digit in it is taken for the id of a request, which differs each time.
const SHORTEST_ID: usize = 12;

#[derive(Debug, Default)]
pub struct Halts {
    pub standing: Option<Halt>,
    pub failures: usize,
    /// Why items were left to a resume while the others went on.
    pub deferred: Option<Halt>,
    /// The latest failures, if they are all alike, with those of their items that have not been spared yet.
    streak: Option<Streak>,
}

#[derive(Debug)]
struct Streak {
    sign: Sign,
    length: usize,
    blamed: Vec<usize>,
}

/// What a failure may say about more than its item.
#[derive(Debug, PartialEq)]
pub enum Sign {
    /// An agent timed out in silence.
    Silent,
    /// The check's program was not found. The agent may have been meant to write it.
    Uncheckable,
    /// The judge gave no verdict.
    Unjudgeable,
    /// An agent failed before it had used anything.
    Costless(ProblemKind, Vec<String>),
}

impl Sign {
    pub fn costless(problem: &Problem) -> Self {
        let is_id = |word: &&str| word.len() >= SHORTEST_ID && word.contains(|c: char| c.is_ascii_digit());
        let words = problem.line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
        Self::Costless(problem.kind.clone(), words.filter(|word| !is_id(word)).map(str::to_owned).collect())
    }
}

impl Halts {
    /// The first reason stands, except that a cancel or a shutdown overrides one that lets running items finish.
    pub fn halt(&mut self, halt: Halt) {
        let is_hard = |halt: &Halt| matches!(halt, Halt::Cancelled | Halt::Interrupted);
        if self.standing.as_ref().is_none_or(|earlier| is_hard(&halt) && !is_hard(earlier)) {
            self.standing = Some(halt);
        }
    }

    /// For items that have failed with every agent that can go on.
    pub fn set_aside(&mut self, count: usize, why: Halt, most: Option<usize>) {
        self.failures += count;
        if most.is_some_and(|most| self.failures >= most) {
            self.halt(why.clone());
        }
        self.deferred = Some(why);
    }

    pub fn succeeded(&mut self) {
        // Once the fault is known, an item that had started before it changes nothing.
        self.streak.take_if(|streak| !streak.is_proven());
    }

    /// Takes an item's last failure. Gives the items that are not to blame after all.
    pub fn failed(&mut self, index: usize, sign: Option<Sign>, line: &str, most: Option<usize>) -> Vec<usize> {
        self.failures += 1;
        self.streak.take_if(|streak| sign.as_ref() != Some(&streak.sign) && !streak.is_proven());
        if self.streak.is_none()
            && let Some(sign) = sign
        {
            self.streak = Some(Streak { sign, length: 1, blamed: vec![index] });
        } else if let Some(streak) = self.streak.as_mut().filter(|streak| sign.as_ref() == Some(&streak.sign)) {
            streak.length += 1;
            streak.blamed.push(index);
        }
        let (halt, spared) = match &mut self.streak {
            Some(streak) if streak.is_proven() => {
                (Some(Halt::SameFailure { words: line.to_owned() }), std::mem::take(&mut streak.blamed))
            }
            Some(Streak { sign: Sign::Silent, length: SILENT_IN_A_ROW.., .. }) => (Some(Halt::Silence), Vec::new()),
            Some(Streak { sign: Sign::Uncheckable, length: UNCHECKABLE_IN_A_ROW.., .. }) => {
                (Some(Halt::Uncheckable), Vec::new())
            }
            Some(Streak { sign: Sign::Unjudgeable, length: UNCHECKABLE_IN_A_ROW.., .. }) => {
                (Some(Halt::Unjudgeable), Vec::new())
            }
            _ => (most.filter(|most| self.failures >= *most).map(|_| Halt::MaxFailures), Vec::new()),
        };
        self.failures -= spared.len();
        if let Some(halt) = halt {
            self.halt(halt);
        }
        spared
    }
}

impl Streak {
    fn is_proven(&self) -> bool {
        matches!(self.sign, Sign::Costless(..)) && self.length >= SAME_IN_A_ROW
    }
}
