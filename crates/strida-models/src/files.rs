//! Finding a model's files, in a folder or on the Hugging Face hub. Every error names the file that it is about.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClientSync, HFError};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::Tokenizer;

use crate::layers::Weights;

/// The files of one model. Its weights are mapped, so they must be left alone while the model is in use.
pub struct Files {
    model: String,
    /// `None` for a local folder.
    hub: Option<HFClientSync>,
    maps_weights: bool,
}

impl Files {
    /// The folder `model` if there is one, and otherwise the hub's repository of that name.
    pub fn open(model: &str) -> Result<Files> {
        let is_folder = Path::new(model).is_dir();
        let is_hub_name = model.split('/').count() <= 2
            && model.split('/').all(|part| part.starts_with(|first: char| first.is_ascii_alphanumeric()));
        ensure!(is_folder || is_hub_name, "`{model}` is neither a folder nor a hub name such as `owner/model`");
        Ok(Files {
            model: model.to_owned(),
            hub: (!is_folder).then(HFClientSync::new).transpose()?,
            maps_weights: true,
        })
    }

    /// The same files, whose weights are read into memory. Only then can `compile` count on them, and pack them.
    pub fn unmapped(self) -> Files {
        Files { maps_weights: false, ..self }
    }

    /// The path of the file `name`, which is downloaded unless it is in the cache.
    pub fn path(&self, name: &str) -> Result<PathBuf> {
        self.find(name)?.with_context(|| format!("`{}` has no {name}", self.model))
    }

    /// Whether the files come from the hub, and not from a folder.
    pub fn is_on_hub(&self) -> bool {
        self.hub.is_some()
    }

    /// The names that `id2label` in the model's `config.json` gives to classes.
    pub fn labels(&self) -> Result<BTreeMap<usize, String>> {
        #[derive(Deserialize)]
        struct Config {
            id2label: BTreeMap<usize, String>,
        }
        Ok(self.json::<Config>("config.json")?.id2label)
    }

    pub(crate) fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        parse(&self.path(name)?)
    }

    /// The model's `config.json`, which must be of `model_type`.
    pub(crate) fn config<T: DeserializeOwned>(&self, model_type: &str) -> Result<T> {
        let path = self.path("config.json")?;
        let found = &parse::<Value>(&path)?["model_type"];
        ensure!(found == model_type, "`{}` has the model type {found}; expected \"{model_type}\"", self.model);
        parse(&path)
    }

    /// The JSON file `name`, if the model has one.
    pub(crate) fn settings<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.find(name)?.map(|path| parse(&path)).transpose()
    }

    pub(crate) fn tokenizer(&self) -> Result<Tokenizer> {
        let path = self.path("tokenizer.json")?;
        tokenizers::from_file(&path).map_err(|error| anyhow!("cannot read {}: {error}", path.display()))
    }

    /// The weights, without the `prefix` that some checkpoints put before their names.
    pub(crate) fn weights(&self, prefix: &str) -> Result<Weights> {
        let path = self.path("model.safetensors")?;
        let tensors = match self.maps_weights {
            // SAFETY: the hub's cache never rewrites a file, and leaving a folder alone is a stated condition of `Files`.
            true => unsafe { strida::io::safetensors::map(path) },
            false => strida::io::safetensors::load(path),
        };
        Ok(Weights::new(tensors?, prefix))
    }

    fn find(&self, name: &str) -> Result<Option<PathBuf>> {
        let Some(hub) = &self.hub else {
            return Ok(Some(Path::new(&self.model).join(name)).filter(|path| path.exists()));
        };
        let (owner, model) = hf_hub::split_id(&self.model);
        let repository = hub.model(owner, model);
        let request = || repository.download_file().filename(name);
        let download = |_| request().progress(Meter { name: name.to_owned(), bar: OnceLock::new() }).send();
        match request().local_files_only(true).send().or_else(download) {
            Err(HFError::EntryNotFound { .. }) => Ok(None),
            found => found.map(Some).with_context(|| format!("cannot download {name} of `{}`", self.model)),
        }
    }
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(path)?)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Shows one download on standard error, if that is a terminal.
struct Meter {
    name: String,
    bar: OnceLock<ProgressBar>,
}

impl ProgressHandler for Meter {
    fn on_progress(&self, event: &ProgressEvent) {
        let (done, total) = match event {
            ProgressEvent::Download(DownloadEvent::Progress { files }) if !files.is_empty() => {
                (files[0].bytes_completed, files[0].total_bytes)
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, total_bytes, .. }) => {
                (*bytes_completed, *total_bytes)
            }
            _ => return,
        };
        let bar = self.bar.get_or_init(|| {
            let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left");
            ProgressBar::no_length()
                .with_style(style.expect("the template is valid"))
                .with_message(self.name.clone())
                .with_finish(ProgressFinish::AndClear)
        });
        bar.set_length(total);
        bar.set_position(done);
    }
}
