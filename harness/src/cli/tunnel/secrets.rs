//! The key that a LAN's members share, and a machine's own.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use laglab_node::Identity;

use crate::data::read_text;

pub const KEY_VARIABLE: &str = "LAGLAB_KEY";
/// Anyone who records a datagram can try guesses at the key.
const SHORTEST_KEY: usize = 16;
const LONGEST_KEY_FILE: u64 = 1 << 16;
const OWNER_ONLY: u32 = 0o600;

/// White space around it is no part of it, so every editor saves the same key.
pub fn shared_key(file: Option<&Path>) -> Result<String> {
    let key = match file {
        Some(file) => read_text(file, LONGEST_KEY_FILE)?,
        None => std::env::var(KEY_VARIABLE).unwrap_or_default(),
    };
    ensure!(
        key.trim().len() >= SHORTEST_KEY,
        "the members need one secret of at least {SHORTEST_KEY} characters, in ${KEY_VARIABLE} or `--key-file`; `openssl rand -hex 16` makes one"
    );
    Ok(key.trim().into())
}

/// Makes the file if it is not there.
pub fn identity_in(path: &Path) -> Result<Identity> {
    let failure = || format!("cannot use {} as an identity", path.display());
    match File::options()
        .write(true)
        .create_new(true)
        .mode(OWNER_ONLY)
        .open(path)
    {
        Ok(mut file) => file
            .write_all(&Identity::generate()?.to_bytes())
            .with_context(failure)?,
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        Err(error) => return Err(error).with_context(failure),
    }

    let secret = std::fs::read(path).with_context(failure)?.try_into().ok();
    let secret = secret
        .context("it is not one that laglab made; give a new file's name")
        .with_context(failure)?;
    Ok(Identity::from_bytes(secret))
}
