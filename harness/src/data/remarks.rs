//! What a reader of a file has left unused, or has had to decide, so that the user can be told.

use crate::text::listed;

#[derive(Default)]
pub struct Remarks {
    sentences: Vec<String>,
    skipped_lines: Vec<usize>,
}

impl Remarks {
    /// Saying a thing twice counts as once.
    pub fn add(&mut self, sentence: impl AsRef<str>) {
        let sentence = sentence.as_ref();
        if !self.sentences.iter().any(|known| known == sentence) {
            self.sentences.push(sentence.to_owned());
        }
    }

    /// For a line that is neither data nor a comment.
    pub fn skip_line(&mut self, line: usize) {
        self.skipped_lines.push(line);
    }

    pub fn sentences(mut self) -> Vec<String> {
        self.skipped_lines.sort_unstable();
        let lines = listed(self.skipped_lines.iter().map(usize::to_string));

        match self.skipped_lines.len() {
            0 => {}
            1 => self.add(format!(
                "line {lines} is taken for a title or a footer, and is not used"
            )),
            _ => self.add(format!(
                "lines {lines} are taken for titles or footers, and are not used"
            )),
        }
        self.sentences
    }
}
