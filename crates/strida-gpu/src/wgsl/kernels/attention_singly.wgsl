// A workgroup takes one query and 64 columns of the values, as in decoding.
//
// In each round every thread scores one key. The threads then form four teams, each of which weighs the values of a
// quarter of those keys, with a thread for each column.

var<workgroup> partials: array<f32, THREADS>;
var<workgroup> weights: array<f32, THREADS>;

// The sum or the maximum of the numbers of the threads that are a multiple of `least` apart.
fn across_threads(thread: u32, own: f32, least: u32, is_maximum: bool) -> f32 {
    var total = own;
    workgroupBarrier();
    partials[thread] = total;
    for (var apart = THREADS / 2u; apart >= least; apart /= 2u) {
        workgroupBarrier();
        if thread < apart {
            let other = partials[thread + apart];
            total = select(total + other, max(total, other), is_maximum);
            partials[thread] = total;
        }
    }
    workgroupBarrier();
    return partials[thread % least];
}

fn run(workgroup: u32, thread: u32) {
    let across = (count(COLUMNS) + SIDE - 1u) / SIDE;
    let query = workgroup / across % count(QUERIES);
    let column = workgroup % across * SIDE + thread % SIDE;
    let row = locate(QUERIES, query, locate(BATCH, workgroup / across / count(QUERIES), first()));
    let base = locate(COLUMNS, min(column, count(COLUMNS) - 1u), row);

    var peak = hidden();
    var total = 0.0;
    var sum = 0.0;
    let end = horizon_of(query);
    for (var start = params.start; start < end; start += THREADS) {
        let at = locate(KEYS, min(start + thread, end - 1u), base);
        let step = steps(DEPTH);
        var product = 0.0;
        for (var depth = 0u; depth < count(DEPTH); depth++) {
            product += q_at(at[Q] + depth * step[Q]) * k_at(at[K] + depth * step[K]);
        }
        let score = score_of(product, query, start + thread, at[MASK]);

        // A maximum may drop a NaN, which still reaches the total by its own weight.
        let raised = max(peak, across_threads(thread, score, 1u, true));
        let decay = weight_of(peak, raised);
        peak = raised;
        weights[thread] = weight_of(score, peak);
        total = total * decay + weights[thread];
        workgroupBarrier();

        let key_step = steps(KEYS)[V];
        var part = 0.0;
        for (var key = thread / SIDE; key < min(THREADS, end - start); key += THREADS / SIDE) {
            part += weights[key] * v_at(base[V] + (start + key) * key_step);
        }
        sum = sum * decay + part;
    }
    total = across_threads(thread, total, 1u, false);
    sum = across_threads(thread, sum, SIDE, false);
    if thread < SIDE && column < count(COLUMNS) {
        conclude(base, peak, total, sum);
    }
}
