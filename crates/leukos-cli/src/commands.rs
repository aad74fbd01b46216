//! Each command as one call into the library.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::CommandFactory;
use leukos::phase::{self, Fault, Simulation};
use leukos::screening;
use leukos::smear::{self, Classifier, Dataset, Extras, Framing, Method};
use leukos::{Progress, Run, Skipped, Summary};

use crate::arguments::{Arguments, Command, Som};
use crate::terminal::Terminal;

/// Returns the files that were left out.
pub fn run(arguments: Arguments, terminal: &Terminal) -> Result<Vec<Skipped>> {
    if let Some(threads) = arguments.threads {
        rayon::ThreadPoolBuilder::new().num_threads(threads.get()).build_global()?;
    }
    Ok(match arguments.command {
        Command::Demo { output } => announce(leukos::demo(&output, terminal)?, &output, terminal),
        Command::Analyze { inputs, output, options } => {
            announce(leukos::analyze(&inputs, &output, &options.into(), terminal)?, &output, terminal)
        }
        Command::Measure { inputs, table, samples, phase } => phase::measure_files(
            &inputs,
            table.output.as_deref(),
            &phase.into(),
            samples.sample_by.as_ref(),
            terminal,
        )?,
        Command::Som(command) => som(command, terminal).map(|()| Vec::new())?,
        Command::Segment { inputs, output, method, crops, model, hull, roc, overlay } => {
            let framing = if crops { Framing::Crop } else { Framing::Field };
            let method = if method == "paper" {
                Method::Paper
            } else {
                Method::Learned { model: model.model, framing }
            };
            smear::segment_files(&inputs, &output, &method, Extras { hull, roc, overlay }, terminal)?
        }
        Command::Classify { inputs, model, table, samples } => smear::classify_files(
            &inputs,
            model.model.as_deref(),
            table.output.as_deref(),
            samples.sample_by.as_ref(),
            terminal,
        )?,
        Command::Train { datasets, output, training } => {
            smear::train(&datasets, &output, &training.into(), terminal)?
        }
        Command::Review { run, port, reviewer, no_open } => {
            crate::server::serve(&run, port, reviewer, !no_open, terminal).map(|()| Vec::new())?
        }
        Command::Export { source, output, format, network } => {
            match network.is_none() && (format.is_some() || source.is_dir()) {
                true => leukos::export_run(&source, format, &output, terminal)?,
                false => leukos::export_model(&source, network.unwrap_or_default(), &output)?,
            }
            Vec::new()
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "leukos", &mut script);
            let _ = std::io::stdout().write_all(&script);
            Vec::new()
        }
        Command::Evaluate { datasets, model, output } => {
            evaluate(&datasets, model.model.as_deref(), output.as_deref(), terminal)?
        }
        Command::Report { run } => Run::write_views(&run).map(|()| Vec::new())?,
        Command::Simulate { output, cells, faults, kinds, balanced, seed } => {
            let kinds = if kinds.is_empty() { Fault::ALL.into() } else { kinds };
            let truth = Simulation { cells, faults, kinds, balanced, seed }.write(&output, terminal)?;
            terminal.note(&format!("Wrote {} and its ground truth {}.", output.display(), truth.display()));
            Vec::new()
        }
    })
}

/// Prints a run's main figures, and on standard output where its report is.
fn announce(summary: Summary, folder: &Path, terminal: &Terminal) -> Vec<Skipped> {
    terminal.clear();
    let Summary { counts, record, .. } = summary;
    let (cells, frames) =
        if record.kind == leukos::Kind::Phase { ("objects", "frames") } else { ("cells", "pictures") };
    let flagged = counts.outliers.map(|outliers| format!(", and flagged {outliers}")).unwrap_or_default();
    terminal.note(&format!(
        "Found {} {cells} in {} {frames}{flagged}.\n{}",
        counts.cells, record.frames, record.screening.note
    ));
    let _ = writeln!(std::io::stdout(), "{}", Run::report_path(folder).display());
    record.skipped
}

fn som(command: Som, terminal: &Terminal) -> leukos::Result<()> {
    match command {
        Som::Fit { reference, output, from, map } => {
            screening::fit_tables(&reference.tables, &output, &reference.fit(map, from), terminal).map(drop)
        }
        Som::Score { detector, tables, clusters, table } => {
            screening::score_tables(&detector, &tables, table.output.as_deref(), clusters, terminal)
        }
        Som::Search { reference, table, map } => screening::search_settings(
            &reference.tables,
            table.output.as_deref(),
            &reference.fit(map, None),
            terminal,
        )
        .map(drop),
        Som::Plot { detector, table, output, label } => {
            screening::plot(&detector, table.as_deref(), label.as_deref(), &output, terminal)
        }
    }
}

fn evaluate(
    datasets: &[PathBuf],
    model: Option<&Path>,
    output: Option<&Path>,
    terminal: &Terminal,
) -> leukos::Result<Vec<Skipped>> {
    leukos::io::protect_inputs(&[datasets, model.map(PathBuf::from).as_slice()].concat(), output.as_slice())?;
    let mut classifier = Classifier::open(model)?;
    let evaluations = Dataset::open_all(datasets, None)?
        .into_iter()
        .map(|dataset| smear::evaluate(&mut classifier, &dataset, terminal));
    let evaluations = evaluations.collect::<leukos::Result<Vec<_>>>()?;
    smear::write_evaluations(&evaluations, output)?;
    Ok(evaluations.into_iter().flat_map(|evaluation| evaluation.skipped).collect())
}
