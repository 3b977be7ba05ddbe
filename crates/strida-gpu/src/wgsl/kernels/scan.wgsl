// Scans lines. In each round a lane scans four adjacent elements. Then, for halves of doubling length, every result in
// an upper half is combined with the last of the lower, which is Sklansky's scan.

const LINES = 0u;
const ALONG = 1u;

var<workgroup> totals: array<Bits, THREADS>;

fn after(before: Bits, own: array<Bits, 4>) -> array<Bits, 4> {
    return array(combine(before, own[0]), combine(before, own[1]), combine(before, own[2]), combine(before, own[3]));
}

fn run(workgroup: u32, thread: u32) {
    let line = line_of(workgroup, thread);
    let lane = lane_of(thread);
    let base = locate(LINES, min(line, count(LINES) - 1u), first());
    let first_thread = thread - lane * lane_step();
    var carry = identity();
    for (var start = 0u; start < count(ALONG); start += 4u * params.lanes) {
        // What a lane reads past the end of the line reaches only later places, which are not stored either.
        let index = start + 4u * lane + vec4(0u, 1u, 2u, 3u);
        let at = locate4(ALONG, min(index, vec4(count(ALONG) - 1u)), base);
        var own = array(element(at[0].x), element(at[0].y), element(at[0].z), element(at[0].w));
        own[1] = combine(own[0], own[1]);
        own[2] = combine(own[1], own[2]);
        own[3] = combine(own[2], own[3]);

        // A lane that is read in a step is in a lower half, and so is not written in it.
        totals[thread] = own[3];
        for (var apart = 1u; apart < params.lanes; apart *= 2u) {
            workgroupBarrier();
            if (lane & apart) != 0u {
                own = after(totals[first_thread + ((lane & ~(apart - 1u)) - 1u) * lane_step()], own);
                totals[thread] = own[3];
            }
        }
        workgroupBarrier();
        own = after(carry, own);
        carry = combine(carry, totals[first_thread + (params.lanes - 1u) * lane_step()]);
        workgroupBarrier();

        let is_wanted = select(index < vec4(count(ALONG)), index == vec4(count(ALONG) - 1u), IS_TOTAL);
        let is_stored = is_wanted & vec4(line < count(LINES));
        own = after(load_2(base[2]), after(load_1(base[1]), own));
        if is_stored.x { put(at[3].x, own[0]); }
        if is_stored.y { put(at[3].y, own[1]); }
        if is_stored.z { put(at[3].z, own[2]); }
        if is_stored.w { put(at[3].w, own[3]); }
    }
}
