//! One name for each class, however a data set spells it.

/// The class of a cell that gets no name.
pub const UNIDENTIFIED: &str = "unidentified";
pub(crate) const IMMATURE: &str = "immature_granulocyte";
/// The classes that are not white cells.
pub(crate) const PLATELET: &str = "platelet";
pub(crate) const ERYTHROBLAST: &str = "erythroblast";

/// In the order of a differential, with the short forms that data sets use.
const CLASSES: [(&str, &[&str]); 8] = [
    ("neutrophil", &["neut", "neu", "neutro"]),
    ("lymphocyte", &["lymp", "lym", "lymph", "lympho"]),
    ("monocyte", &["mono", "mon"]),
    ("eosinophil", &["eosi", "eos", "eosino"]),
    ("basophil", &["baso", "bas"]),
    (IMMATURE, &["ig"]),
    (ERYTHROBLAST, &["nrbc", "erb"]),
    (PLATELET, &["plt", "thrombocyte"]),
];

fn plain(label: &str) -> String {
    label.trim().to_lowercase().replace([' ', '-'], "_")
}

pub(crate) fn known_class(label: &str) -> Option<&'static str> {
    let label = plain(label);
    let spellings = [&*label, label.strip_suffix('s').unwrap_or(&label)];
    CLASSES
        .iter()
        .find(|(class, short)| spellings.iter().any(|spelling| spelling == class || short.contains(spelling)))
        .map(|(class, _)| *class)
}

pub(super) fn position(classes: &[String], class: &str) -> Option<usize> {
    classes.iter().position(|known| known == class)
}

/// Whether it counts in a differential. Unidentified cells do.
pub(crate) fn is_white(class: &str) -> bool {
    ![PLATELET, ERYTHROBLAST, crate::review::REJECTED].contains(&class)
}

/// Whether it is one of the five white cells of healthy blood.
pub(crate) fn is_normal(class: &str) -> bool {
    CLASSES[..5].iter().any(|(normal, _)| *normal == class)
}

/// A label in lower case, and singular and spelled out if it is a blood cell's.
///
/// ```
/// assert_eq!(["Neutrophils", "eosi", "Smudge cell"].map(leukos::smear::class_name), ["neutrophil", "eosinophil", "smudge_cell"]);
/// ```
pub fn class_name(label: &str) -> String {
    known_class(label).map_or_else(|| plain(label), String::from)
}

/// The distinct classes: blood cells in the order of a differential, then others by name.
pub(crate) fn in_order<'a>(classes: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    let rank = |class: &String| {
        (CLASSES.iter().position(|(known, _)| known == class).unwrap_or(CLASSES.len()), class.clone())
    };
    classes
        .into_iter()
        .map(rank)
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .map(|(_, class)| class)
        .collect()
}
