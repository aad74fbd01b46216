//! The networks that can be trained.

use leukos_nn::{Description, Layer};
use serde::{Deserialize, Serialize};

use super::input::Preprocessing;

/// A kind of network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Architecture {
    /// The second paper's network, on colours, nucleus and ROC.
    #[default]
    RocCnn,
    /// The same on colours alone.
    RgbCnn,
}

impl Architecture {
    /// Every architecture.
    pub const ALL: [Self; 2] = [Self::RocCnn, Self::RgbCnn];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        ["roc-cnn", "rgb-cnn"][self as usize]
    }

    pub(super) fn preprocessing(self) -> Preprocessing {
        Preprocessing { side: 200, masks: self == Self::RocCnn, mean: [0.5; 3], deviation: [0.25; 3] }
    }

    /// Its layers, for a number of classes.
    pub fn description(self, classes: usize) -> Description {
        let convolution = |name, channels| Layer::convolution(name, channels, 3).relu();
        Description::sequence(
            self.preprocessing().shape(),
            [
                convolution("conv1", 32).pooled(),
                convolution("conv2", 32).normalised().pooled(),
                convolution("conv3", 64),
                convolution("conv4", 64).normalised().pooled(),
                convolution("conv5", 128),
                convolution("conv6", 128).normalised().pooled(),
                convolution("conv7", 256).pooled(),
                Layer::dense("dense1", 176).relu(),
                Layer::dense("dense2", 64).relu(),
                Layer::dense("head", classes),
            ],
        )
    }
}
