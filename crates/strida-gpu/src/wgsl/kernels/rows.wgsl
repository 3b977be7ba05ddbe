// The composites that work on each row, in single precision.

const ROWS = 0u;
const ALONG = 1u;

// What `sum_of` adds up, for each element less a shift.
const PLAIN = 0u;
const SQUARES = 1u;
const POWERS = 2u;

// One lane's part in a row. Lanes past the last row repeat it, and store nothing.
struct Row {
    base: At,
    thread: u32,
    is_real: bool,
}

// The four elements of a lane in one round.
struct Turn {
    at: At4,
    is_inside: vec4<bool>,
    x: vec4<f32>,
}

var<workgroup> partials: array<f32, THREADS>;

fn row_of(workgroup: u32, thread: u32) -> Row {
    let line = line_of(workgroup, thread);
    return Row(locate(ROWS, min(line, count(ROWS) - 1u), first()), thread, line < count(ROWS));
}

// Past the end of the row, it repeats the last element.
fn take(row: Row, start: u32) -> Turn {
    let index = turn(start, lane_of(row.thread));
    let at = locate4(ALONG, min(index, vec4(count(ALONG) - 1u)), row.base);
    return Turn(at, index < vec4(count(ALONG)), vec4(x_at(at[X].x), x_at(at[X].y), x_at(at[X].z), x_at(at[X].w)));
}

fn put(row: Row, own: Turn, y: vec4<f32>) {
    if row.is_real & own.is_inside.x { set_y(own.at[Y].x, y.x); }
    if row.is_real & own.is_inside.y { set_y(own.at[Y].y, y.y); }
    if row.is_real & own.is_inside.z { set_y(own.at[Y].z, y.z); }
    if row.is_real & own.is_inside.w { set_y(own.at[Y].w, y.w); }
}

// The sum or the maximum of every lane's `own` number.
fn across_lanes(row: Row, own: f32, is_maximum: bool) -> f32 {
    let lane = lane_of(row.thread);
    var total = own;
    workgroupBarrier();
    partials[row.thread] = total;
    for (var apart = params.lanes / 2u; apart > 0u; apart /= 2u) {
        workgroupBarrier();
        if lane < apart {
            let other = partials[row.thread + apart * lane_step()];
            total = select(total + other, maximum_f32(total, other), is_maximum);
            partials[row.thread] = total;
        }
    }
    workgroupBarrier();
    return partials[row.thread - lane * lane_step()];
}

fn peak_of(row: Row) -> f32 {
    var peak = -infinity_f32();
    for (var start = 0u; start < count(ALONG); start += 4u * params.lanes) {
        let x = take(row, start).x;
        peak = maximum_f32(peak, maximum_f32(maximum_f32(x.x, x.y), maximum_f32(x.z, x.w)));
    }
    return across_lanes(row, peak, true);
}

// The two shifts are taken away in turn, since their sum may not fit a float.
fn shifted(x: vec4<f32>, rough: f32, fine: f32) -> vec4<f32> {
    return bitcast<vec4<f32>>(bitcast<vec4<u32>>(x - rough) + params.zero) - fine;
}

fn powers(x: vec4<f32>) -> vec4<f32> {
    return vec4(exp_f32(x.x), exp_f32(x.y), exp_f32(x.z), exp_f32(x.w));
}

fn sum_of(row: Row, what: u32, rough: f32, fine: f32) -> f32 {
    var sums = vec4(0.0);
    for (var start = 0u; start < count(ALONG); start += 4u * params.lanes) {
        let own = take(row, start);
        var terms = shifted(own.x, rough, fine);
        if what == SQUARES {
            terms *= terms;
        } else if what == POWERS {
            terms = powers(terms);
        }
        sums += select(vec4(0.0), terms, own.is_inside);
    }
    return across_lanes(row, (sums.x + sums.y) + (sums.z + sums.w), false);
}

fn mean_of(row: Row, what: u32, rough: f32, fine: f32) -> f32 {
    return divide_f32(sum_of(row, what, rough, fine), f32(count(ALONG)));
}

fn softmax(row: Row) {
    let peak = peak_of(row);
    let scale = reciprocal_f32(sum_of(row, POWERS, peak, 0.0));
    for (var start = 0u; start < count(ALONG); start += 4u * params.lanes) {
        let own = take(row, start);
        put(row, own, powers(shifted(own.x, peak, 0.0)) * scale);
    }
}

fn log_softmax(row: Row) {
    let peak = peak_of(row);
    let rest = log_f32(sum_of(row, POWERS, peak, 0.0));
    for (var start = 0u; start < count(ALONG); start += 4u * params.lanes) {
        let own = take(row, start);
        put(row, own, shifted(own.x, peak, rest));
    }
}

fn log_sum_exp(row: Row) {
    const LARGEST = 0x1.fffffep127f;
    let shift = minimum_f32(maximum_f32(peak_of(row), -LARGEST), LARGEST);
    let rest = log_f32(sum_of(row, POWERS, shift, 0.0));
    if row.is_real && lane_of(row.thread) == 0u {
        set_y(row.base[Y], shift);
        set_rest(row.base[REST], rest);
    }
}

// Scales the shifted row to a root mean square of one, and applies the weight and the bias.
fn normalise(row: Row, rough: f32, fine: f32) {
    let scale = rsqrt_f32(mean_of(row, SQUARES, rough, fine) + bitcast<f32>(params.epsilon));
    for (var start = 0u; start < count(ALONG); start += 4u * params.lanes) {
        let own = take(row, start);
        let w = own.at[WEIGHT];
        let b = own.at[BIAS];
        let weights = vec4(weight_at(w.x), weight_at(w.y), weight_at(w.z), weight_at(w.w));
        let biases = vec4(bias_at(b.x), bias_at(b.y), bias_at(b.z), bias_at(b.w));
        put(row, own, shifted(own.x, rough, fine) * scale * weights + biases);
    }
}

// Far from zero, the rounding of the first mean is large beside the deviations. The second corrects it.
fn layer_norm(row: Row) {
    let rough = mean_of(row, PLAIN, 0.0, 0.0);
    normalise(row, rough, mean_of(row, PLAIN, rough, 0.0));
}

fn rms_norm(row: Row) {
    normalise(row, 0.0, 0.0);
}
