//! Networks written as safetensors and as ONNX.

use std::collections::BTreeMap;

use super::*;
use crate::{Precision, Stored};

#[test]
fn a_stored_network_comes_back_whole_or_not_at_all() {
    type Notes = BTreeMap<String, String>;
    let (description, batch) = cases().remove(0);
    let (network, ..) = example(&description, batch);
    let companions = BTreeMap::from([("best".to_string(), Network::new(description, 9).unwrap())]);
    let attachments = BTreeMap::from([("file".to_string(), vec![1, 2, 3])]);
    let stored =
        Stored { network, companions, attachments, metadata: Notes::from([("note".into(), "kept".into())]) };
    let halved = Stored::<Notes>::from_bytes(&stored.to_bytes(Precision::Half).unwrap()).unwrap();
    for (rounded, exact) in halved.network.tensors().into_values().zip(stored.network.tensors().into_values())
    {
        assert_eq!(rounded == exact, exact.shape.len() == 1);
        assert!(
            rounded.values.iter().zip(exact.values).all(|(a, b)| (a - b).abs() <= b.abs() / 2048.0 + 1e-7)
        );
    }
    let bytes = stored.to_bytes(Precision::Single).unwrap();
    let read = Stored::<Notes>::from_bytes(&bytes).unwrap();
    assert_eq!(read.network.tensors(), stored.network.tensors());
    assert_eq!(read.companions["best"].tensors(), stored.companions["best"].tensors());
    assert_eq!((read.metadata, read.attachments), (stored.metadata, stored.attachments));

    assert!(matches!(Stored::<Notes>::from_bytes(&bytes[..bytes.len() - 1]), Err(crate::Error::Damaged(_))));
    let key = br#"format_version\":"#;
    let mut newer = bytes.clone();
    newer[bytes.windows(key.len()).position(|window| window == key).unwrap() + key.len()] = b'9';
    assert!(matches!(Stored::<Notes>::from_bytes(&newer), Err(crate::Error::Newer(9))));
}

/// Skipped unless `LEUKOS_PYTHON` names a Python that has ONNX Runtime.
#[test]
fn onnx_runtime_gives_the_same_logits() {
    let Some(python) = std::env::var_os("LEUKOS_PYTHON") else { return };
    let folder = tempfile::tempdir().unwrap();
    let (model, input) = (folder.path().join("model.onnx"), folder.path().join("images"));
    for (description, batch) in cases() {
        let (network, weights, images, _) = example(&description, batch);
        let mut values = vec![0.0; batch * description.input.len()];
        values
            .chunks_mut(description.input.len())
            .enumerate()
            .for_each(|(index, image)| images.fill()(index, image));
        std::fs::write(&input, bytemuck::cast_slice(&values)).unwrap();
        std::fs::write(&model, network.to_onnx([])).unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/onnx_logits.py");
        let Shape { height, width, channels } = description.input;
        let shape = [height, width, channels].map(|length| length.to_string());
        let output = std::process::Command::new(&python)
            .arg(script)
            .args([&model, &input])
            .args(shape)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let found: Vec<Vec<f64>> = serde_json::from_slice(&output.stdout).unwrap();
        let expected = naive::logits(&description, &weights, &images, false);
        assert!(
            found.len() == batch
                && found
                    .concat()
                    .iter()
                    .zip(expected.concat())
                    .all(|(found, expected)| (found - expected).abs() < 1e-4)
        );
    }
}
