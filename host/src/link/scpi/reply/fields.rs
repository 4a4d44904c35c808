//! The replies that the link itself has to understand.

/// The vendor, model, serial number and firmware in a reply to `*IDN?`. GW Instek's meters leave out the third field.
pub fn identity(line: &str) -> Option<(&str, &str, Option<&str>, &str)> {
    let fields: Vec<&str> = line.splitn(4, ',').map(str::trim).collect();
    let is_reading = |field: &str| field.contains('.') && field.parse::<f64>().is_ok();
    match fields[..] {
        _ if !line.starts_with(char::is_alphabetic) => None,
        [vendor, model, serial, firmware] => Some((vendor, model, Some(serial), firmware)),
        [vendor, model, firmware] if !is_reading(model) => Some((vendor, model, None, firmware)),
        _ => None,
    }
}

/// The integer that a reply starts with. `0`, `+0,"No error"` and `0 No Error` all occur. `0.000` is a reading.
pub fn error_code(reply: &str) -> Option<i32> {
    reply.trim_start().split([',', ' ', '\t', ':', ';', '"']).next()?.parse().ok()
}
