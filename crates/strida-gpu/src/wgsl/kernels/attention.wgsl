// What the two methods of attention share.

const BATCH = 0u;
const QUERIES = 1u;
const KEYS = 2u;
const DEPTH = 3u;
const COLUMNS = 4u;

// The score of a key that a query does not attend to.
fn hidden() -> f32 {
    return -infinity_f32();
}

fn is_hidden(score: f32) -> bool {
    return bitcast<u32>(score) == 0xff800000u;
}

// The number of keys that `query` may see.
fn horizon_of(query: u32) -> u32 {
    return min(max(query + params.horizon + 1u, count(QUERIES)) - count(QUERIES), count(KEYS));
}

fn score_of(product: f32, query: u32, key: u32, mask_position: u32) -> f32 {
    let bias = bias_at(mask_position);
    return select(product * bitcast<f32>(params.scale) + bias, hidden(), is_hidden(bias) | (key >= horizon_of(query)));
}

// The weight of a score beside the largest so far, which is hidden only if every score is.
fn weight_of(score: f32, peak: f32) -> f32 {
    return select(exp_f32(score - peak), 0.0, is_hidden(score));
}

// A query that attends to nothing gives zeros.
fn mean_of(sum: f32, total: f32) -> f32 {
    return select(divide_f32(sum, total), 0.0, rank_f32(total) == 0u);
}
