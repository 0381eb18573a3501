//! Users' data files: latency matrices, topologies, link traces and movement. Each is read once, however many trials use it.

mod cells;
pub mod generate;
pub mod matrix;
pub mod movement;
pub mod topology;
pub mod trace;

use std::any::Any;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, ensure};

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
    fn at<T>(line: usize, message: impl Into<String>) -> Result<T, Self> {
        Err(Self {
            line: Some(line),
            message: message.into(),
        })
    }

    fn whole<T>(message: impl Into<String>) -> Result<T, Self> {
        Err(Self {
            line: None,
            message: message.into(),
        })
    }
}

type Parsed = Arc<dyn Any + Send + Sync>;

/// The files that a scenario names, found from its folder.
pub struct Files {
    folder: PathBuf,
    parsed: Mutex<BTreeMap<(String, String), Parsed>>,
    digests: Mutex<BTreeMap<String, String>>,
}

impl Files {
    pub fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            parsed: Mutex::default(),
            digests: Mutex::default(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The digest of each file read so far, by the name that the scenario gives it.
    pub fn digests(&self) -> BTreeMap<String, String> {
        self.digests.lock().expect("no reader panics").clone()
    }

    /// `reading` tells apart the ways in which one file is parsed.
    pub fn load<T: Any + Send + Sync>(
        &self,
        name: &str,
        reading: &str,
        parse: impl FnOnce(&str) -> Result<T, Flaw>,
    ) -> Result<Arc<T>> {
        let mut parsed = self.parsed.lock().expect("no reader panics");
        let key = (name.to_owned(), reading.to_owned());
        if let Some(known) = parsed
            .get(&key)
            .and_then(|known| known.clone().downcast().ok())
        {
            return Ok(known);
        }
        let text = match SHIPPED.iter().find(|(known, _)| *known == name) {
            Some((_, text)) => (*text).to_owned(),
            None => read_text(&self.folder.join(name), MAX_DATA_BYTES)?,
        };
        let value = Arc::new(parse(&text).map_err(|Flaw { line, message }| match line {
            Some(line) => anyhow!("{name}:{line}: {message}"),
            None => anyhow!("{name}: {message}"),
        })?);
        self.digests
            .lock()
            .expect("no reader panics")
            .insert(name.to_owned(), digest_text(blake3::hash(text.as_bytes())));
        parsed.insert(key, value.clone());
        Ok(value)
    }
}
