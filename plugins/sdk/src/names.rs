//! Comparing names.

/// Whether a channel is `outer` or a part of it.
pub fn is_within(channel: &str, outer: &str) -> bool {
    channel.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The nearest valid name, or all of them.
pub fn hint(wrong: &str, valid: Vec<&str>) -> String {
    let likeness = |name: &str| strsim::jaro_winkler(&wrong.to_lowercase(), &name.to_lowercase());
    // Of equals, the first is the nearest.
    match valid.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "there are none".into(),
        Some(nearest) if likeness(nearest) > 0.75 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("choose one of: {}", valid.join(", ")),
    }
}
