//! Slots that cannot take an item yet.

use super::View;
use super::text::plural;
use crate::run::Phase;

impl View<'_> {
    pub fn preparing(&self) -> Option<String> {
        let spec = &self.run.spec;
        spec.base.as_ref().filter(|_| self.state.phase == Phase::Running)?;
        if self.run.awaits_base() {
            return Some("Taking a snapshot of the checkout.".into());
        }
        let slots = self.run.preparing();
        let (slot, stage) = slots.first_key_value()?;
        let output = spec.output_dir.join(format!("setup-{slot}.txt"));
        let output = if output.exists() { format!(", with output in {}", output.display()) } else { String::new() };
        Some(format!("Preparing {}: {stage}{output}.", plural(slots.len(), "worktree")))
    }
}
