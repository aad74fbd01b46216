//! Runs one network on raw float32 images for `benchmarks/`, without files of pictures around it.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use leukos::nn::{Executor, Network, Optimizer, Rule, read_tensors};
use leukos::smear::Architecture;

#[derive(Parser)]
struct Arguments {
    architecture: String,
    classes: usize,
    /// A safetensors file with every weight
    weights: PathBuf,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Print the logits of a file of `[image][row][column][channel]` floats, one image a line
    Logits { images: PathBuf },
    /// Write the network as ONNX
    Export { output: PathBuf },
    /// Print images a second, after one step to warm up
    Time {
        batch: usize,
        seconds: f64,
        #[arg(long)]
        training: bool,
    },
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let architecture = Architecture::ALL
        .into_iter()
        .find(|known| known.name() == arguments.architecture)
        .context("no such architecture")?;
    let network = Network::from_tensors(
        architecture.description(arguments.classes),
        &read_tensors(&std::fs::read(arguments.weights)?)?,
    )?;
    let input = network.description().input;
    let image_len = input.height * input.width * input.channels;
    match arguments.task {
        Task::Logits { images } => {
            let images: Vec<f32> =
                std::fs::read(images)?.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
            for logits in Executor::new(network).logits(&images) {
                println!("{}", logits.iter().map(f32::to_string).collect::<Vec<_>>().join(" "));
            }
        }
        Task::Export { output } => std::fs::write(output, network.to_onnx([]))?,
        Task::Time { batch, seconds, training } => {
            println!("{}", images_a_second(network, image_len, batch, seconds, training))
        }
    }
    Ok(())
}

fn images_a_second(network: Network, image_len: usize, batch: usize, seconds: f64, training: bool) -> f64 {
    let images: Vec<f32> = (0..batch * image_len).map(|index| (index as f32).sin()).collect();
    let fill =
        |index: usize, image: &mut [f32]| image.copy_from_slice(&images[index * image_len..][..image_len]);
    let labels: Vec<usize> = (0..batch).map(|index| index % network.outputs()).collect();
    let (mut executor, mut optimizer) = (Executor::new(network), Optimizer::new(Rule::Sgd, 5e-4));
    executor.round_gradients();
    let mut step = || {
        if training {
            executor.backpropagate(&labels, 0.0, fill);
            optimizer.step(&mut executor, 1e-4);
        } else {
            executor.logits(&images);
        }
    };
    step();
    let (start, mut steps) = (Instant::now(), 0);
    while start.elapsed().as_secs_f64() < seconds {
        step();
        steps += 1;
    }
    (steps * batch) as f64 / start.elapsed().as_secs_f64()
}
