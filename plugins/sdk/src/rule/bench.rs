//! Finding on the bench what a rule's settings name.

use super::{Bench, Instrument, Place, Problem};
use crate::{Quantity, exact, hint};

impl Bench {
    /// A problem is at `/instrument`.
    pub fn find(&self, alias: &str) -> Result<Instrument, Problem> {
        let all = self.instruments();
        let aliases: Vec<String> = all.iter().map(Instrument::alias).collect();
        all.into_iter().find(|instrument| instrument.alias() == alias).ok_or_else(|| {
            let hint = hint(alias, aliases.iter().map(String::as_str).collect());
            Problem::new("/instrument", format!("there is no instrument `{alias}`; {hint}"))
        })
    }

    /// None until the instrument's channels are known; the host validates again then.
    pub fn place(&self, alias: &str, channel: &str, quantity: &str) -> Result<Option<Place>, Problem> {
        let instrument = self.find(alias)?;
        let Some(channels) = instrument.channels() else { return Ok(None) };
        let mut place = Place::find(&channels, channel, quantity)?;
        place.choices = instrument.choices(&place.channel, &place.quantity.name);
        let setpoint = place.quantity.name.strip_prefix("measured-");
        // A measurement has no rating of its own, and overshoots that of its setpoint by little.
        if let Some(Ok(Place { quantity: Quantity { min: Some(min), max: Some(max), .. }, .. })) =
            setpoint.map(|setpoint| Place::find(&channels, &place.channel, setpoint))
        {
            let margin = (max - min) / 10.0;
            place.quantity.min.get_or_insert(exact(min - margin));
            place.quantity.max.get_or_insert(exact(max + margin));
        }
        Ok(Some(place))
    }
}
