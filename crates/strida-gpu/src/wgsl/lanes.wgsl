// How the threads of a workgroup share lines of elements: `params.lanes` work on each, and it takes as many lines as
// that leaves room for. Neighbouring threads take neighbouring elements, which are in one line unless `params.is_across`.

fn line_of(workgroup: u32, thread: u32) -> u32 {
    let lines = THREADS / params.lanes;
    return workgroup * lines + select(thread / params.lanes, thread % lines, params.is_across != 0u);
}

fn lane_of(thread: u32) -> u32 {
    return select(thread % params.lanes, thread / lane_step(), params.is_across != 0u);
}

// The distance between the threads of neighbouring lanes.
fn lane_step() -> u32 {
    return select(1u, THREADS / params.lanes, params.is_across != 0u);
}

// The four indices that a lane takes in the round that starts at `start`.
fn turn(start: u32, lane: u32) -> vec4<u32> {
    return start + lane + vec4(0u, 1u, 2u, 3u) * params.lanes;
}
