//! Finding a run's images again.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use image::RgbImage;
use leukos_io::{Frame, read_photo};
use serde::{Deserialize, Serialize};

use super::Run;
use super::cells::Place;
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
    last: Option<Source>,
}

/// A photo or an open capture, which any thread may read.
#[derive(Clone)]
pub struct Source {
    path: PathBuf,
    capture: Option<Arc<Capture>>,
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
        Ok(Sources { bases: [directory.into()].into_iter().chain(moved).collect(), phase, last: None })
    }
}

impl Sources {
    /// Where a source is now.
    pub fn path(&self, source: impl AsRef<Path>) -> PathBuf {
        let mut places = self.bases.iter().map(|base| base.join(&source));
        places.find_map(|place| place.canonicalize().ok()).unwrap_or_else(|| self.bases[0].join(&source))
    }

    /// The file that holds a source's images.
    pub fn open(&mut self, source: &str) -> Result<Source> {
        let path = self.path(source);
        let Some(mut settings) = self.phase.clone() else { return Ok(Source { path, capture: None }) };
        if let BackgroundChoice::File(file) = &mut settings.background {
            *file = self.path(&file);
        }
        let open = match self.last.take().filter(|last| last.path == path) {
            Some(last) => last,
            None => Source { capture: Some(Capture::open(&path, &settings)?.into()), path },
        };
        Ok(self.last.insert(open).clone())
    }
}

impl Source {
    /// The image that a cell was found in.
    pub fn read(&self, Place { frame, footprint, .. }: &Place) -> Result<Image> {
        let changed = || {
            Error::unsuitable(
                &self.path,
                "has changed since it was analysed",
                "put the original back, or analyse it again",
            )
        };
        let (size, image) = match &self.capture {
            None => {
                let photo = read_photo(&self.path)?;
                ([photo.width() as usize, photo.height() as usize], Image::Photo(photo))
            }
            Some(capture) if *frame < capture.frames() => {
                let phase = capture.frame(*frame)?;
                ([phase.width, phase.height], Image::Phase(phase, capture.optics()))
            }
            Some(_) => return Err(changed()),
        };
        if size == footprint.image { Ok(image) } else { Err(changed()) }
    }
}
