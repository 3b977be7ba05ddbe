// The exact operations on real floats, with the rules for NaN and for the sign of zero.

fn isnan_TYPE(x: TYPE) -> bool {
    return rank_TYPE(x) > LIMIT_TYPE;
}

fn isinf_TYPE(x: TYPE) -> bool {
    return rank_TYPE(x) == LIMIT_TYPE;
}

fn isfinite_TYPE(x: TYPE) -> bool {
    return rank_TYPE(x) < LIMIT_TYPE;
}

fn signbit_TYPE(x: TYPE) -> bool {
    return top_TYPE(x) >= SIGN;
}

fn negative_TYPE(x: TYPE) -> TYPE {
    return with_top_TYPE(x, top_TYPE(x) ^ SIGN);
}

fn abs_TYPE(x: TYPE) -> TYPE {
    return with_top_TYPE(x, top_TYPE(x) & MAGNITUDE);
}

fn copysign_TYPE(x: TYPE, y: TYPE) -> TYPE {
    return with_top_TYPE(x, (top_TYPE(x) & MAGNITUDE) | (top_TYPE(y) & SIGN));
}

fn sign_TYPE(x: TYPE) -> TYPE {
    return select(select(copysign_TYPE(1.0, x), TYPE(0), rank_TYPE(x) == 0u), x, isnan_TYPE(x));
}

fn are_ordered_TYPE(x: TYPE, y: TYPE) -> bool {
    return max(rank_TYPE(x), rank_TYPE(y)) <= LIMIT_TYPE;
}

fn equal_TYPE(x: TYPE, y: TYPE) -> bool {
    return (key_TYPE(x) == key_TYPE(y)) & are_ordered_TYPE(x, y);
}

fn less_TYPE(x: TYPE, y: TYPE) -> bool {
    return (key_TYPE(x) < key_TYPE(y)) & are_ordered_TYPE(x, y);
}

fn less_equal_TYPE(x: TYPE, y: TYPE) -> bool {
    return (key_TYPE(x) <= key_TYPE(y)) & are_ordered_TYPE(x, y);
}

fn maximum_TYPE(x: TYPE, y: TYPE) -> TYPE {
    return select(y, x, less_TYPE(y, x) | isnan_TYPE(x));
}

fn minimum_TYPE(x: TYPE, y: TYPE) -> TYPE {
    return select(y, x, less_TYPE(x, y) | isnan_TYPE(x));
}

fn relu_TYPE(x: TYPE) -> TYPE {
    return select(x, TYPE(0), signbit_TYPE(x) & !isnan_TYPE(x));
}

// `x` where it is from `low` up to `high`, `low` where it is below, and otherwise zero.
fn bounded_TYPE(x: TYPE, low: TYPE, high: TYPE) -> TYPE {
    return select(TYPE(0), maximum_TYPE(x, low), less_TYPE(x, high));
}

fn floor_TYPE(x: TYPE) -> TYPE {
    return copysign_TYPE(floor(x), x);
}

fn ceil_TYPE(x: TYPE) -> TYPE {
    return copysign_TYPE(ceil(x), x);
}

fn round_TYPE(x: TYPE) -> TYPE {
    return copysign_TYPE(round(x), x);
}

fn trunc_TYPE(x: TYPE) -> TYPE {
    return copysign_TYPE(trunc(x), x);
}
