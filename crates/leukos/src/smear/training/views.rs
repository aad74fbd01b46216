//! What the cell network sees in training: cells as other laboratories would show them, and cells spoiled on purpose.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg;

use super::graft::Graft;
use super::{faults, precursors, repaint, traits};
use crate::smear::Doubt;
use crate::smear::classes::{ERYTHROBLAST, IMMATURE, PLATELET};
use crate::smear::input::Centred;
use crate::smear::model::Card;
use crate::smear::raster::{Point, distance, mix};
use crate::smear::scene::{Dice, Pose, Scene, edge};
use crate::smear::specimen::{CYTOPLASM, Specimen};

/// A fault that can be made of a cell of `class`, at times. Precursors are made only if the data `lack` their class,
/// and `emphasis` times as often as usual.
pub fn fault_for(
    class: &str,
    card: &Card,
    lack: impl Fn(&str) -> bool,
    emphasis: f64,
    random: &mut Pcg64Mcg,
) -> Option<Doubt> {
    use Doubt::{BlastLike, Blurred, Doublet, Immature, NoCell, NucleatedRed, Smudged};
    let precursor = match class {
        "neutrophil" => Some((Immature, 0.25)),
        "monocyte" => Some((Immature, 0.2)),
        "lymphocyte" => Some((NucleatedRed, 0.15)),
        _ => None,
    };
    if let Some((fault, share)) = precursor
        && fault.precursor().is_some_and(lack)
        && card.output_of(fault).is_some()
        && random.random_bool(emphasis * share)
    {
        return Some(fault);
    }
    let (share, faults): (f32, &[Doubt]) = match class {
        "lymphocyte" | "monocyte" | IMMATURE => {
            (0.2, &[NoCell, Blurred, Doublet, Smudged, Smudged, BlastLike, BlastLike, BlastLike])
        }
        PLATELET => (0.1, &[NoCell]),
        _ => (0.09, &[NoCell, Blurred, Doublet]),
    };
    faults.choose(random).copied().filter(|_| random.random::<f32>() < share)
}

/// What a view's cell is made of.
#[derive(Clone, Copy)]
pub enum Making {
    /// A cell of its class.
    Real,
    /// Another granulocyte, which is to be made a basophil.
    Basophil,
    /// The first specimen's cytoplasm, and the second one's nucleus.
    Graft(&'static Graft),
}

/// What a view is to show.
pub struct Subject<'a> {
    pub class: &'a str,
    pub fault: Option<Doubt>,
    pub making: Making,
    /// Otherwise it keeps the looks of its own laboratory. So must spoiled cells, or those looks alone would clear a cell.
    pub varied: bool,
}

/// `other` is some second cell.
pub fn view(
    centred: Centred,
    [cell, other]: [Specimen; 2],
    Subject { class, fault, making, varied }: Subject,
    random: &mut Pcg64Mcg,
) -> Scene {
    let (side, core) = (centred.side, centred.side as f32 / centred.width);
    let centre = [(); 2].map(|()| (side - 1) as f32 / 2.0 + random.within(0.08 * core));
    let step = random.factor(1.22);
    let pose = Pose::random(cell.centre(), centre, step, 1.12, random);
    let whole = cell.extent(CYTOPLASM);
    let diameter = (whole.1 / step).clamp(0.8 * core, 1.6 * core);
    // A lymphocyte makes a blast only by its size among the red cells, so those must stay in sight.
    // Without them a small lymphocyte also looks like a platelet or an erythroblast, and is far likelier.
    let needs_surroundings = fault == Some(Doubt::NoCell)
        || (fault, class) == (Some(Doubt::BlastLike), "lymphocyte")
        || (([PLATELET, ERYTHROBLAST].contains(&class) || fault == Some(Doubt::NucleatedRed))
            && random.random_bool(0.7));
    let mut scene = match fault {
        _ if let Making::Graft(graft) = making => graft.scene([cell, other], side, pose, random),
        Some(Doubt::NoCell) => faults::no_cell(cell, side, whole, core, random),
        Some(Doubt::Doublet) => faults::doublet([cell, other], side, pose, random),
        Some(Doubt::Smudged) => faults::smudge(cell, side, pose, random),
        Some(Doubt::BlastLike) => faults::blast(cell, side, pose, core, needs_surroundings, random),
        Some(Doubt::Immature) => precursors::immature(cell, class == "monocyte", side, pose, whole, random),
        Some(Doubt::NucleatedRed) => precursors::nucleated_red(cell, side, pose, whole, random),
        None if varied && class == "lymphocyte" && random.random_bool(0.22) => {
            faults::small_lymphocyte(cell, side, pose, core, random)
        }
        _ if varied && class != PLATELET && random.random::<f32>() < 0.2 => {
            contracted(cell, side, pose, whole, random)
        }
        _ => Scene::of(cell, side, pose),
    };
    if varied && class == "neutrophil" && fault.is_none() && random.random_bool(0.05) {
        repaint::part_lobes(&mut scene, centre, diameter, random);
    }
    if let Making::Basophil = making {
        traits::granulate(&mut scene, diameter, random);
    } else if varied && !matches!(fault, Some(Doubt::NoCell | Doubt::NucleatedRed)) {
        traits::vary(&mut scene, class, diameter, random);
    }
    let spoil_focus = |scene: &mut Scene, random: &mut Pcg64Mcg| {
        if fault == Some(Doubt::Blurred) {
            scene.defocus(diameter * random.random_range(0.06..0.13));
        }
    };
    if !varied {
        spoil_focus(&mut scene, random);
        return scene;
    }
    if fault.is_none() && random.random_bool(0.07) {
        let away = (diameter + other.extent(CYTOPLASM).1) / 2.0 * random.random_range(0.95..1.2);
        let beside = Pose::random(other.centre(), random.around(centre, away), 1.0, 1.1, random);
        scene.add_cell(&Scene::of(other, side, beside), false);
    }
    if !needs_surroundings && random.random::<f32>() < 0.3 {
        scene.fade_surroundings(0.04 * core, random.within(0.4).max(0.0));
    }
    scene.restain(diameter, random);
    spoil_focus(&mut scene, random);
    scene.rephotograph(diameter, random);
    match random.random_range(0..20) {
        0..4 if !needs_surroundings => {
            scene.crop(centre, diameter * if fault == Some(Doubt::Doublet) { 1.4 } else { 1.05 }, random)
        }
        4..6 => scene.clip(edge(centre, diameter * random.random_range(0.25..0.7), random)),
        _ => {}
    }
    scene
}

/// Less spread, as in the thick part of a film, so that the nucleus fills more of the cell.
fn contracted(
    cell: Specimen,
    side: usize,
    pose: Pose,
    (centre, diameter): (Point, f32),
    random: &mut Pcg64Mcg,
) -> Scene {
    let swelling = random.random_range(0.1..0.35);
    Scene::warped(cell, side, pose.step(), |point| {
        let source = pose.source(point);
        mix(source, centre, swelling * (1.0 - (2.0 * distance(source, centre) / diameter).powi(4)).max(0.0))
    })
}
