// Scans lines. In each round a lane scans four adjacent elements, and the lanes scan their totals by doubling.

const LINES = 0u;
const ALONG = 1u;

var<workgroup> totals: array<Bits, THREADS>;

fn run(workgroup: u32, thread: u32) {
    let line = line_of(workgroup, thread);
    let lane = lane_of(thread);
    let base = locate(LINES, min(line, count(LINES) - 1u), first());
    var carry = load_1(base[1]);
    for (var start = 0u; start < count(ALONG); start += 4u * params.lanes) {
        // What a lane reads past the end of the line reaches only later places, which are not stored either.
        let index = start + 4u * lane + vec4(0u, 1u, 2u, 3u);
        let at = locate4(ALONG, min(index, vec4(count(ALONG) - 1u)), base);
        let one = element(at[0].x);
        let two = combine(one, element(at[0].y));
        let three = combine(two, element(at[0].z));
        let four = combine(three, element(at[0].w));

        var total = four;
        for (var apart = 1u; apart < params.lanes; apart *= 2u) {
            totals[thread] = total;
            workgroupBarrier();
            if lane >= apart {
                total = combine(totals[thread - apart * lane_step()], total);
            }
            workgroupBarrier();
        }
        totals[thread] = total;
        workgroupBarrier();
        var before = carry;
        if lane > 0u {
            before = combine(carry, totals[thread - lane_step()]);
        }
        carry = combine(carry, totals[thread + (params.lanes - 1u - lane) * lane_step()]);
        workgroupBarrier();

        let is_stored = index < vec4(select(0u, count(ALONG), line < count(LINES)));
        if is_stored.x { put(at[2].x, combine(before, one)); }
        if is_stored.y { put(at[2].y, combine(before, two)); }
        if is_stored.z { put(at[2].z, combine(before, three)); }
        if is_stored.w { put(at[2].w, combine(before, four)); }
    }
}
