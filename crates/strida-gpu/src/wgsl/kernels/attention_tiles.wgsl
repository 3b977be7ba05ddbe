// A workgroup takes 64 queries and 64 columns of the values, and goes through the keys 64 at a time.
//
// The threads are a square of 16 by 16. Each has four queries, 16 apart, as the components of its vectors, and four keys or
// columns, likewise, as the columns of its matrices. Operands pass through workgroup memory 16 depths or keys at a time.

const SLOTS = 16u;
// One more than the slots, so that threads a row apart use different banks.
const PITCH = 17u;
const SPREAD = vec4(0u, 1u, 2u, 3u) * SLOTS;

var<workgroup> left: array<vec4<f32>, SLOTS * PITCH>;
var<workgroup> right: array<vec4<f32>, SLOTS * PITCH>;
var<workgroup> weights: array<vec4<f32>, SIDE * PITCH>;

// Four lines from `start`, with the last line of the group in place of any beyond it.
fn lines(group: u32, start: u32) -> vec4<u32> {
    return min(start + SPREAD, vec4(count(group) - 1u));
}

fn outer(a: vec4<f32>, b: vec4<f32>) -> mat4x4<f32> {
    return mat4x4(a * b.x, a * b.y, a * b.z, a * b.w);
}

fn scores_of(products: vec4<f32>, queries: vec4<u32>, key: u32, base: At) -> vec4<f32> {
    let at = base[MASK] + queries * steps(QUERIES)[MASK] + min(key, count(KEYS) - 1u) * steps(KEYS)[MASK];
    return vec4(
        score_of(products.x, queries.x, key, at.x),
        score_of(products.y, queries.y, key, at.y),
        score_of(products.z, queries.z, key, at.z),
        score_of(products.w, queries.w, key, at.w),
    );
}

fn weights_of(scores: vec4<f32>, peaks: vec4<f32>) -> vec4<f32> {
    return vec4(
        weight_of(scores.x, peaks.x),
        weight_of(scores.y, peaks.y),
        weight_of(scores.z, peaks.z),
        weight_of(scores.w, peaks.w),
    );
}

fn run(workgroup: u32, thread: u32) {
    let across = (count(COLUMNS) + SIDE - 1u) / SIDE;
    let down = (count(QUERIES) + SIDE - 1u) / SIDE;
    let base = locate(BATCH, workgroup / (across * down), first());
    let first_query = workgroup / across % down * SIDE;
    let first_column = workgroup % across * SIDE;
    let x = thread % SLOTS;
    let y = thread / SLOTS;
    let queries = lines(QUERIES, first_query + y);
    let query_rows = base[Q] + queries * steps(QUERIES)[Q];
    let value_columns = base[V] + lines(COLUMNS, first_column + x) * steps(COLUMNS)[V];

    var peaks = vec4(hidden());
    var totals = vec4(0.0);
    var sums = mat4x4<f32>();
    let end = horizon_of(min(first_query + SIDE, count(QUERIES)) - 1u);
    for (var start = params.start; start < end; start += SIDE) {
        let key_rows = base[K] + lines(KEYS, start + y) * steps(KEYS)[K];
        var products = mat4x4<f32>();
        for (var depth = 0u; depth < count(DEPTH); depth += SLOTS) {
            let own = min(depth + x, count(DEPTH) - 1u);
            let q = query_rows + own * steps(DEPTH)[Q];
            let k = key_rows + own * steps(DEPTH)[K];
            let is_inside = depth + x < count(DEPTH);
            workgroupBarrier();
            left[x * PITCH + y] = select(vec4(0.0), vec4(q_at(q.x), q_at(q.y), q_at(q.z), q_at(q.w)), is_inside);
            right[x * PITCH + y] = select(vec4(0.0), vec4(k_at(k.x), k_at(k.y), k_at(k.z), k_at(k.w)), is_inside);
            workgroupBarrier();
            for (var i = 0u; i < SLOTS; i++) {
                products += outer(left[i * PITCH + y], right[i * PITCH + x]);
            }
        }
        let scores = mat4x4(
            scores_of(products[0], queries, start + x, base),
            scores_of(products[1], queries, start + x + SLOTS, base),
            scores_of(products[2], queries, start + x + 2u * SLOTS, base),
            scores_of(products[3], queries, start + x + 3u * SLOTS, base),
        );

        // A maximum may drop a NaN, which still reaches the total by its own weight.
        workgroupBarrier();
        left[x * PITCH + y] = max(max(scores[0], scores[1]), max(scores[2], scores[3]));
        workgroupBarrier();
        var raised = peaks;
        for (var i = 0u; i < SLOTS; i++) {
            raised = max(raised, left[i * PITCH + y]);
        }
        let decay = weights_of(peaks, raised);
        peaks = raised;
        totals *= decay;
        sums = mat4x4(sums[0] * decay, sums[1] * decay, sums[2] * decay, sums[3] * decay);
        let own = mat4x4(
            weights_of(scores[0], peaks),
            weights_of(scores[1], peaks),
            weights_of(scores[2], peaks),
            weights_of(scores[3], peaks),
        );
        totals += (own[0] + own[1]) + (own[2] + own[3]);
        weights[x * PITCH + y] = own[0];
        weights[(x + SLOTS) * PITCH + y] = own[1];
        weights[(x + 2u * SLOTS) * PITCH + y] = own[2];
        weights[(x + 3u * SLOTS) * PITCH + y] = own[3];

        for (var key = 0u; key < min(SIDE, end - start); key += SLOTS) {
            let v = value_columns + min(start + key + y, end - 1u) * steps(KEYS)[V];
            let values = vec4(v_at(v.x), v_at(v.y), v_at(v.z), v_at(v.w));
            workgroupBarrier();
            right[y * PITCH + x] = select(vec4(0.0), values, start + key + y < end);
            workgroupBarrier();
            for (var i = 0u; i < SLOTS; i++) {
                sums += outer(weights[(key + i) * PITCH + y], right[i * PITCH + x]);
            }
        }
    }

    workgroupBarrier();
    left[x * PITCH + y] = totals;
    workgroupBarrier();
    totals = vec4(0.0);
    for (var i = 0u; i < SLOTS; i++) {
        totals += left[i * PITCH + y];
    }
    // Only this copy is indexed by a variable, so that the sums themselves can stay in registers.
    let results = sums;
    for (var i = 0u; i < 16u; i++) {
        let query = first_query + y + i / 4u * SLOTS;
        let column = first_column + x + i % 4u * SLOTS;
        if query < count(QUERIES) && column < count(COLUMNS) {
            let at = locate(COLUMNS, column, locate(QUERIES, query, base));
            conclude(at, peaks[i / 4u], totals[i / 4u], results[i % 4u][i / 4u]);
        }
    }
}
