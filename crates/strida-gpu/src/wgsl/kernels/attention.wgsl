// What the two methods of attention share.

const BATCH = 0u;
const QUERIES = 1u;
const KEYS = 2u;
const DEPTH = 3u;
const COLUMNS = 4u;
const CARRY = 5;

// The score of a key that a query does not attend to.
fn hidden() -> f32 {
    return -infinity_f32();
}

fn is_hidden(score: f32) -> bool {
    return bitcast<u32>(score) == 0xff800000u;
}

// The end of the keys of this launch that `query` may see.
fn horizon_of(query: u32) -> u32 {
    return min(max(query + params.horizon + 1u, count(QUERIES)) - count(QUERIES), params.end);
}

fn score_of(product: f32, query: u32, key: u32, mask_position: u32) -> f32 {
    let bias = bias_at(mask_position);
    return select(product * bitcast<f32>(params.scale) + bias, hidden(), is_hidden(bias) | (key >= horizon_of(query)));
}

// The weight of a score beside the largest so far, which is hidden only if every score is.
fn weight_of(score: f32, peak: f32) -> f32 {
    return select(exp_f32(score - peak), 0.0, is_hidden(score));
}

// Joins an element's sums over these keys to those over the earlier ones. After the last, it stores their ratio.
fn conclude(at: At, own_peak: f32, own_total: f32, own_sum: f32) {
    var peak = own_peak;
    var sums = vec2(own_total, own_sum);
    if params.start > 0u {
        let earlier = bitcast<vec4<f32>>(load_5(at[CARRY]));
        peak = max(peak, earlier.x);
        sums = sums * weight_of(own_peak, peak) + earlier.yz * weight_of(earlier.x, peak);
    }
    if params.end < count(KEYS) {
        store_5(at[CARRY], bitcast<vec4<u32>>(vec4(peak, sums, 0.0)));
    } else {
        // A query that attends to nothing gives zeros.
        set_y(at[Y], select(divide_f32(sums.y, sums.x), 0.0, rank_f32(sums.x) == 0u));
    }
}
