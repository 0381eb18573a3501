//! Users' data files: latency matrices, topologies, link traces and movement. Each is read once, however many trials use it.

mod cells;
pub mod generate;
pub mod matrix;
pub mod movement;
mod remarks;
pub mod topology;
pub mod trace;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, anyhow, ensure};

pub use self::remarks::Remarks;

const MAX_DATA_BYTES: u64 = 512 << 20;
/// The files built into the binary, so that a shipped scenario runs in any folder.
const SHIPPED: [(&str, &str); 1] = [(
    "shipped:europe.gml",
    include_str!("../../topologies/europe.gml"),
)];

/// A file's text, whichever Unicode form its byte-order mark names.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let too_large = || {
        format!(
            "{} is over the limit of {} MiB",
            path.display(),
            limit >> 20
        )
    };
    let file =
        std::fs::File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let size = file.metadata()?.len();
    ensure!(size <= limit, too_large());
    let mut text = String::with_capacity(size as usize);
    let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file.take(limit + 1));
    decoder
        .read_to_string(&mut text)
        .with_context(|| format!("cannot read {} as text; save it as UTF-8", path.display()))?;
    ensure!(text.len() as u64 <= limit, too_large());
    Ok(text)
}

/// A digest as it is stored: its first 128 bits, in hexadecimal.
pub fn digest_text(hash: blake3::Hash) -> String {
    hash.to_hex()[..32].into()
}

/// What is wrong with a data file, and on which line.
#[derive(Debug)]
pub struct Flaw {
    pub line: Option<usize>,
    pub message: String,
}

impl Flaw {
    fn new(line: Option<usize>, message: impl ToString) -> Self {
        Self {
            line,
            message: message.to_string(),
        }
    }

    fn at<T>(line: usize, message: impl ToString) -> Result<T, Self> {
        Err(Self::new(Some(line), message))
    }

    fn whole<T>(message: impl ToString) -> Result<T, Self> {
        Err(Self::new(None, message))
    }
}

/// One file, read in one way.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Reading {
    name: String,
    way: String,
}

#[derive(Default)]
struct Loaded {
    values: BTreeMap<Reading, Arc<dyn Any + Send + Sync>>,
    digests: BTreeMap<String, String>,
    remarks: BTreeSet<String>,
}

/// The files that a scenario names, found from its folder.
pub struct Files {
    folder: PathBuf,
    loaded: Mutex<Loaded>,
}

impl Files {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            loaded: Mutex::default(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn loaded(&self) -> MutexGuard<'_, Loaded> {
        self.loaded.lock().expect("no reader panics")
    }

    /// The digest of each file read so far, by the name that the scenario gives it.
    pub fn digests(&self) -> BTreeMap<String, String> {
        self.loaded().digests.clone()
    }

    /// What the user should know of how the files were read.
    pub fn remarks(&self) -> Vec<String> {
        self.loaded().remarks.iter().cloned().collect()
    }

    pub fn add_remark(&self, name: &str, sentence: &str) {
        self.loaded().remarks.insert(format!("{name}: {sentence}"));
    }

    /// `way` tells apart the ways in which one file is parsed.
    pub fn load<T: Any + Send + Sync>(
        &self,
        name: &str,
        way: &str,
        parse: impl FnOnce(&str, &mut Remarks) -> Result<T, Flaw>,
    ) -> Result<Arc<T>> {
        let reading = Reading {
            name: name.to_owned(),
            way: way.to_owned(),
        };
        let mut loaded = self.loaded();
        if let Some(Ok(known)) = loaded.values.get(&reading).cloned().map(Arc::downcast) {
            return Ok(known);
        }

        let text = match SHIPPED.iter().find(|(known, _)| *known == name) {
            Some((_, text)) => (*text).to_owned(),
            None => read_text(&self.folder.join(name), MAX_DATA_BYTES)?,
        };
        let mut remarks = Remarks::default();
        let value = parse(&text, &mut remarks).map_err(|Flaw { line, message }| match line {
            Some(line) => anyhow!("{name}:{line}: {message}"),
            None => anyhow!("{name}: {message}"),
        })?;

        let value = Arc::new(value);
        let digest = digest_text(blake3::hash(text.as_bytes()));
        loaded.values.insert(reading, value.clone());
        loaded.digests.insert(name.to_owned(), digest);
        drop(loaded);

        for sentence in remarks.sentences() {
            self.add_remark(name, &sentence);
        }
        Ok(value)
    }
}
