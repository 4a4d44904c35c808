//! The plugin author's loop: a new project, its component, its cases, and its place in the plugin folder.

mod build;
mod cases;
mod install;
mod scaffold;
mod trial;

pub use build::build;
pub use cases::Cases;
pub use install::install;
pub use scaffold::{Kind, Language, check_name, scaffold};
pub use trial::{Outcome, run_cases};

use crate::home::Home;

/// A home that shares only the compile cache with the operator's. It lasts as long as the folder is kept.
fn scratch_home(home: &Home) -> std::io::Result<(Home, tempfile::TempDir)> {
    let (mut home, folder) = (home.clone(), tempfile::tempdir()?);
    home.move_to(folder.path().into());
    Ok((home, folder))
}
