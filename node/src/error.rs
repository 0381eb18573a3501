/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The message is longer than [`Config::longest_message`](crate::Config::longest_message).
    #[error("a message of {0} bytes is over the limit")]
    TooLong(usize),
    /// This node has not been admitted yet, or has left.
    #[error("this node is not in a game")]
    NotInGame,
    /// The settings cannot be used.
    #[error("bad settings: {0}")]
    Config(&'static str),
    /// Nobody answered.
    #[error("nobody answered: check the address, and that both sides have the same key")]
    NoAnswer,
    /// The game would not have this node.
    #[error("the game is full or plays another mode")]
    Refused,
    /// The operating system refused.
    #[error("could not {0}")]
    Io(&'static str, #[source] std::io::Error),
}

impl Error {
    pub(crate) fn without_randomness(
        cause: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::Io("get random bytes", std::io::Error::other(cause))
    }

    pub(crate) fn unless_within(limit: usize, payload: &[u8]) -> Result<(), Self> {
        if payload.len() > limit {
            return Err(Self::TooLong(payload.len()));
        }
        Ok(())
    }
}
