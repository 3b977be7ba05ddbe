use std::sync::LazyLock;

use anyhow::Result;
use strida::prelude::*;
use strida::quantized::Format;
use strida_models::{Files, Gpt2};

use crate::{assert_close, assert_refused, run};

const GENERATE: &str = env!("CARGO_BIN_EXE_generate");

static MODEL: LazyLock<Gpt2> = LazyLock::new(|| Gpt2::load(&Files::open(Gpt2::DEFAULT).unwrap()).unwrap());

fn pieces(prompt: &str, limit: usize) -> (Vec<String>, Result<()>) {
    let mut pieces = Vec::new();
    let outcome = MODEL.generate(prompt, limit, |piece| {
        pieces.push(piece.to_owned());
        Ok(())
    });
    (pieces, outcome)
}

#[test]
fn prints_the_text_that_transformers_does() {
    assert_eq!(
        run(GENERATE, &["--tokens", "16", "The capital of France is"]).unwrap(),
        "The capital of France is the capital of the French Republic. The capital of France is the capital of the\n"
    );
}

#[test]
fn scores_match_pytorch() -> Result<()> {
    let scores = MODEL.forward(&MODEL.tokenize("The capital of France is")?, &mut MODEL.cache()?)?;
    let expected = [-67.0324, -67.5960, -70.8957, -72.2251, -70.8626, -71.8004];
    assert_close(&scores.slice(s![..;10_000]).to_vec()?, &expected, 1e-3);
    Ok(())
}

#[test]
fn decoding_with_the_cache_equals_decoding_without() -> Result<()> {
    let mut tokens = MODEL.tokenize("A tensor is a strided view of")?;
    let (mut cache, mut read) = (MODEL.cache()?, 0);
    for step in 0..8 {
        let cached = MODEL.forward(&tokens[read..], &mut cache)?;
        let fresh = MODEL.forward(&tokens, &mut MODEL.cache()?)?;
        assert_close(&cached.to_vec()?, &fresh.to_vec()?, 1e-3);

        let next = cached.argmax(0).item::<i64>()?;
        assert_eq!(next, fresh.argmax(0).item::<i64>()?);
        read = tokens.len();
        // Several tokens at once also need the causal mask to line up with the cache.
        tokens.extend(vec![next as u32; 1 + step % 3]);
    }
    Ok(())
}

#[test]
fn characters_split_across_tokens_come_out_whole() {
    // Each of these takes three tokens, so the seventh begins one that is never finished.
    let (pieces, outcome) = pieces("猫猫猫猫猫猫", 7);
    outcome.unwrap();
    assert_eq!(pieces, ["猫猫猫猫猫猫", "猫", "猫"]);
}

#[test]
fn stops_at_the_end_of_the_text() {
    let prompt = "Thanks for reading. Follow me on Twitter";
    assert_eq!(run(GENERATE, &[prompt, "--tokens", "0"]).unwrap(), format!("{prompt}\n"));
    assert_eq!(run(GENERATE, &[&format!("{prompt}.")]).unwrap(), format!("{prompt}.\n"));
}

#[test]
fn empty_and_overlong_prompts_are_refused() {
    assert_refused(run(GENERATE, &[""]), "the prompt is empty");
    assert_refused(run(GENERATE, &[&" a".repeat(1025)]), "has 1025 tokens, and the model's context holds only 1024");
}

#[test]
fn a_full_context_ends_with_an_error_after_the_text() {
    let (pieces, outcome) = pieces(&" a".repeat(1023), 5);
    assert_eq!(pieces[1..], [" a", " a"]);
    assert!(outcome.unwrap_err().to_string().contains("context holds only 1024"));
}

#[test]
fn eight_bits_change_the_perplexity_little() -> Result<()> {
    let tokens = &MODEL.tokenize(include_str!("../../examples/quantized.txt"))?[..256];
    let mut model = Gpt2::load(&Files::open(Gpt2::DEFAULT)?)?;
    model.quantize(Format::Int8, 32)?;
    let (plain, quantized) = (MODEL.perplexity(tokens)?, model.perplexity(tokens)?);
    assert!((plain - 27.7387).abs() < 0.01, "transformers gives 27.7387, not {plain}");
    assert!(quantized != plain && (quantized / plain - 1.0).abs() < 0.02, "{plain} became {quantized}");
    Ok(())
}

#[test]
fn quantised_weights_continue_a_list() {
    for format in ["int8", "int4"] {
        let text = run(GENERATE, &["--quantize", format, "--tokens", "3", "Monday, Tuesday, Wednesday,"]);
        assert_eq!(text.unwrap(), "Monday, Tuesday, Wednesday, Thursday, Friday\n");
    }
    assert_refused(run(GENERATE, &["--quantize", "int3", "Hello"]), "possible values: int8, ");
}
