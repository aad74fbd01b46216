//! Pretrained weights from a stand-in for the hub, on loopback, and from files.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc::{Receiver, channel};

use leukos::nn::{Network, Precision, Stored, read_tensors};
use leukos::smear::Architecture;

use crate::workspace::{Workspace, exits, rows};

const TRAIN: &str = "train cells --arch mnasnet --epochs 1 --validation 0 --learning-rate 1e-9 --freeze-norm";

fn weights() -> Vec<u8> {
    let network = Network::new(Architecture::Mnasnet.description(1000), 77).unwrap();
    Stored::new(network, serde_json::json!({})).to_bytes(Precision::Single).unwrap()
}

/// Redirects to storage, as the hub does, which answers with `status` and `body` and claims `len` bytes.
/// Returns its address, and each request as it arrives.
fn hub(status: u16, body: Vec<u8>, len: usize) -> (String, Receiver<String>) {
    let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request =
                lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n").to_lowercase();
            let (head, body) = match request.starts_with("get /storage") {
                true => (format!("{status} Status\r\ncontent-length: {len}"), &body[..]),
                false => (
                    "302 Found\r\nlocation: /storage\r\nx-repo-commit: abc123\r\ncontent-length: 0".into(),
                    &[][..],
                ),
            };
            let _ = sender.send(request);
            let _ = stream.write_all(
                &[format!("HTTP/1.1 {head}\r\nconnection: close\r\n\r\n").as_bytes(), body].concat(),
            );
        }
    });
    (address, requests)
}

fn train(space: &Workspace, endpoint: &str, options: &str) -> Command {
    let mut command = space.command(&format!("{TRAIN} {options}"));
    command
        .env_clear()
        .env("HF_HOME", space.path("hf"))
        .env("HF_ENDPOINT", endpoint)
        .env("HF_TOKEN", "secret");
    command
}

#[test]
fn weights_are_downloaded_once_and_really_used() {
    let (space, weights) = (Workspace::new(), weights());
    space.dataset("cells", 2, 0);
    let (address, requests) = hub(200, weights.clone(), weights.len());
    exits(0, &mut train(&space, &address, "-o first"));
    let asked: Vec<_> = requests.try_iter().collect();
    assert!(
        asked[0].contains("/timm/mnasnet_100.rmsp_in1k/resolve/main/model.safetensors")
            && asked[0].contains("bearer secret")
    );
    assert!(!asked.last().unwrap().contains("secret"), "the token must not follow a redirect");
    assert!(
        space.bytes("hf/hub/models--timm--mnasnet_100.rmsp_in1k/snapshots/abc123/model.safetensors")
            == weights
    );

    let [given, trained] = [weights.clone(), space.bytes("first")].map(|bytes| read_tensors(&bytes).unwrap());
    assert_eq!(trained["classifier.weight"].shape, [2, 1280]);
    for (name, tensor) in given.iter().filter(|(name, _)| !name.starts_with("classifier")) {
        assert!(tensor.values.iter().zip(&trained[name].values).all(|(a, b)| (a - b).abs() < 1e-6), "{name}");
    }

    space.write("local.safetensors", weights);
    exits(0, train(&space, &address, "-o cached").env("HF_HUB_OFFLINE", "1"));
    exits(
        0,
        train(&space, &address, "-o local --weights local.safetensors").env("HF_HOME", space.path("unused")),
    );
    assert!(
        requests.try_iter().count() == 0
            && space.bytes("cached") == space.bytes("first")
            && space.bytes("local") == space.bytes("first")
    );

    space.run("export first -o first.onnx");
    assert!(String::from_utf8_lossy(&space.bytes("first.onnx")).contains(r#"["neutrophil","lymphocyte"]"#));
    let message = space.exits(1, "train cells --arch resnet18 --weights local.safetensors -o wrong").1;
    assert!(
        message.contains("local.safetensors does not hold weights for resnet18")
            && message.contains("conv1.weight"),
        "{message}"
    );
}

#[test]
fn the_default_recipe_gives_a_small_model_that_screens() {
    let space = Workspace::new();
    space.dataset("cells", 6, 0);
    space.dataset("new", 3, 300);
    let weights = Stored::new(
        Network::new(Architecture::Resnet18.description(1000), 77).unwrap(),
        serde_json::json!({}),
    );
    space.write("weights", weights.to_bytes(Precision::Single).unwrap());
    assert!(
        space
            .exits(0, "train cells --weights weights --epochs 2 -o model")
            .1
            .contains("Training cell-resnet")
    );
    assert!(space.bytes("model").len() < 9_000_000);
    let cells = rows(&space.run("classify new --model model"));
    assert_eq!(
        Vec::from_iter(cells.iter().map(|cell| cell.text("likeliest"))),
        [["lymphocyte"; 3], ["neutrophil"; 3]].concat()
    );
    assert!(cells.iter().all(|cell| cell.flag("outlier") == (cell.number("outlier_score") > 1.0)));
}

#[test]
fn a_failed_download_is_an_error_and_is_not_kept() {
    let (space, weights) = (Workspace::new(), weights());
    space.dataset("cells", 2, 0);
    for (status, body, len, offline) in [
        (403, &b""[..], 0, "0"),
        (200, b"<html>", 6, "0"),
        (200, &weights[..9999], weights.len(), "0"),
        (200, &weights, weights.len(), "1"),
    ] {
        let message = exits(
            1,
            train(&space, &hub(status, body.into(), len).0, "-o model").env("HF_HUB_OFFLINE", offline),
        )
        .1;
        assert!(
            message.contains("cannot download timm/mnasnet_100.rmsp_in1k") && message.contains("--weights"),
            "{message}"
        );
        assert!(
            !space.path("model").exists()
                && leukos::io::find_files(&[space.path("")], &["safetensors"]).is_err()
        );
    }
}
