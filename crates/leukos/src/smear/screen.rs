//! Deciding whether a cell gets its likeliest name: by faults, by the map of embeddings, and by confidence.

use std::collections::BTreeMap;

use leukos_nn::{most_likely, softmax};
use leukos_som::{Hit, Verdict};
use serde::{Deserialize, Serialize};

use super::classes::{ERYTHROBLAST, IMMATURE, position};
use super::morphometry::{Measures, Norms};

/// What is no cell with more than this probability is dropped.
const SPURIOUS: f32 = 0.8;
/// The probability that a name needs: as a rule, with stand-ins for precursors, and after adapting.
const CONFIDENT: f32 = 0.55;
const WARY: f32 = 0.67;
const ADAPTED: f32 = 0.75;
const RARITY: f32 = 1.8;
/// The marrow's cells: each class, and what is said of a cell that may belong to it.
const PRECURSORS: [(&str, Doubt); 2] = [(IMMATURE, Doubt::Immature), (ERYTHROBLAST, Doubt::NucleatedRed)];

/// Why a cell gets no name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    /// It looks like red cells, or a deposit of stain.
    NoCell,
    /// It is out of focus.
    Blurred,
    /// It is two cells.
    Doublet,
    /// It is a bare, smeared nucleus.
    Smudged,
    /// It has a large nucleus and little cytoplasm.
    BlastLike,
    /// It may be a granulocyte whose nucleus has no lobes yet.
    Immature,
    /// It may be an erythroblast.
    NucleatedRed,
    /// It is as small as a platelet among its red cells, and the model has no class for those.
    Small,
    /// Its embedding lies far from every node of the model's map.
    Unfamiliar,
    /// No class is likely enough.
    Unsure,
}

/// A model's limits for naming a cell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Screen {
    /// Their logits follow those of the classes.
    pub faults: Vec<Doubt>,
    /// Logits are divided by this, so that probabilities match how often they come true.
    pub temperature: f32,
    /// The probability that a name needs, among classes and faults together.
    pub least_confidence: f32,
    /// The logarithm of how much rarer precursors are in blood than in training.
    #[serde(default)]
    pub rarity: f32,
    /// The part of that which also counts when an immature granulocyte, or an erythroblast, casts doubt on a normal name.
    #[serde(default)]
    pub discounts: [f32; 2],
    /// The logarithm of how much commoner lymphocytes are than the classes that they are taken for.
    #[serde(default)]
    pub abundance: f32,
    /// What an adapted model adds to the logarithm of the odds of each class that it was not shown.
    #[serde(default)]
    pub amends: BTreeMap<String, f32>,
    #[serde(default)]
    pub norms: Norms,
}

/// The answer for one cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// One for each of the model's classes, given that the cell belongs to one of them.
    pub probabilities: Vec<f32>,
    /// The strongest ground for giving no name, if it is strong enough.
    pub doubt: Option<Doubt>,
    /// That ground's strength over its limit, so above 1 with a doubt. `None` for a model that does not screen.
    pub strangeness: Option<f32>,
    /// The nearest node of the model's map.
    pub hit: Option<Hit>,
    /// Whether it is almost surely no cell at all.
    pub(super) spurious: bool,
}

impl Doubt {
    /// Those that a network learns beside its classes, from cells that are spoiled on purpose.
    pub(super) const FAULTS: [Self; 5] =
        [Self::NoCell, Self::Blurred, Self::Doublet, Self::Smudged, Self::BlastLike];

    /// The class of the marrow's cells that it suspects, if any.
    pub(super) fn precursor(self) -> Option<&'static str> {
        PRECURSORS.into_iter().find(|&(_, doubt)| doubt == self).map(|(class, _)| class)
    }

    /// In the words of the `reason` column.
    pub fn reason(self) -> &'static str {
        match self {
            Self::NoCell => "not like a white cell",
            Self::Blurred => "out of focus",
            Self::Doublet => "two cells",
            Self::Smudged => "smudged or broken",
            Self::BlastLike => "large nucleus with little cytoplasm",
            Self::Immature => "like an immature granulocyte",
            Self::NucleatedRed => "like a nucleated red cell",
            Self::Small => "as small as a platelet",
            Self::Unfamiliar => "unlike the cells that the model knows",
            Self::Unsure => "between classes",
        }
    }
}

impl Screen {
    /// Precursors that are not among `classes` are learned as faults.
    pub fn beside(classes: &[String]) -> Self {
        let lacking = PRECURSORS.into_iter().filter(|(class, _)| position(classes, class).is_none());
        let faults = Vec::from_iter(Doubt::FAULTS.into_iter().chain(lacking.map(|(_, fault)| fault)));
        // Stand-ins catch fewer precursors than real examples do, so low confidence must catch more.
        let least_confidence = if faults == Doubt::FAULTS { CONFIDENT } else { WARY };
        Self {
            faults,
            temperature: 1.0,
            least_confidence,
            rarity: RARITY,
            discounts: [0.7, RARITY],
            abundance: 0.8,
            amends: BTreeMap::new(),
            norms: Norms::default(),
        }
    }

    /// For a model that goes on to learn the classes `shown`. It grows surer of all that comes from their laboratory,
    /// of abnormal cells too, and learns by itself how rare the precursors are that it is not shown.
    pub fn continued(self, shown: &[String]) -> Self {
        let shows_precursors = PRECURSORS.iter().any(|(class, _)| position(shown, class).is_some());
        let rarity = if shows_precursors { RARITY } else { 0.0 };
        Self { least_confidence: ADAPTED, rarity, discounts: [0.0; 2], amends: BTreeMap::new(), ..self }
    }

    /// The logarithm of each class's odds: by the network, by the measures, and by how common it is.
    pub fn scores(&self, classes: &[String], logits: &[f32], measures: Measures) -> Vec<f32> {
        let terms = self.norms.evidence(classes, measures).into_iter().zip(logits).zip(classes);
        terms
            .map(|((evidence, logit), class)| evidence + logit / self.temperature + self.prior(class))
            .collect()
    }

    fn prior(&self, class: &str) -> f32 {
        let frequency = match class {
            IMMATURE | ERYTHROBLAST => -self.rarity,
            "lymphocyte" => self.abundance,
            _ => 0.0,
        };
        frequency + self.amends.get(class).unwrap_or(&0.0)
    }
}

impl Prediction {
    /// The answer of a model that names every cell.
    pub(super) fn unscreened(logits: &[f32]) -> Self {
        Self { probabilities: softmax(logits), doubt: None, strangeness: None, hit: None, spurious: false }
    }

    /// `seen` is a doubt that the segmenter raises.
    pub(super) fn new(
        (logits, measures): (&[f32], Measures),
        classes: &[String],
        screen: &Screen,
        verdict: Option<Verdict>,
        seen: Option<Doubt>,
    ) -> Self {
        let probabilities = softmax(&screen.scores(classes, logits, measures));
        let mut logits: Vec<f32> = logits.iter().map(|logit| logit / screen.temperature).collect();
        let precursors = PRECURSORS.map(|(name, _)| position(classes, name));
        for (class, discount) in precursors.into_iter().zip(screen.discounts) {
            class.into_iter().for_each(|class| logits[class] -= discount);
        }
        let all = softmax(&logits);
        let faults = &all[classes.len()..];
        // Frequencies and measures decide which class is likeliest, but must not earn a strange cell a normal name.
        let likeliest = most_likely(&probabilities);
        let rivals = precursors.map(|class| {
            class.filter(|_| !precursors.contains(&Some(likeliest))).map_or(0.0, |class| all[class])
        });
        let (faulty, rival) = (faults.iter().sum::<f32>(), rivals.iter().sum::<f32>());
        let confidence = probabilities[likeliest] * (1.0 - faulty - rival);
        let strength = (1.0 - confidence) / (1.0 - screen.least_confidence);
        // The doubt is put down to the largest of its three parts.
        let part = most_likely(&[faulty, rival, 1.0 - faulty - rival - confidence]);
        // Where several hold, the earlier one says more.
        let grounds = [
            (seen, 2.0 * f32::from(seen.is_some())),
            (screen.faults.get(most_likely(faults)).copied(), strength * f32::from(part == 0)),
            (Some(Doubt::Unfamiliar), verdict.map_or(0.0, |verdict| verdict.score)),
            (Some(if part == 1 { PRECURSORS[most_likely(&rivals)].1 } else { Doubt::Unsure }), strength),
        ];
        Self {
            doubt: grounds
                .iter()
                .find(|(_, strength)| strength.is_nan() || *strength > 1.0)
                .and_then(|ground| ground.0),
            strangeness: Some(grounds.iter().map(|ground| ground.1).fold(0.0, f32::max)),
            hit: verdict.and_then(|verdict| verdict.hit),
            spurious: screen
                .faults
                .iter()
                .zip(faults)
                .any(|(&fault, &probability)| fault == Doubt::NoCell && probability > SPURIOUS),
            probabilities,
        }
    }

    /// The position of the likeliest class, whether or not the cell is given its name.
    pub fn likeliest(&self) -> usize {
        most_likely(&self.probabilities)
    }

    /// The position of the cell's class; `None` is unidentified.
    pub fn class(&self) -> Option<usize> {
        self.doubt.is_none().then(|| self.likeliest())
    }
}

/// An embedding as the map takes it. Its length follows the picture's contrast more than the kind of cell.
pub(super) fn direction(embedding: Vec<f32>) -> impl Iterator<Item = f32> {
    let length = embedding.iter().map(|value| value * value).sum::<f32>().sqrt().max(1e-12);
    embedding.into_iter().map(move |value| value / length)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Precursors are four times rarer than in training.
    fn screen() -> Screen {
        let (faults, norms) = (Doubt::FAULTS.into(), Norms::default());
        Screen {
            faults,
            temperature: 2.0,
            least_confidence: 0.7,
            rarity: 4.0_f32.ln(),
            discounts: [0.0; 2],
            abundance: 0.0,
            amends: BTreeMap::new(),
            norms,
        }
    }

    /// A cell whose round nucleus takes this share of it.
    fn measures(share: f32) -> Measures {
        Measures::new([100.0, 100.0 * share, 100.0 * share], [0.3; 3], [1.0; 3])
    }

    /// Two classes, then the five faults, from their odds at the screen's temperature.
    fn predict_among(classes: [&str; 2], screen: &Screen, odds: [f32; 7], paired: bool) -> Prediction {
        let logits = odds.map(|odds| 2.0 * odds.max(1e-9).ln());
        let seen = paired.then_some(Doubt::Doublet);
        Prediction::new((&logits, measures(0.9)), &classes.map(String::from), screen, None, seen)
    }

    fn predict(odds: [f32; 7], paired: bool) -> Prediction {
        predict_among(["neutrophil", "lymphocyte"], &screen(), odds, paired)
    }

    #[test]
    fn a_precursors_rarity_shifts_the_probabilities_but_gives_no_doubtful_cell_a_normal_name() {
        for (odds, lymphocyte, likeliest, doubt) in [
            (0.25, 16.0 / 17.0, 0, None),
            (1.0, 0.8, 0, Some(Doubt::NucleatedRed)),
            (6.0, 0.4, 1, Some(Doubt::Unsure)),
            (16.0, 0.2, 1, None),
        ] {
            let found = predict_among(
                ["lymphocyte", ERYTHROBLAST],
                &screen(),
                [1.0, odds, 0.0, 0.0, 0.0, 0.0, 0.0],
                false,
            );
            assert_eq!((found.likeliest(), found.doubt), (likeliest, doubt));
            assert!((found.probabilities[0] - lymphocyte).abs() < 1e-6);
        }
    }

    #[test]
    fn a_discount_weakens_only_its_own_precursors_doubt_and_leaves_the_probabilities() {
        let screen = Screen { discounts: [0.0, 4.0_f32.ln()], ..screen() };
        for (precursor, rival, doubt) in
            [(ERYTHROBLAST, 0.1, None), (IMMATURE, 4.0 / 13.0, Some(Doubt::Immature))]
        {
            let found =
                predict_among(["lymphocyte", precursor], &screen, [9.0, 4.0, 0.0, 0.0, 0.0, 0.0, 0.0], false);
            assert!((found.probabilities[0] - 0.9).abs() < 1e-6);
            assert!((found.strangeness.unwrap() - (1.0 - 0.9 * (1.0 - rival)) / 0.3).abs() < 1e-5);
            assert_eq!(found.doubt, doubt);
        }
    }

    #[test]
    fn a_lymphocytes_abundance_decides_between_classes_but_clears_no_blast() {
        let screen = Screen { abundance: 6.0_f32.ln(), ..screen() };
        for (blast, doubt) in [(0.0, None), (1.0, Some(Doubt::BlastLike))] {
            let odds = [2.0, 1.0, 0.0, 0.0, 0.0, 0.0, blast];
            let found = predict_among(["monocyte", "lymphocyte"], &screen, odds, false);
            assert!((found.probabilities[1] - 0.75).abs() < 1e-6);
            assert_eq!(found.doubt, doubt);
        }
    }

    #[test]
    fn amends_decide_between_classes_but_clear_no_strange_cell_and_do_not_add_up() {
        let screen = Screen { amends: [("basophil".into(), 12.0_f32.ln())].into(), ..screen() };
        for (smudge, doubt) in [(0.0, None), (1.0, Some(Doubt::Smudged))] {
            let odds = [3.0, 1.0, 0.0, 0.0, 0.0, smudge, 0.0];
            let found = predict_among(["neutrophil", "basophil"], &screen, odds, false);
            assert!((found.probabilities[1] - 0.8).abs() < 1e-6);
            assert_eq!(found.doubt, doubt);
        }
        assert!(screen.continued(&[]).amends.is_empty());
    }

    #[test]
    fn measures_decide_between_classes_but_clear_no_strange_cell() {
        let mut screen = screen();
        for (class, share) in [("lymphocyte", 0.9), ("monocyte", 0.5), (ERYTHROBLAST, 0.4)] {
            screen.norms.learn(class, &[measures(share)], 1);
        }
        for (other, odds, doubt) in [
            ("monocyte", [1.0, 2.0, 0.0, 0.0, 0.0, 0.0, 0.0], None),
            ("monocyte", [1.0, 2.0, 0.0, 0.0, 0.0, 0.0, 2.0], Some(Doubt::BlastLike)),
            (ERYTHROBLAST, [1.0, 6.0, 0.0, 0.0, 0.0, 0.0, 0.0], Some(Doubt::NucleatedRed)),
        ] {
            let found = predict_among(["lymphocyte", other], &screen, odds, false);
            assert_eq!((found.likeliest(), found.doubt), (0, doubt));
        }
    }

    #[test]
    fn each_ground_for_doubt_has_its_limit() {
        let sure = predict([1.0, 4.0, 0.0, 0.0, 0.0, 0.0, 0.0], false);
        assert_eq!(sure.class(), Some(1));
        assert!(
            (sure.probabilities[1] - 0.8).abs() < 1e-6
                && (sure.strangeness.unwrap() - 2.0 / 3.0).abs() < 1e-5
        );
        for (odds, paired, doubt) in [
            ([1.0, 2.0, 0.0, 0.0, 0.0, 0.0, 0.0], false, Doubt::Unsure),
            ([1.0, 4.0, 0.0, 0.0, 0.0, 0.0, 0.0], true, Doubt::Doublet),
            ([1.0, 4.0, 0.0, 2.0, 0.0, 1.0, 3.0], false, Doubt::BlastLike),
            // Neither the other class nor the blur would be enough alone.
            ([1.0, 4.0, 0.0, 1.5, 0.0, 0.0, 0.0], false, Doubt::Blurred),
            ([1.0, 4.0, 6.0, 0.0, 0.0, 0.0, 0.0], false, Doubt::NoCell),
        ] {
            let found = predict(odds, paired);
            assert_eq!(
                (found.class(), found.doubt, found.likeliest(), found.spurious),
                (None, Some(doubt), 1, false)
            );
        }
        assert!(predict([1.0, 1.0, 99.0, 0.0, 0.0, 0.0, 0.0], false).spurious);
    }
}
