use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use image::RgbImage;
use strida::prelude::*;
use strida_models::{Files, ResNet};

use crate::{assert_close, assert_refused, run};

const CLASSIFY: &str = env!("CARGO_BIN_EXE_classify");

static MODEL: LazyLock<ResNet> = LazyLock::new(|| ResNet::load(&Files::open(ResNet::DEFAULT).unwrap()).unwrap());

/// Saves red rings, green checks and blue stripes, whose sharp edges tell one way of resizing from another.
fn picture(path: PathBuf, width: u32, height: u32) -> Result<PathBuf> {
    let pixel = |x: u32, y: u32| {
        let distance = x.abs_diff(width / 2).pow(2) + y.abs_diff(height / 2).pow(2);
        [distance / 37, (x / 23 + y / 17) % 2 * 200 + 20, 3 * x + 2 * y].map(|level| level as u8).into()
    };
    RgbImage::from_fn(width, height, pixel).save(&path)?;
    Ok(path)
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn logits_match_pytorch_in_either_memory_order() -> Result<()> {
    let values = (0..2 * 3 * 224 * 224u64).map(|index| (index * index / 97 % 251) as f32 / 64.0 - 2.0);
    let planar = Tensor::from_vec(values.collect(), [2, 3, 224, 224])?;
    let interleaved = planar.permute([0, 2, 3, 1]).contiguous().permute([0, 3, 1, 2])?;
    // Every 125th logit of each image.
    let expected = [
        [-7.10918, -10.91545, -9.81933, -9.70347, -9.00663, -10.37041, -5.67331, -7.59453],
        [-7.31784, -11.30108, -9.61614, -9.57711, -9.13958, -10.59929, -5.83214, -6.85977],
    ];
    for images in [planar, interleaved] {
        assert_close(&MODEL.forward(&images).slice(s![.., ..;125]).to_vec()?, expected.as_flattened(), 1e-4);
    }
    Ok(())
}

#[test]
fn pictures_are_shrunk_and_enlarged_as_timm_does() -> Result<()> {
    // Every 25,013th element of the input.
    let cases = [
        (431, 317, [1.1358, -0.90205, 0.82755, -1.86064, 1.81583, -1.17699, 1.19338]),
        (90, 131, [-0.43968, -2.03228, -1.17604, -1.68557, -1.68557, 2.01255, 2.01255]),
    ];
    let folder = tempfile::tempdir()?;
    for (width, height, expected) in cases {
        let input = MODEL.read(&picture(folder.path().join("rings.png"), width, height)?)?;
        assert_eq!(input.shape(), [1, 3, 224, 224]);
        assert_close(&input.reshape([-1]).slice(s![..;25_013]).to_vec()?, &expected, 1e-5);
    }
    Ok(())
}

#[test]
fn prints_the_likeliest_classes_by_name() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let printed = run(CLASSIFY, &["--top", "3", text(&picture(folder.path().join("rings.png"), 431, 317)?)]).unwrap();
    let lines: Vec<Vec<_>> = printed.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_close(
        &lines.iter().map(|words| words[0].parse().unwrap()).collect::<Vec<_>>(),
        &[0.7631, 0.0208, 0.0135],
        1e-3,
    );
    assert_eq!(lines.iter().map(|words| words[1]).collect::<Vec<_>>(), ["417", "443", "868"]);
    assert_eq!(lines[0][2], "balloon");
    Ok(())
}

#[test]
fn a_folder_is_used_without_the_hub_and_its_faults_are_named() -> Result<()> {
    let (hub, folder) = (Files::open(ResNet::DEFAULT)?, tempfile::tempdir()?);
    fs::copy(hub.path("model.safetensors")?, folder.path().join("model.safetensors"))?;
    let config = fs::read_to_string(hub.path("config.json")?)?;
    let classify = |config: &str, image: &Path| {
        fs::write(folder.path().join("config.json"), config).unwrap();
        run(CLASSIFY, &["--model", text(folder.path()), "--top", "1", text(image)])
    };
    let image = picture(folder.path().join("rings.jpg"), 431, 317)?;
    assert!(classify(&config, &image).unwrap().trim_end().ends_with(" 417"));

    assert_refused(classify(&config.replace("resnet18", "vit_tiny"), &image), "the architecture is `vit_tiny`");
    assert_refused(classify(&config.replace("0.95", "0.0"), &image), "crop_pct must be");
    assert_refused(classify(&config, &folder.path().join("nothing.png")), "nothing.png");
    assert_refused(classify(&config, &picture(folder.path().join("thin.png"), 1, 5000)?), "too large");
    fs::write(&image, "not a picture")?;
    assert_refused(classify(&config, &image), "rings.jpg");
    Ok(())
}
