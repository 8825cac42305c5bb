//! A prompt as it is put together, from the caller's templates and from text that must stay data.

use std::path::Path;

use anyhow::Result;

use crate::lists::Row;
use crate::template::Prompt;
use crate::worktree::Mapping;

#[derive(Default)]
pub struct Letter {
    pub text: String,
    /// The offset of each `@` that the caller wrote.
    pub own_at_signs: Vec<usize>,
    pub has_own_first_word: bool,
    /// It asks for the form of its answer by itself.
    pub is_batch: bool,
}

/// An item where it works.
pub struct Scene<'a> {
    pub row: &'a Row<'a>,
    pub folder: &'a Path,
    pub mapping: Option<&'a Mapping>,
}

impl Scene<'_> {
    /// With the checkout's path turned into the slot's.
    pub fn point(&self, text: &str) -> String {
        self.mapping.map_or_else(|| text.into(), |mapping| mapping.point_text(text))
    }
}

impl Letter {
    pub fn say(&mut self, text: &str) {
        self.text += text;
    }

    pub fn write(&mut self, template: &str, columns: &[String], scene: &Scene) -> Result<()> {
        let (text, at_signs) = Prompt::parse(&scene.point(template), columns)?.render(scene.row, scene.folder)?;
        if self.text.is_empty() {
            self.has_own_first_word = template.split_whitespace().next().is_some_and(|word| !word.contains("{{"));
        }
        self.own_at_signs.extend(at_signs.into_iter().map(|at| self.text.len() + at));
        self.text += &text;
        Ok(())
    }

    /// A template with its placeholders as they are.
    pub fn quote(&mut self, template: &str) {
        let names_a_file = |at: &usize| !template[*at..].split_whitespace().next().unwrap_or_default().contains("{{");
        let at_signs = template.match_indices('@').map(|(at, _)| at).filter(names_a_file);
        self.own_at_signs.extend(at_signs.map(|at| self.text.len() + at));
        self.text += template;
    }
}
