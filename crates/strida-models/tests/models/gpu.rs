//! The programs with `--device gpu`. These need an adapter, so they are ignored unless asked for.

use anyhow::Result;
use strida::{Activity, Context};
use strida_models::{Files, Gpt2};

use crate::{assert_close, assert_refused, run};

fn on_both(program: &str, arguments: &[&str]) -> [String; 2] {
    ["cpu", "gpu"].map(|device| run(program, &[&["--device", device], arguments].concat()).unwrap())
}

/// Both print a number and then a text on each line.
#[track_caller]
fn assert_same_ranking(outputs: [String; 2]) {
    let [cpu, gpu]: [(Vec<f32>, Vec<String>); 2] = outputs.map(|output| {
        let rows = output.lines().map(|line| line.trim().split_once(' ').unwrap());
        rows.map(|(number, text)| (number.parse::<f32>().unwrap(), text.to_owned())).unzip()
    });
    assert!(!cpu.1.is_empty() && gpu.1 == cpu.1, "{gpu:?}");
    assert_close(&gpu.0, &cpu.0, 2e-4);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn generate_prints_the_cpus_text() {
    let [cpu, gpu] =
        on_both(env!("CARGO_BIN_EXE_generate"), &["--tokens", "12", "Once upon a time, in a village by the sea,"]);
    assert_eq!(gpu, cpu);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn decoding_moves_one_token_each_way() -> Result<()> {
    let model = Context::named("gpu")?.enter(|| Gpt2::load(&Files::open(Gpt2::DEFAULT)?))?;
    let mut counts = Vec::new();
    model.generate("Monday, Tuesday,", 5, |_| {
        counts.push(Activity::so_far());
        Ok(())
    })?;
    assert_eq!(counts.len(), 6);
    for pair in counts[2..].windows(2) {
        let step = pair[1].since(pair[0]);
        assert_eq!(
            [step.uploaded_bytes, step.downloaded_bytes, step.waits, step.host_runs, step.compilations],
            [4, 4, 1, 0, 0]
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs a GPU adapter"]
fn embed_ranks_as_the_cpu_does() {
    assert_same_ranking(on_both(
        env!("CARGO_BIN_EXE_embed"),
        &["a small cat", "The stock market fell sharply today", "Kittens sleep"],
    ));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn classify_names_what_the_cpu_does() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("stripes.png");
    image::RgbImage::from_fn(240, 230, |x, y| image::Rgb([(x * 7) as u8, (y * 3) as u8, (x / 20 % 2 * 255) as u8]))
        .save(&path)?;
    assert_same_ranking(on_both(env!("CARGO_BIN_EXE_classify"), &["--top", "3", path.to_str().unwrap()]));
    Ok(())
}

#[test]
fn an_unknown_device_is_refused() {
    assert_refused(run(env!("CARGO_BIN_EXE_generate"), &["--device", "tpu", "Hello"]), "expected \"cpu\", \"gpu\"");
}
