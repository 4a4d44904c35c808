//! What a status code says about the request that got it.

use opcua::types::StatusCode;

/// The server lacks the service, or this use of it.
const UNSUPPORTED: [StatusCode; 6] = [
    StatusCode::BadServiceUnsupported,
    StatusCode::BadNotSupported,
    StatusCode::BadNotImplemented,
    StatusCode::BadHistoryOperationUnsupported,
    StatusCode::BadTimestampNotSupported,
    StatusCode::BadTimestampsToReturnInvalid,
];

const DECLINED: [StatusCode; 5] = [
    StatusCode::BadNothingToDo,
    StatusCode::BadTooManyOperations,
    StatusCode::BadUserAccessDenied,
    StatusCode::BadRequestNotAllowed,
    StatusCode::BadHistoryOperationInvalid,
];

/// The server has lost track of the device behind it, or has itself failed on the way. An exception anywhere in a
/// method's code comes back as BadInternalError or BadUnexpectedError.
const UNDECIDED: [StatusCode; 16] = [
    StatusCode::BadTimeout,
    StatusCode::BadRequestTimeout,
    StatusCode::BadCommunicationError,
    StatusCode::BadConnectionClosed,
    StatusCode::BadUnknownResponse,
    StatusCode::BadInternalError,
    StatusCode::BadUnexpectedError,
    StatusCode::BadOutOfMemory,
    StatusCode::BadDeviceFailure,
    StatusCode::BadEncodingError,
    StatusCode::BadResponseTooLarge,
    StatusCode::BadRequestInterrupted,
    StatusCode::BadRequestCancelledByClient,
    StatusCode::BadOperationAbandoned,
    StatusCode::BadShutdown,
    StatusCode::BadServerHalted,
];

pub(super) fn is_unsupported(status: StatusCode) -> bool {
    is_among(status, &UNSUPPORTED)
}

/// Whether a server answers a whole request with this status before it acts on any part, and keeps the session.
pub(super) fn is_refusal(status: StatusCode) -> bool {
    is_unsupported(status) || is_among(status, &DECLINED)
}

/// Whether a write or a call that got this bad status may yet have been carried out.
pub(super) fn is_undecided(status: StatusCode) -> bool {
    is_among(status, &UNDECIDED)
}

/// The lower half of a code is flags.
fn is_among(status: StatusCode, codes: &[StatusCode]) -> bool {
    codes.iter().any(|code| code.bits() >> 16 == status.bits() >> 16)
}

/// The name without the flag bits, or the number of a vendor's own code.
pub(super) fn status_name(status: StatusCode) -> String {
    let code = status.sub_code();
    if is_among(status, &[StatusCode::from_category(code)]) {
        code.name().to_owned()
    } else {
        format!("0x{:08X}", status.bits())
    }
}
