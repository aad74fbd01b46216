//! The networks that can be trained, and what suits each.

use leukos_nn::{Description, Layer, Rule, imagenet};
use serde::{Deserialize, Serialize};

use super::input::{Centred, Preprocessing, Whole};

/// A kind of network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Architecture {
    /// The built-in model's: three stages of ResNet-18 on the outlined cell, in standardised colours.
    #[default]
    CellResnet,
    /// The second paper's network, on colours, nucleus and ROC.
    RocCnn,
    /// The same on colours alone.
    RgbCnn,
    /// VGG16, from ImageNet.
    Vgg16,
    /// ResNeXt-50 32×4d, from ImageNet.
    Resnext50,
    /// MobileNetV2, from ImageNet.
    MobilenetV2,
    /// MnasNet-B1, from ImageNet.
    Mnasnet,
    /// ResNet-18, from ImageNet.
    Resnet18,
}

/// How a network is trained unless the user says otherwise.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Recipe {
    pub optimizer: Rule,
    pub learning_rate: f64,
    pub weight_decay: f32,
    pub batch: usize,
    pub label_smoothing: f32,
    /// The share of the cell network's views that keep the looks of their laboratory.
    pub unvaried: f64,
    /// How many times as often as usual it is shown stand-ins for the precursors that its data lack.
    pub stand_ins: f64,
    /// Whether the model is the mean of the later steps' weights, rather than the best epoch. Steps that
    /// do equally well on validation do very differently in other laboratories.
    pub averaged: bool,
}

impl Architecture {
    /// Every architecture.
    pub const ALL: [Self; 8] = [
        Self::CellResnet,
        Self::RocCnn,
        Self::RgbCnn,
        Self::Vgg16,
        Self::Resnext50,
        Self::MobilenetV2,
        Self::Mnasnet,
        Self::Resnet18,
    ];

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        ["cell-resnet", "roc-cnn", "rgb-cnn", "vgg16", "resnext50", "mobilenet-v2", "mnasnet", "resnet18"]
            [self as usize]
    }

    /// Where on huggingface.co its ImageNet weights are. The paper's networks start from random ones.
    pub fn repository(self) -> Option<&'static str> {
        match self {
            Self::RocCnn | Self::RgbCnn => None,
            Self::Vgg16 => Some("timm/vgg16.tv_in1k"),
            Self::Resnext50 => Some("timm/resnext50_32x4d.tv_in1k"),
            Self::MobilenetV2 => Some("timm/mobilenetv2_100.ra_in1k"),
            Self::Mnasnet => Some("timm/mnasnet_100.rmsp_in1k"),
            Self::CellResnet => Some("timm/resnet18.tv_in1k"),
            Self::Resnet18 => Some("timm/resnet18.a1_in1k"),
        }
    }

    /// Its layers, for a number of classes.
    pub fn description(self, classes: usize) -> Description {
        match self {
            Self::CellResnet => {
                Description { input: self.preprocessing().shape(), ..imagenet::resnet18_stages(3, classes) }
            }
            Self::RocCnn | Self::RgbCnn => self.papers_network(classes),
            Self::Vgg16 => imagenet::vgg16(classes),
            Self::Resnext50 => imagenet::resnext50(classes),
            Self::MobilenetV2 => imagenet::mobilenet_v2(classes),
            Self::Mnasnet => imagenet::mnasnet(classes),
            Self::Resnet18 => imagenet::resnet18(classes),
        }
    }

    pub(super) fn preprocessing(self) -> Preprocessing {
        match self {
            Self::CellResnet => Preprocessing::Centred(Centred { side: 96, width: 1.75, views: 2 }),
            Self::RocCnn | Self::RgbCnn => Preprocessing::Whole(Whole {
                side: 200,
                masks: self == Self::RocCnn,
                mean: [0.5; 3],
                deviation: [0.25; 3],
            }),
            _ => Preprocessing::Whole(Whole {
                side: 224,
                masks: false,
                mean: [0.485, 0.456, 0.406],
                deviation: [0.229, 0.224, 0.225],
            }),
        }
    }

    /// The papers' pretrained networks take smaller batches, so that a few hundred cells give enough steps.
    pub(super) fn recipe(self, optimizer: Option<Rule>) -> Recipe {
        let optimizer = optimizer.unwrap_or(match self {
            Self::CellResnet => Rule::Muon,
            Self::RocCnn | Self::RgbCnn | Self::Vgg16 => Rule::Sgd,
            _ => Rule::AdamW,
        });
        let (learning_rate, weight_decay) = if optimizer == Rule::Sgd { (0.01, 5e-4) } else { (1e-3, 0.01) };
        // Large steps need a batch norm that follows them, or Muon's even ones.
        let learning_rate = match self {
            Self::Vgg16 => learning_rate / 10.0,
            Self::CellResnet if optimizer != Rule::Muon => 0.3 * learning_rate,
            _ => learning_rate,
        };
        let (batch, label_smoothing) = match self {
            Self::CellResnet => (64, 0.05),
            Self::RocCnn | Self::RgbCnn => (32, 0.0),
            _ => (16, 0.0),
        };
        let averaged = self == Self::CellResnet;
        Recipe {
            optimizer,
            learning_rate,
            weight_decay,
            batch,
            label_smoothing,
            unvaried: 0.0,
            stand_ins: 1.0,
            averaged,
        }
    }

    fn papers_network(self, classes: usize) -> Description {
        let convolution = |name, channels| Layer::convolution(name, channels, 3).relu();
        Description::sequence(
            self.preprocessing().shape(),
            [
                convolution("conv1", 32).pooled(),
                convolution("conv2", 32).normalised("conv2.norm").pooled(),
                convolution("conv3", 64),
                convolution("conv4", 64).normalised("conv4.norm").pooled(),
                convolution("conv5", 128),
                convolution("conv6", 128).normalised("conv6.norm").pooled(),
                convolution("conv7", 256).pooled(),
                Layer::dense("dense1", 176).relu(),
                Layer::dense("dense2", 64).relu(),
                Layer::dense("head", classes),
            ],
        )
    }
}
