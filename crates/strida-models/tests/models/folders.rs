use std::fs;

use anyhow::Result;
use strida_models::{Bert, Files};
use tempfile::TempDir;

use crate::{assert_refused, run};

const EMBED: &str = env!("CARGO_BIN_EXE_embed");

/// A folder with the files that the default encoder cannot do without.
fn encoder() -> Result<TempDir> {
    let (hub, folder) = (Files::open(Bert::DEFAULT)?, tempfile::tempdir()?);
    for name in ["config.json", "tokenizer.json", "model.safetensors"] {
        fs::copy(hub.path(name)?, folder.path().join(name))?;
    }
    Ok(folder)
}

fn embed(folder: &TempDir) -> Result<String, String> {
    run(EMBED, &["--model", folder.path().to_str().unwrap(), "rain", "snow"])
}

#[test]
fn a_folder_gives_what_the_hub_does() -> Result<()> {
    assert_eq!(embed(&encoder()?).unwrap(), run(EMBED, &["rain", "snow"]).unwrap());
    Ok(())
}

#[test]
fn a_wrong_model_type_is_named() {
    let outcome = run(env!("CARGO_BIN_EXE_generate"), &["--model", Bert::DEFAULT, "Hello"]);
    assert_refused(outcome, r#"has the model type "bert"; expected "gpt2""#);
}

#[test]
fn a_missing_folder_or_file_is_named() -> Result<()> {
    assert_refused(run(EMBED, &["--model", "./nowhere", "rain", "snow"]), "`./nowhere` is neither a folder");
    let folder = encoder()?;
    for name in ["tokenizer.json", "model.safetensors", "config.json"] {
        fs::remove_file(folder.path().join(name))?;
        assert_refused(embed(&folder), &format!("has no {name}"));
    }
    Ok(())
}

#[test]
fn a_missing_tensor_is_named() -> Result<()> {
    let folder = encoder()?;
    let path = folder.path().join("config.json");
    fs::write(&path, fs::read_to_string(&path)?.replace(r#""num_hidden_layers": 6"#, r#""num_hidden_layers": 7"#))?;
    assert_refused(embed(&folder), "has no tensor `encoder.layer.6.attention.self.query.weight`");
    Ok(())
}

#[test]
fn other_pooling_is_refused() -> Result<()> {
    let folder = encoder()?;
    fs::create_dir(folder.path().join("1_Pooling"))?;
    fs::write(folder.path().join("1_Pooling/config.json"), r#"{"pooling_mode_mean_tokens": false}"#)?;
    assert_refused(embed(&folder), "only mean pooling is supported");
    Ok(())
}
