//! A model in several safetensors files, with an index that says which tensor is in which.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::archive::{Archive, Format};
use super::fault::{Outcome, fault, on_part};
use super::safetensors::MAX_HEADER;
use super::source::{Mode, check_header_room};
use super::unique::{Unique, insert_new};
use super::{quantized, safetensors};

pub(super) const FORMAT: Format =
    Format { read, metadata, write: |_, _| Err(fault!(Format, "shards are only read: save one .safetensors file")) };

#[derive(Deserialize)]
struct Index {
    weight_map: Unique<String>,
}

/// One file of the model.
struct Shard {
    name: String,
    path: PathBuf,
    /// The tensors that the index expects in it.
    listed: BTreeSet<String>,
}

fn shards(index: &Path) -> Outcome<Vec<Shard>> {
    let file = File::open(index)?;
    let len = file.metadata()?.len();
    if len > MAX_HEADER {
        return Err(fault!(Format, "it has {len} bytes, and an index of shards may have {MAX_HEADER}"));
    }
    check_header_room(0, len as usize)?;
    let parsed = serde_json::from_reader(BufReader::new(file));
    let Index { weight_map } = parsed.map_err(|error| fault!(Format, "bad index of shards: {error}"))?;
    let mut files = BTreeMap::<_, BTreeSet<_>>::new();
    for (tensor, file) in weight_map.0 {
        files.entry(file).or_default().insert(tensor);
    }
    let locate = |(name, listed): (String, _)| {
        // Only the name is judged. A shard may be a link to anywhere, as it is in the Hugging Face cache.
        if !Path::new(&name).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(fault!(Format, "the shard `{name}` is outside the index's folder"));
        }
        Ok(Shard { path: index.with_file_name(&name), name, listed })
    };
    files.into_iter().map(locate).collect()
}

fn read(index: &Path, mode: Mode) -> Outcome<Archive> {
    let mut model = Archive::default();
    for Shard { name, path, listed } in shards(index)? {
        on_part(&name, || {
            let Archive { tensors, metadata, .. } = safetensors::read_flat(&path, mode)?;
            if let Some(missing) = listed.iter().find(|&tensor| !tensors.contains_key(tensor)) {
                return Err(fault!(Format, "it lacks `{missing}`, which the index puts there"));
            }
            model.metadata.extend(metadata);
            tensors.into_iter().try_for_each(|(name, tensor)| insert_new(&mut model.tensors, name, tensor))
        })?;
    }
    quantized::restore(model)
}

fn metadata(index: &Path) -> Outcome<BTreeMap<String, String>> {
    let mut metadata = BTreeMap::new();
    for Shard { name, path, .. } in shards(index)? {
        metadata.extend(on_part(&name, || (safetensors::FORMAT.metadata)(&path))?);
    }
    Ok(metadata)
}
