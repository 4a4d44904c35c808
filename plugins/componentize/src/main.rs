//! Wraps a core module as a component. It stands apart from labgate, which cannot be built without the components.

fn main() -> anyhow::Result<()> {
    let [_, module, component] = &std::env::args_os().collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: labgate-componentize MODULE COMPONENT");
    };
    let mut encoder = wit_component::ComponentEncoder::default().validate(true).module(&std::fs::read(module)?)?;
    Ok(std::fs::write(component, encoder.encode()?)?)
}
