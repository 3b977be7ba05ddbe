// The operations on integers that are more than an operator. Narrow ones are widened, and wrap when they are stored.
//
// A divisor of zero and a negative exponent give some value, and are reported by the step that calls these.

fn negative_TYPE(x: TYPE) -> TYPE {
    return TYPE(0) - x;
}

fn signbit_TYPE(x: TYPE) -> bool {
    return x < TYPE(0);
}

fn abs_TYPE(x: TYPE) -> TYPE {
    return select(x, negative_TYPE(x), signbit_TYPE(x));
}

fn sign_TYPE(x: TYPE) -> TYPE {
    return TYPE(x > TYPE(0)) - TYPE(signbit_TYPE(x));
}

fn relu_TYPE(x: TYPE) -> TYPE {
    return max(x, TYPE(0));
}

fn equal_TYPE(x: TYPE, y: TYPE) -> bool {
    return x == y;
}

fn less_TYPE(x: TYPE, y: TYPE) -> bool {
    return x < y;
}

fn less_equal_TYPE(x: TYPE, y: TYPE) -> bool {
    return x <= y;
}

// WGSL defines the quotient that overflows as the dividend, which is what wrapping gives.
fn trunc_divide_TYPE(x: TYPE, y: TYPE) -> TYPE {
    return x / y;
}

// Vulkan leaves the remainder of a negative number undefined.
fn fmod_TYPE(x: TYPE, y: TYPE) -> TYPE {
    return x - x / y * y;
}

fn floor_divide_TYPE(x: TYPE, y: TYPE) -> TYPE {
    return x / y - TYPE((fmod_TYPE(x, y) != TYPE(0)) & (signbit_TYPE(x) != signbit_TYPE(y)));
}

fn remainder_TYPE(x: TYPE, y: TYPE) -> TYPE {
    return x - floor_divide_TYPE(x, y) * y;
}

fn pow_TYPE(x: TYPE, y: TYPE) -> TYPE {
    var power = TYPE(1);
    var squared = x;
    for (var rest = y; rest > TYPE(0); rest >>= 1u) {
        power *= select(TYPE(1), squared, (rest & TYPE(1)) == TYPE(1));
        squared *= squared;
    }
    return power;
}

fn shift_left_TYPE(x: TYPE, by: TYPE, width: TYPE) -> TYPE {
    return select(x << u32(by & (width - TYPE(1))), TYPE(0), signbit_TYPE(by) | (by >= width));
}

fn shift_right_TYPE(x: TYPE, by: TYPE, width: TYPE) -> TYPE {
    let emptied = negative_TYPE(TYPE(signbit_TYPE(x)));
    return select(x >> u32(by & (width - TYPE(1))), emptied, signbit_TYPE(by) | (by >= width));
}
