use std::sync::LazyLock;

use anyhow::Result;
use strida::prelude::*;
use strida_models::{Bert, Files};

use crate::{assert_close, run};

static MODEL: LazyLock<Bert> = LazyLock::new(|| Bert::load(&Files::open(Bert::DEFAULT).unwrap()).unwrap());

#[test]
fn the_compiled_model_has_the_same_bits() -> Result<()> {
    let owned = Bert::load(&Files::open(Bert::DEFAULT)?.unmapped())?;
    let compiled = strida::compile(|[tokens, mask]: [Tensor; 2]| owned.forward(&tokens, &mask));
    for [sentences, length] in [[1, 5], [1, 16], [3, 41]] {
        let tokens = Tensor::arange(2000, 2000 + sentences * length, 1, DType::U32).reshape([sentences, length])?;
        let mask = tokens.remainder(7).not_equal(0)?;
        assert_eq!(compiled.call(&[&tokens, &mask]).to_vec::<f32>()?, MODEL.forward(&tokens, &mask).to_vec::<f32>()?);
    }
    Ok(())
}

#[test]
fn embeddings_match_pytorch_alone_and_padded() -> Result<()> {
    // This one is cut to 256 tokens, and the others are padded to that.
    let long = (0..400).map(|number| number.to_string()).collect::<Vec<_>>().join(" ");
    // Every 64th element of each embedding.
    let references = [
        ("The cat sits on the mat.", [0.134177, 0.035396, -0.075883, 0.037342, -0.023117, -0.102366]),
        ("", [-0.118838, -0.075838, 0.007335, -0.086478, -0.050633, -0.046725]),
        ("Crème brûlée à 東京, s'il vous plaît!", [0.042574, -0.033649, -0.035836, -0.001875, 0.029699, 0.053562]),
        (&long, [-0.003053, 0.043589, -0.05446, 0.024638, -0.062034, -0.022413]),
    ];
    let batch = MODEL.embed(&references.map(|(sentence, _)| sentence))?;
    assert_eq!(batch.shape(), [4, 384]);
    for (index, (sentence, expected)) in references.iter().enumerate() {
        assert_close(&batch.slice(s![index, ..;64]).to_vec()?, expected, 1e-5);
        assert_close(&MODEL.embed(&[sentence])?.slice(s![0, ..;64]).to_vec()?, expected, 1e-5);
    }
    Ok(())
}

#[test]
fn many_sentences_keep_their_order() -> Result<()> {
    let sentences: Vec<_> = (0..70).map(|number| format!("room {number}")).collect();
    let all = MODEL.embed(&sentences.iter().map(String::as_str).collect::<Vec<_>>())?;
    for index in [0, 31, 32, 69] {
        assert_close(&all.slice(s![index]).to_vec()?, &MODEL.embed(&[&sentences[index]])?.to_vec()?, 1e-5);
    }
    Ok(())
}

#[test]
fn prints_the_most_similar_sentence_first() {
    let (train, dough, cakes) =
        ("The train leaves at noon.", "Knead the dough and put it in the oven.", "Cakes need sugar.");
    let printed = run(env!("CARGO_BIN_EXE_embed"), &["How do I bake bread?", train, dough, cakes]).unwrap();
    let (scores, order): (Vec<f32>, Vec<_>) = printed
        .lines()
        .map(|line| line.trim().split_once("  ").unwrap())
        .map(|(score, sentence)| (score.parse::<f32>().unwrap(), sentence))
        .unzip();
    assert_eq!(order, [dough, cakes, train]);
    assert_close(&scores, &[0.6336, 0.3447, 0.0263], 1.5e-4);
}
