//! Finding a run's images again.

use std::path::{Path, PathBuf};

use image::RgbImage;
use leukos_io::{Frame, read_photo};
use serde::{Deserialize, Serialize};

use super::{Footprint, Run};
use crate::phase::{self, BackgroundChoice, Capture, Optics};
use crate::{Error, Result};

/// Where and how a run's images were read. It stays out of the summary, which people pass on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    /// The folder that the sources' paths count from.
    directory: String,
    /// The run's folder, as given.
    output: String,
    /// `None` for photos.
    phase: Option<phase::Settings>,
}

/// One photo or one frame.
pub enum Image {
    Photo(RgbImage),
    /// Free of background.
    Phase(Frame, Optics),
}

/// A run's source images. The last capture stays open.
pub struct Sources {
    /// Folders to look in.
    bases: Vec<PathBuf>,
    phase: Option<phase::Settings>,
    capture: Option<(PathBuf, Capture)>,
}

impl Origin {
    pub fn here(output: &Path, phase: Option<phase::Settings>) -> Self {
        let directory = std::env::current_dir().unwrap_or_default();
        Self { directory: directory.display().to_string(), output: output.display().to_string(), phase }
    }
}

impl Run {
    pub(crate) fn sources(&self) -> Result<Sources> {
        let Origin { directory, output, phase } = self.setting("origin")?;
        // The run may have moved together with its images.
        let here = std::path::absolute(&self.folder).unwrap_or_default();
        let depth =
            Path::new(&output).components().filter(|part| *part != std::path::Component::CurDir).count();
        let moved =
            here.ancestors().nth(depth).filter(|base| base.join(&output) == here).map(Path::to_path_buf);
        Ok(Sources { bases: [directory.into()].into_iter().chain(moved).collect(), phase, capture: None })
    }
}

impl Sources {
    /// Where a source is now.
    pub fn path(&self, source: impl AsRef<Path>) -> PathBuf {
        let mut places = self.bases.iter().map(|base| base.join(&source));
        places.find_map(|place| place.canonicalize().ok()).unwrap_or_else(|| self.bases[0].join(&source))
    }

    /// The image that a cell was found in.
    pub fn read(&mut self, source: &str, frame: usize, footprint: &Footprint) -> Result<Image> {
        let path = self.path(source);
        let changed = || {
            Error::unsuitable(
                &path,
                "has changed since it was analysed",
                "put the original back, or analyse it again",
            )
        };
        let (image, size) = match self.phase.clone() {
            None => {
                let photo = read_photo(&path)?;
                let size = [photo.width() as usize, photo.height() as usize];
                (Image::Photo(photo), size)
            }
            Some(mut settings) => {
                if let BackgroundChoice::File(file) = &mut settings.background {
                    *file = self.path(&file);
                }
                let open = match self.capture.take().filter(|(open, _)| *open == path) {
                    Some(open) => open,
                    None => (path.clone(), Capture::open(&path, &settings)?),
                };
                let (_, capture) = self.capture.insert(open);
                let phase = capture
                    .frame(Some(frame).filter(|&frame| frame < capture.frames()).ok_or_else(changed)?)?;
                let size = [phase.width, phase.height];
                (Image::Phase(phase, capture.optics()), size)
            }
        };
        if size == footprint.image { Ok(image) } else { Err(changed()) }
    }
}
