// What the tiled products share: which tile a workgroup has, and which elements each thread feeds to it.
//
// The lines of a tile, which are rows on the left and columns on the right, are dealt out to slots, four to each. So when
// neighbouring threads take neighbouring slots, they load and store neighbouring elements.

const BATCH = 0u;
const ROWS = 1u;
const COLUMNS = 2u;
const PIECES = 3u;
const DEPTH = 4u;

const SLOTS = SIDE / 4u;
const SPREAD = vec4(0u, 1u, 2u, 3u) * SLOTS;
// The depths that the workgroup loads at once, with one slot of one depth for each thread.
const FED = THREADS / SLOTS;

struct Tile {
    origin: At,
    row: u32,
    column: u32,
    // The depths of its piece.
    start: u32,
    end: u32,
}

struct Feed {
    slot: u32,
    depth: u32,
    lines: At4,
}

fn tile_of(workgroup: u32) -> Tile {
    let across = (count(COLUMNS) + SIDE - 1u) / SIDE;
    let down = (count(ROWS) + SIDE - 1u) / SIDE;
    let matrix = workgroup / (across * down);
    let piece = matrix % count(PIECES);
    let origin = locate(PIECES, piece, locate(BATCH, matrix / count(PIECES), first()));
    let end = min((piece + 1u) * params.span, count(DEPTH));
    return Tile(origin, workgroup / across % down * SIDE, workgroup % across * SIDE, piece * params.span, end);
}

// The four lines of the slot that starts at line `start`, with the last line in place of any beyond it.
fn lines_of(group: u32, start: u32, origin: At) -> At4 {
    return locate4(group, min(start + SPREAD, vec4(count(group) - 1u)), origin);
}

// Neighbouring threads take neighbouring depths if the operand `is_deep`, which is to say that those are adjacent.
fn feed_of(thread: u32, is_deep: u32, group: u32, start: u32, origin: At) -> Feed {
    let slot = select(thread % SLOTS, thread / FED, is_deep != 0u);
    return Feed(slot, select(thread / SLOTS, thread % FED, is_deep != 0u), lines_of(group, start + slot, origin));
}
