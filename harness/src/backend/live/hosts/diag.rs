//! Messages of sock_diag(7). Their crate is written for an older netlink-packet-core, and this fits them to ours.

use netlink_packet_core::{
    DecodeError, DecodeErrorKind, EmitWriter, Emitable, EncodeError, NetlinkDeserializable,
    NetlinkHeader, NetlinkMessagePayload,
};
use netlink_packet_core_of_diag::{Emitable as _, ParseableParametrized};
use netlink_packet_sock_diag::SockDiagMessage;

pub struct Diag {
    /// `SOCK_DIAG_BY_FAMILY` or `SOCK_DESTROY`.
    pub message_type: u16,
    pub message: SockDiagMessage,
}

impl Emitable for Diag {
    fn emit_value(&self, out: &mut EmitWriter) -> Result<(), EncodeError> {
        let mut bytes = vec![0; self.message.buffer_len()];
        self.message.emit(&mut bytes);
        out.append(&bytes);
        Ok(())
    }
}

impl NetlinkMessagePayload for Diag {
    fn message_type(&self) -> u16 {
        self.message_type
    }
}

impl NetlinkDeserializable for Diag {
    fn deserialize(header: &NetlinkHeader, payload: &[u8]) -> Result<Self, DecodeError> {
        let message = SockDiagMessage::parse_with_param(payload, header.message_type)
            .map_err(|error| DecodeError::new(DecodeErrorKind::InvalidValue, error.to_string()))?;

        Ok(Self {
            message_type: header.message_type,
            message,
        })
    }
}
