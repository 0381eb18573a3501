/// A seed for one named use, unrelated to the seed of any other use or index.
pub fn derive_seed(seed: u64, purpose: &str, index: u64) -> u64 {
    let mut hasher = blake3::Hasher::new();
    hasher
        .update(&seed.to_le_bytes())
        .update(&index.to_le_bytes())
        .update(purpose.as_bytes());
    first_word(&hasher)
}

pub(crate) fn first_word(hasher: &blake3::Hasher) -> u64 {
    u64::from_le_bytes(
        *hasher
            .finalize()
            .as_bytes()
            .first_chunk()
            .expect("a hash has 32 bytes"),
    )
}
