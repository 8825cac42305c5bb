//! The schedule under random outcomes, limits, cancels, crashes and redos, with no process and no clock.

mod world;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use self::world::{Happening, World};
use super::{Allowance, Budget, Outcome, Rules, Worker, Workplace};
use crate::run::state::{Cap, Phase, ProblemKind, Status, Step};

fn happenings() -> impl Strategy<Value = Vec<Happening>> {
    let stranded = |started| Ok(Outcome::Stranded { started, why: String::new(), has_cause: true });
    let others = vec![
        Err(ProblemKind::Exit { code: 1 }),
        Err(ProblemKind::Exit { code: 127 }),
        Err(ProblemKind::Agent),
        Err(ProblemKind::Schema),
        Err(ProblemKind::Refused),
        Err(ProblemKind::Refused),
        Err(ProblemKind::Unfit),
        Err(ProblemKind::Collision),
        Err(ProblemKind::TimedOut { ms: 1 }),
        Err(ProblemKind::Silent { ms: 1 }),
        Ok(Outcome::Shortage(String::new())),
        Ok(Outcome::Limited(None)),
        stranded(true),
        stranded(false),
    ];
    let how = prop_oneof![20 => Just(Ok(Outcome::Passed)), 14 => prop::sample::select(others), 1 => Just(Err(ProblemKind::Auth))];
    let tokens = prop_oneof![Just(0), 1..50u64];
    let happening = prop_oneof![
        80 => (any::<usize>(), how, tokens).prop_map(|(nth, how, tokens)| Happening::End(nth, how, tokens)),
        2 => (any::<usize>(), prop_oneof![0..5u32, Just(7200)]).prop_map(|(nth, seconds)| Happening::Limit(nth, seconds)),
        10 => (0..2000u64).prop_map(Happening::Wait),
        1 => Just(Happening::Cancel),
        1 => Just(Happening::Drain),
        3 => any::<(u32, bool)>().prop_map(|(bits, follows_up)| Happening::Redo(bits, follows_up)),
        6 => any::<bool>().prop_map(Happening::Crash),
    ];
    prop::collection::vec(happening, 0..120)
}

fn sometimes(most: usize) -> impl Strategy<Value = Option<usize>> {
    prop::option::weighted(0.25, 1..most)
}

fn capped(tokens: u64) -> Budget {
    Budget(vec![Allowance { cap: Cap::MaxTotalTokens, amount: tokens as f64, agent: None }])
}

/// With no judge (0), the workers as judges (1), or one of its own (2).
fn with_crew(workers: usize, judge: usize, rules: Rules) -> Rules {
    let judges: Vec<_> = [0..0, 0..workers, workers..workers + 1][judge].clone().collect();
    let worker = |member: usize| Worker { name: member.to_string(), reports_tokens: true, ..Worker::default() };
    Rules { crew: (0..workers + judge / 2).map(worker).collect(), workers, judges, ..rules }
}

fn alone(slots: usize) -> Rules {
    Rules { slots, batch: 1, ..Rules::default() }
}

fn rules() -> impl Strategy<Value = Rules> {
    let limits = (sometimes(6), sometimes(600), prop::option::of(1..4usize), sometimes(6));
    (1..6usize, 0..3u32, (0..4usize, 0..3usize), limits, any::<[bool; 4]>()).prop_map(
        |(slots, retries, crew, limits, switches)| {
            let ((max_failures, cap, checks, batch), [worktree, seat, is_detached, shared]) = (limits, switches);
            let workplace = Workplace { worktree: worktree && !shared, seat, shared: shared && crew.0 > 0 };
            let rules = Rules { retries, max_failures, checks, workplace, is_detached, ..alone(slots) };
            let (budget, batch) = (
                cap.map(|cap| capped(cap as u64)).unwrap_or_default(),
                batch.filter(|_| !workplace.worktree).unwrap_or(1),
            );
            if crew.0 == 0 { rules } else { with_crew(crew.0, crew.1, Rules { batch, budget, ..rules }) }
        },
    )
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(1000))]
    #[test]
    fn no_limit_is_broken_no_work_is_repeated_and_a_resume_always_finishes(
        total in 0..20usize, rules in rules(), max_items in sometimes(12), max_concurrency in sometimes(4), happenings in happenings(),
    ) {
        let mut world = World::new(total, rules, max_items, max_concurrency);
        for happening in happenings {
            world.happen(happening);
        }
        (world.rules.max_failures, world.max_items, world.rules.budget) = Default::default();
        world.now += 86_400_000;
        world.happen(Happening::Crash(true));
        (0..6 * total + 9).for_each(|_| world.happen(Happening::End(0, Ok(Outcome::Passed), 1)));
        let state = world.replayed(world.journal.len());
        prop_assert_eq!((&state.phase, state.counts.of(Status::Ok)), (&Phase::Finished, total));
    }

    #[test]
    fn no_slot_is_idle_while_a_command_waits(total in 0..20usize, slots in 1..6usize, ends in prop::collection::vec(any::<(usize, bool)>(), 20)) {
        let mut world = World::new(total, alone(slots), None, None);
        for (nth, passes) in ends {
            prop_assert_eq!(world.running.len(), slots.min(total - world.schedule.state().counts.ended()));
            world.happen(Happening::End(nth, if passes { Ok(Outcome::Passed) } else { Err(ProblemKind::Unfit) }, 0));
        }
    }

    #[test]
    fn steps_with_a_price_for_each_agent_and_role_end_less_than_one_over_the_cap(
        rules in rules(), prices in prop::collection::vec(1..60u64, 8), cap in 1..600u64, order in prop::collection::vec((any::<usize>(), prop::bool::weighted(0.7)), 200),
    ) {
        let rules = if rules.crew.is_empty() { with_crew(1, 0, rules) } else { rules };
        let mut world = World::new(40, Rules { budget: capped(cap), max_failures: None, batch: 1, ..rules }, None, None);
        let mut dearest = 0;
        for (nth, passes) in order {
            let task = world.running.values().nth(nth % world.running.len().max(1)).cloned();
            let tokens = task.as_ref().and_then(|it| Some(prices[it.member? * 2 + usize::from(it.step == Step::Judge)])).unwrap_or(0);
            let how = if passes { Ok(Outcome::Passed) } else { Err(ProblemKind::Refused) };
            dearest = dearest.max(tokens);
            world.end_or_wait(task.map(|task| task.slot), how, tokens);
        }
        prop_assert!(world.tokens < cap + dearest.max(1));
    }
}

proptest! {
    #![proptest_config(seeded(8))]
    #[test]
    fn a_journal_cut_anywhere_replays_to_what_was_true_then(rules in rules(), happenings in happenings()) {
        let mut world = World::new(8, rules, None, None);
        happenings.into_iter().take(40).for_each(|happening| world.happen(happening));
        for (length, statuses) in &world.history {
            let next_line = world.journal[*length..].iter().position(|byte| *byte == b'\n').unwrap_or(0);
            for torn in [0, next_line / 2, next_line] {
                prop_assert!(world.replayed(length + torn).items().map(|(_, item)| item.status).eq(statuses.iter().copied()));
            }
        }
    }
}

#[test]
fn an_item_that_pays_for_limit_after_limit_fails_and_one_that_pays_nothing_waits() {
    for (tokens, status) in [(5, Status::Failed), (0, Status::Pending)] {
        let mut world = World::new(1, with_crew(1, 0, Rules { is_detached: true, ..alone(1) }), None, None);
        while !world.is_finished && world.schedule.state().item(1).attempts < 30 {
            world.happen(Happening::End(0, Ok(Outcome::Limited(None)), tokens));
        }
        world.happen(Happening::End(0, Ok(Outcome::Limited(None)), tokens));
        assert_eq!(world.schedule.state().item(1).status, status);
    }
}

#[test]
fn a_detached_run_goes_back_to_its_own_agent_when_the_limit_lifts() {
    let mut world = World::new(4, with_crew(2, 0, Rules { is_detached: true, ..alone(1) }), None, None);
    world.happen(Happening::End(0, Ok(Outcome::Limited(Some(7200))), 0));
    let mut members = Vec::new();
    for wait in [0, 7_200_000, 0] {
        members.extend(world.running.values().map(|task| task.member.unwrap()));
        world.happen(Happening::Wait(wait));
        world.happen(Happening::End(0, Ok(Outcome::Passed), 1));
    }
    assert_eq!(members, [1, 1, 0]);
}

#[test]
fn a_follow_up_waits_for_the_slot_that_has_its_conversation() {
    let rules = Rules { workplace: Workplace { worktree: true, ..Workplace::default() }, ..alone(3) };
    let mut world = World::new(9, with_crew(1, 0, rules), None, None);
    (0..40).for_each(|nth| world.happen(Happening::End(nth * 7, Ok(Outcome::Passed), 1)));
    world.happen(Happening::Redo(0b11_0110_1000, true));
    for nth in 0..40 {
        for task in world.running.values() {
            assert_eq!(task.conversation.as_ref().unwrap().folder, std::path::Path::new(&task.slot.to_string()));
        }
        world.happen(Happening::End(nth, Ok(Outcome::Passed), 1));
    }
    assert!(world.is_finished && world.tokens == 9 + 5);
}
