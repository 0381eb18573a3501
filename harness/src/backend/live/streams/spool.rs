//! A stream's bytes with the times at which they arrived, to be read again as lines once the trial is over.

use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use laglab_node::Time;
use tempfile::SpooledTempFile;

use super::Sink;

/// Past this it moves from memory to a file without a name.
const IN_MEMORY: usize = 256 << 10;
/// Longer lines are cut into pieces.
const MAX_LINE: usize = 1 << 20;
/// Arrivals closer together than this are one clump.
const CLUMP_GAP: Duration = Duration::from_millis(20);
/// The buffers of C, C++, Go, Java, Python and Rust are all multiples of this.
pub const BLOCK: u64 = 4096;

pub struct Spool {
    /// Each record is its time in ns, its length, and its bytes.
    records: SpooledTempFile,
    room: u64,
    pub is_cut_short: bool,
    pub last_arrival: Option<Time>,
    last_clump: Clump,
}

#[derive(Default)]
struct Clump {
    bytes: u64,
    lines: u64,
    ends_in_mid_line: bool,
}

pub struct Line<'a> {
    /// From 1.
    pub number: usize,
    /// Of its last byte.
    pub arrived: Time,
    /// Without its line end.
    pub bytes: &'a [u8],
    /// Only the last can lack its line end.
    pub is_whole: bool,
}

impl Spool {
    /// It keeps the first `limit` bytes.
    pub fn new(folder: &Path, limit: u64) -> Self {
        Self {
            records: tempfile::spooled_tempfile_in(IN_MEMORY, folder),
            room: limit,
            is_cut_short: false,
            last_arrival: None,
            last_clump: Clump::default(),
        }
    }

    pub fn ends_in_mid_line(&self) -> bool {
        self.last_clump.ends_in_mid_line
    }

    /// Whether the last bytes came as whole buffers do, give or take the line that no longer fitted in each.
    pub fn ends_in_full_buffers(&self) -> bool {
        let Clump { bytes, lines, .. } = self.last_clump;
        let blocks = (bytes + BLOCK / 2) / BLOCK;
        let line_length = bytes / lines.max(1);
        blocks > 0 && bytes.abs_diff(blocks * BLOCK) <= blocks * line_length.min(BLOCK / 16)
    }

    /// Calls `visit` with each arrival in turn, until it returns an error.
    fn for_each_chunk<E: From<io::Error>>(
        &mut self,
        mut visit: impl FnMut(Time, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.records.rewind()?;
        let mut reader = BufReader::new(&mut self.records);
        let mut chunk = Vec::new();

        while let Some(nanos) = read_number(&mut reader)? {
            let length = read_number(&mut reader)?.unwrap_or(0);
            chunk.resize(length as usize, 0);
            reader.read_exact(&mut chunk)?;
            visit(Time::from_nanos(nanos), &chunk)?;
        }
        Ok(())
    }

    pub fn for_each_line<E: From<io::Error>>(
        &mut self,
        mut visit: impl FnMut(Line) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut number = 0;
        let mut emit = |arrived, bytes: &[u8], is_whole| {
            number += 1;
            visit(Line {
                number,
                arrived,
                bytes,
                is_whole,
            })
        };

        let mut splitter = LineSplitter::default();
        let mut last_arrival = Time::ZERO;
        self.for_each_chunk(|arrived, chunk| {
            last_arrival = arrived;
            splitter.split(chunk, b"\n", |line| emit(arrived, line, true))
        })?;

        match splitter.unfinished.as_slice() {
            [] => Ok(()),
            rest => emit(last_arrival, rest, false),
        }
    }
}

impl Sink for Spool {
    fn take(&mut self, arrived: Time, bytes: &[u8]) -> io::Result<()> {
        let kept = &bytes[..bytes.len().min(self.room as usize)];
        self.room -= kept.len() as u64;
        self.is_cut_short |= kept.len() < bytes.len();
        if kept.is_empty() {
            return Ok(());
        }

        let previous = self.last_arrival.replace(arrived);
        if previous.is_some_and(|previous| arrived - previous > CLUMP_GAP) {
            self.last_clump = Clump::default();
        }
        self.last_clump.bytes += kept.len() as u64;
        self.last_clump.lines += kept.iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.last_clump.ends_in_mid_line = !kept.ends_with(b"\n");

        let time = arrived.as_nanos().to_le_bytes();
        let length = (kept.len() as u64).to_le_bytes();
        self.records.write_all(&[&time, &length, kept].concat())
    }
}

/// Nothing, at the end.
fn read_number(reader: &mut impl Read) -> io::Result<Option<u64>> {
    let mut bytes = [0; 8];
    match reader.read_exact(&mut bytes) {
        Ok(()) => Ok(Some(u64::from_le_bytes(bytes))),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        Err(error) => Err(error),
    }
}

/// Makes lines of chunks that may end anywhere.
#[derive(Default)]
pub struct LineSplitter {
    pub unfinished: Vec<u8>,
}

impl LineSplitter {
    /// Calls `visit` with each line that this chunk finishes. Any one of `ends` ends a line.
    pub fn split<E>(
        &mut self,
        chunk: &[u8],
        ends: &[u8],
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        for piece in chunk.split_inclusive(|byte| ends.contains(byte)) {
            let is_finished = piece.last().is_some_and(|byte| ends.contains(byte));
            let text = &piece[..piece.len() - usize::from(is_finished)];
            self.unfinished.extend_from_slice(text);

            if is_finished || self.unfinished.len() > MAX_LINE {
                visit(&self.unfinished)?;
                self.unfinished.clear();
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn lines_come_back_whole_with_the_time_of_their_end(chunks in prop::collection::vec("[ab\n]{1,9}", 1..20)) {
            let mut spool = Spool::new(&std::env::temp_dir(), 1000);
            let mut ends = Vec::new();
            for (chunk, nanos) in chunks.iter().zip(1..) {
                spool.take(Time::from_nanos(nanos), chunk.as_bytes()).unwrap();
                ends.extend(chunk.matches('\n').map(|_| nanos));
            }

            let mut text = Vec::new();
            let mut times = Vec::new();
            spool.for_each_line(|line| {
                text.extend(line.bytes);
                if line.is_whole {
                    text.push(b'\n');
                    times.push(line.arrived.as_nanos());
                }
                io::Result::Ok(())
            }).unwrap();

            prop_assert_eq!(text, chunks.concat().into_bytes());
            prop_assert_eq!(times, ends);
        }
    }
}
